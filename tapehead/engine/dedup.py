"""Finds what a writer's large frames repeat, and decides whether to store that as references.

A frame is cut into pieces at places that depend on its content, so repeated bytes give the same pieces. A table maps
each piece's hash to where it was seen. The table only says where to look: a reference is made from bytes that were
read from the tape and compared, so a wrong or stale entry costs space and nothing else.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from tapehead._scan import ffi, lib
from tapehead.engine import headers
from tapehead.engine.disk import Readable
from tapehead.engine.index import Extent, Index
from tapehead.engine.options import Options
from tapehead.engine.scan import Parser, Scanned, Search, Source, Sources
from tapehead.errors import UnsupportedVersionError
from tapehead.format import LEVEL_MIN, WINDOW_SIZE_MAX, history_size, one_shot_compressor, references
from tapehead.format.references import Reference

LARGE_SIZE = 32 * 1024
"""Only a chunk with a payload of at least this size is searched."""
GAIN_MIN = 16 * 1024
"""References make a tape unreadable to release 1, so they must save this much that zstd would not."""
PIECE_SIZE_MIN = 2 * 1024

_PIECES_MAX = 65_536  # in each of the table's two halves
_SAMPLE_SIZE = 1024 * 1024
# Up to this size, a quick test for any gain comes first. A larger frame seldom compresses to less than GAIN_MIN.
_TRIED_SIZE_MAX = 128 * 1024
# To fill the table from an existing tape, read this much of its end, and this much of what the end refers to.
_RECENT_SIZE = 64 * 1024 * 1024
_IN_USE_SIZE = 256 * 1024 * 1024

_Place = tuple[int, int]  # the offsets of a window, and of a chunk in it


class _Table:
    """Where each piece was seen. When the newer half is full, the older is forgotten."""

    def __init__(self) -> None:
        self._newer: dict[int, int] = {}
        self._older: dict[int, int] = {}

    def get(self, key: int) -> tuple[int, int, int] | None:
        """The piece's window, chunk and position."""
        place = self._newer.get(key) or self._older.get(key)
        if place is None:
            return None
        chunk = place >> 64
        return chunk - (place >> 32 & 0xFFFFFFFF), chunk, place & 0xFFFFFFFF

    def add(self, key: int, window: int, chunk: int, position: int) -> None:
        if len(self._newer) >= _PIECES_MAX:
            self._older, self._newer = self._newer, {}
        self._newer[key] = chunk << 64 | (chunk - window) << 32 | position  # a tuple would take twice the memory


class Dedup:
    """One writer's search for repeats. `extent` is the tape as that writer found it."""

    def __init__(self, file: Readable, salt: int, index: Index, extent: Extent, settings: Options) -> None:
        self._file, self._salt, self._index = file, salt, index
        self._unread: Extent | None = extent
        self._level = settings.level if settings.compression else LEVEL_MIN
        self._reach = history_size(settings.segment_size) if settings.compression else 0
        self._table, self._sources = _Table(), Sources(file, salt)
        self._searching = False

    def __call__(self, raw: bytearray, offset: int, window: int, window_raw: int) -> bytes | None:
        """A body with references for the chunk that is due at `offset`, or None to store `raw` as it is.

        Stored as it is, it would follow `window_raw` bytes in the window that starts at `window`.
        """
        if self._searching:  # a signal handler is appending in the middle of a search
            return None
        if window_raw + len(raw) > WINDOW_SIZE_MAX:
            window, window_raw = offset, 0
        try:
            self._searching = True
            if self._unread:
                self._learn_tape(self._unread)
                self._unread = None
            if len(raw) <= _TRIED_SIZE_MAX and self._is_left_to_zstd(raw, offset, window, window_raw):
                return None
            found = _Matches(raw, offset, self._table, self._sources)
            body = self._body(found, window, window_raw)
            for key, at in found.fresh.items():
                if body is None:
                    self._table.add(key, window, offset, at)
                elif stretch := found.literal_stretch(at):
                    self._table.add(key, offset, offset, at - stretch[2])
            return body
        finally:
            self._searching = False

    def _is_left_to_zstd(self, raw: bytearray, offset: int, window: int, window_raw: int) -> bool:
        """Whether references plainly cannot save enough, as with most text. If so, the pieces go into the table."""
        near = window if window_raw + len(raw) <= self._reach else None
        fresh, repeated = dict[int, int](), Counter[int]()  # bytes by their source chunk, with 0 for this one
        for at, size, key in _pieces(ffi.from_buffer("uint8_t[]", raw), 1):
            place = self._table.get(key)
            if place and place[0] == near:
                continue  # zstd finds this repeat itself, and the table keeps the piece's first place
            is_own = fresh.setdefault(key, at) != at
            if place:
                repeated[place[1]] += size
            elif is_own and self._level < 1:  # only zstd's fastest levels miss a repeat this near
                repeated[0] += size
        # Estimate what storing the repeats again would cost. Each reaches a little past its whole pieces, and needs
        # no more room than its source chunk took.
        cost = sum(min(size + 4 * PIECE_SIZE_MIN, self._stored_size(chunk)) for chunk, size in repeated.items())
        if cost >= GAIN_MIN and len(self._compressor.compress(raw)) >= GAIN_MIN:
            return False
        for key, at in fresh.items():
            self._table.add(key, window, offset, at)
        return True

    def _stored_size(self, chunk: int) -> int:
        """The chunk's size in the file. If that is not known, it is a size that no repeat here can exceed."""
        with _unless_unreadable():
            if chunk and (header := headers.at(self._file, self._salt, chunk)):
                return header.end - header.offset
        return _TRIED_SIZE_MAX

    @cached_property
    def _compressor(self) -> Any:
        return one_shot_compressor(self._level, self._reach)

    def _body(self, found: "_Matches", window: int, window_raw: int) -> bytes | None:
        raw, every = found.raw, found.references
        if not every or len(raw) - found.covered > references.LITERAL_SIZE_MAX:
            return None
        # Repeats of what is near in the open window are left to zstd.
        far = [
            each
            for each, source in zip(every, found.starts, strict=True)
            if each.chunk and (each.chunk - each.back != window or window_raw + each.at - source > self._reach)
        ]
        own = [each for each in every if not each.chunk]
        least = max(GAIN_MIN, len(raw) // 16)
        if max(_total(far), _total(own)) < least:
            return None
        compressor = self._compressor
        if _total(far) >= least and len(compressor.compress(_sample(raw, far))) >= GAIN_MIN:
            return references.encode(every, raw, compressor)
        if _total(own) >= least:
            gain = len(compressor.compress(raw)) - len(compressor.compress(references.without(own, raw)))
            if gain >= GAIN_MIN:
                return references.encode(every, raw, compressor)
        return None

    def _learn_tape(self, extent: Extent) -> None:
        """Fill the table from the large chunks near the tape's end, and from the sources that they use."""
        sources, end = Sources(self._file, self._salt), extent.end.offset
        search, learnt, in_use = Search(self._file, self._salt, extent.size), set[_Place](), set[_Place]()
        with _unless_unreadable():
            for span in self._index.spans(extent, 0, extent.end.number, reverse=True):
                # The parser passes over voids, so nothing in one is learnt.
                parser = Parser(self._file, self._salt, span.start, extent.size, span.stop.offset, search=search)
                for place in reversed(list(_large_chunks(parser, in_use))):
                    if sources.spent < _RECENT_SIZE:
                        self._learn_chunk(sources, *place, end)
                        learnt.add(place)
                if max(sources.spent, end - span.start.offset) >= _RECENT_SIZE:
                    break
        for place in sorted(in_use - learnt, reverse=True):
            if sources.spent < _RECENT_SIZE + _IN_USE_SIZE:
                self._learn_chunk(sources, *place, end)

    def _learn_chunk(self, sources: Sources, window: int, chunk: int, before: int) -> None:
        if source := _source(sources, window, chunk, before):
            for at, _, key in _pieces(ffi.from_buffer("uint8_t[]", source.literals), 0):
                self._table.add(key, window, chunk, at)


class _Matches:
    """The references that one chunk could have. Each starts as a known piece, and grows while the bytes match."""

    def __init__(self, raw: bytearray, offset: int, table: _Table, sources: Sources) -> None:
        self.raw, self._bytes = memoryview(raw), ffi.from_buffer("uint8_t[]", raw)
        self.references: list[Reference] = []
        self.starts: list[int] = []
        """Where each reference's bytes lie in what their window decompresses to."""
        self.fresh: dict[int, int] = {}
        """The place in `raw` of each piece that was not found."""
        self._offset, self._table, self._sources = offset, table, sources
        # For each literal stretch: its start, and how many bytes the references before it cover.
        self._stretches, self._covered = [0], [0]
        self._allowance = references.cost_max(len(raw))
        self._spent_max = sources.spent + 2 * self._allowance  # sources that do not fit the cache are read again
        self._usable: dict[int, bool] = {}
        while len(self.references) < references.COUNT_MAX and self._find_next():
            pass

    @property
    def covered(self) -> int:
        return self._covered[-1]

    def literal_stretch(self, at: int) -> tuple[int, int, int] | None:
        """The start and stop of the literal bytes around `at`, and how many bytes before them are not literal."""
        index = bisect_right(self._stretches, at) - 1
        stop = self.references[index].at if index < len(self.references) else len(self.raw)
        return (self._stretches[index], stop, self._covered[index]) if at < stop else None

    def _find_next(self) -> bool:
        for at, size, key in _pieces(self._bytes, max(1, self._stretches[-1])):  # one byte at least stays literal
            if (place := self._table.get(key)) and self._match_tape(at, size, *place):
                self._table.add(key, *place)
                return True
            # Repeats at a short distance are left to zstd, and would each be short.
            if at - self.fresh.setdefault(key, at) >= GAIN_MIN and self._match_own(at, size, self.fresh[key]):
                return True
        return False

    def _match_tape(self, at: int, size: int, window: int, chunk: int, position: int) -> bool:
        if self._usable.get(chunk) is False or self._sources.spent > self._spent_max:
            return False
        source = _source(self._sources, window, chunk, self._offset)
        if chunk not in self._usable:
            self._allowance -= source.cost if source else 0
            self._usable[chunk] = source is not None and self._allowance >= 0
        if source is None or not self._usable[chunk] or position >= len(source.literals):
            return False
        there = ffi.from_buffer("uint8_t[]", source.literals)
        after = lib.th_same_after(self._bytes + at, there + position, min(len(self.raw) - at, len(there) - position))
        if after < size:
            return False
        before = lib.th_same_before(self._bytes + at, there + position, min(self._room(at), position))
        position -= before
        self._add(Reference(at - before, before + after, chunk, chunk - window, position), source.start + position)
        return True

    def _match_own(self, at: int, size: int, earlier: int) -> bool:
        if (stretch := self.literal_stretch(earlier)) is None:
            return False
        start, stop, covered = stretch
        here, there = self._bytes + at, self._bytes + earlier
        before = lib.th_same_before(here, there, min(self._room(at), earlier - start, max(0, at - earlier - size)))
        after = lib.th_same_after(here, there, min(len(self.raw) - at, min(stop, at - before) - earlier))
        if after < size:
            return False
        self._add(Reference(at - before, before + after, 0, 0, earlier - before - covered), 0)
        return True

    def _room(self, at: int) -> int:
        return at - max(1, self._stretches[-1])

    def _add(self, reference: Reference, start: int) -> None:
        self.references.append(reference)
        self.starts.append(start)
        self._stretches.append(reference.at + reference.size)
        self._covered.append(self.covered + reference.size)


def _large_chunks(parser: Parser, in_use: set[_Place]) -> Iterator[_Place]:
    """Each chunk that may hold a large payload. The sources of their references are added to `in_use`."""
    for event in parser.scan(budget=_SAMPLE_SIZE):
        if not isinstance(event, Scanned):
            continue
        for run in event.runs[0 : event.run_count]:
            if run.entry:
                window = run.offset
            if run.raw >= LARGE_SIZE:
                yield window, run.offset
            if event.codec == lib.TH_REFERENCES and len(in_use) < _PIECES_MAX:
                body = references.decode(event.block[run.position : run.position + run.stored], run.raw)
                in_use.update((each.chunk - each.back, each.chunk) for each in (body.references if body else ()))


@contextmanager
def _unless_unreadable() -> Iterator[None]:
    """An old part of the tape that cannot be read must not stop an append. What it holds is stored again."""
    try:
        yield
    except TimeoutError:
        raise  # it comes from a signal handler, not from the file
    except (OSError, UnsupportedVersionError):
        pass


def _source(sources: Sources, window: int, chunk: int, before: int) -> Source | None:
    with _unless_unreadable():
        return sources.get(window, chunk, before)
    return None


def _pieces(data: Any, at: int) -> Iterator[tuple[int, int, int]]:
    """The place, size and hash of each piece from `at` on.

    Large data is cut only a few pieces at a time at first, since the caller skips ahead once it finds a match.
    """
    count = 64 if len(data) - at <= _TRIED_SIZE_MAX else 4
    sizes, hashes = ffi.new("uint64_t[256]"), ffi.new("uint64_t[256]")
    while cut := lib.th_cut(data + at, len(data) - at, PIECE_SIZE_MIN, sizes, hashes, count):
        for size, key in zip(ffi.unpack(sizes, cut), ffi.unpack(hashes, cut), strict=True):
            yield at, size, key
            at += size
        count = min(4 * count, len(sizes))


def _total(group: list[Reference]) -> int:
    return sum(each.size for each in group)


def _sample(raw: memoryview, group: list[Reference]) -> bytes:
    """The start of each of the longest repeats."""
    longest = sorted(group, key=lambda each: -each.size)[:64]
    share = max(4 * GAIN_MIN, _SAMPLE_SIZE // len(group))
    return b"".join(raw[each.at : each.at + min(each.size, share)] for each in longest)
