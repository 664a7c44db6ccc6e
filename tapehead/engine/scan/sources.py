"""Reads the literal bytes that references lead to, and expands a chunk that has references."""

from itertools import groupby
from typing import Any, NamedTuple

from tapehead._scan import ffi, lib
from tapehead.engine.disk import Readable
from tapehead.engine.headers import CHUNK_OVERHEAD, HEADER_SIZE
from tapehead.engine.scan.buffers import RUNS, allocate, decompress_windows, new_buffer, read_block
from tapehead.format import WINDOW_SIZE_MAX, references
from tapehead.format.references import LITERAL_SIZE_MAX, Reference

_CACHED_SIZE_MAX = 32 * 1024 * 1024
_ENTRY_SIZE = 512  # about what Python needs to keep a Source


class Source(NamedTuple):
    """One chunk's literal bytes. They lie from `start` on in what its window decompresses to."""

    literals: memoryview
    window: int
    end: int
    start: int

    @property
    def cost(self) -> int:
        return self.end - self.window + self.start + len(self.literals)


class Sources:
    """The sources of one read, or of one writer. It keeps the windows that were used last. For one thread."""

    def __init__(self, file: Readable, salt: int) -> None:
        self._file, self._salt = file, salt
        self._windows: dict[int, dict[int, Source]] = {}  # in the order of their last use
        self._size = 0
        self.spent = 0
        """How many bytes have been read and decompressed so far."""

    def expand(self, body: memoryview, offset: int, size: int) -> memoryview | None:
        """The `size` raw bytes of the chunk at `offset`, or None if they cannot be had or are not the ones written."""
        decoded = references.decode(body, size)
        if decoded is None or (own := decoded.literals()) is None:
            return None
        raw, used = new_buffer(size), 0
        for start, stop in references.gaps(decoded.references, size):
            raw[start:stop] = memoryview(own)[used : used + stop - start]
            used += stop - start
        if not _fill(raw, [each for each in decoded.references if not each.chunk], memoryview(own)):
            return None
        del own
        allowance = references.cost_max(size)
        # The last first, since reading a chunk also gives those before it in its window.
        others = sorted((each for each in decoded.references if each.chunk), key=_place, reverse=True)
        for (chunk, back), group in groupby(others, _place):
            source = self.get(chunk - back, chunk, offset)
            if source is None or (allowance := allowance - source.cost) < 0:
                return None
            if not _fill(raw, list(group), source.literals):
                return None
            del source
        return raw if references.checksum(raw) == decoded.checksum else None

    def get(self, window: int, chunk: int, before: int) -> Source | None:
        """The chunk at `chunk`, if it ends by `before` and can be read from `window`."""
        if not 0 < window <= chunk < before:
            return None
        chunks = self._windows.get(window, {})
        if chunk in chunks:
            self._windows[window] = self._windows.pop(window)
        elif chunks := self._read(window, chunk, before):
            self._keep(window, chunks)
        source = chunks.get(chunk)
        return source if source and source.end <= before else None

    def first_unreadable(self, offset: int) -> tuple[int, int] | None:
        """The start and end of a source that cannot be read, if a whole chunk at `offset` refers to one."""
        header = self._header(offset)
        if header.type != lib.TH_DATA or header.flags & lib.TH_CODEC_BITS != lib.TH_REFERENCES:
            return None
        block = memoryview(read_block(self._file, offset, min(header.stored + CHUNK_OVERHEAD, LITERAL_SIZE_MAX)))
        whole = lib.th_read_chunk(ffi.from_buffer(block), len(block), offset, self._salt, header)
        decoded = references.decode(block[HEADER_SIZE:-1], header.raw) if whole else None
        for chunk, back in sorted(set(map(_place, decoded.references if decoded else ())), reverse=True):
            if self.spent > references.cost_max(header.raw):
                break
            if back < chunk < offset and not self.get(chunk - back, chunk, offset):
                source = self._header(chunk)
                return chunk - back, min(offset, chunk + CHUNK_OVERHEAD + (source.stored if source.type else 0))
        return None

    def _header(self, offset: int) -> Any:
        """The `th_header` at `offset`. Its type is 0 if there is no valid one."""
        header, data = ffi.new("th_header *"), self._file.read(offset, HEADER_SIZE)
        lib.th_read_chunk(data, len(data), offset, self._salt, header)
        return header

    def _keep(self, window: int, chunks: dict[int, Source]) -> None:
        self._size += _weight(chunks) - _weight(self._windows.pop(window, {}))
        self._windows[window] = chunks
        self.spent += max(source.cost for source in chunks.values())
        while self._size > _CACHED_SIZE_MAX and len(self._windows) > 1:
            self._size -= _weight(self._windows.pop(next(iter(self._windows))))

    def _read(self, window: int, chunk: int, before: int) -> dict[int, Source]:
        header = self._header(chunk)
        end, codec = chunk + header.stored + CHUNK_OVERHEAD, header.flags & lib.TH_CODEC_BITS
        if header.type != lib.TH_DATA or end > before:
            return {}
        if end - window > (LITERAL_SIZE_MAX if window == chunk else WINDOW_SIZE_MAX):
            return {}
        if header.raw > LITERAL_SIZE_MAX and codec != lib.TH_REFERENCES:
            return {}
        block = memoryview(read_block(self._file, window, end - window))
        if not lib.th_read_chunk(ffi.from_buffer(block), len(block), window, self._salt, header):
            return {}
        if codec == lib.TH_ZSTD:
            return self._decompress(block, header)
        if window != chunk or codec not in (lib.TH_PLAIN, lib.TH_REFERENCES):
            return {}
        literals: bytes | None
        if codec == lib.TH_PLAIN:
            literals = bytes(block[HEADER_SIZE:-1])
        else:
            decoded = references.decode(block[HEADER_SIZE:-1], header.raw)
            literals = decoded.literals() if decoded else None
        return {} if literals is None else {chunk: Source(memoryview(literals), window, end, 0)}

    def _decompress(self, block: memoryview, first: Any) -> dict[int, Source]:
        """Each chunk in `block`, if they are all whole and make one window."""
        window, end, buffer = first.offset, first.offset + len(block), ffi.from_buffer(block)
        runs_max = min(len(block), WINDOW_SIZE_MAX) // CHUNK_OVERHEAD + 2
        runs = allocate(RUNS, runs_max)
        cursor = ffi.new("th_cursor *", (self._salt, window, first.first, first.epoch))
        batch = ffi.new("th_batch *", (end, 0, 2**64 - 1, 0, runs, runs_max))  # a budget of 0 stops at a second window
        whole = lib.th_scan(cursor, buffer, len(block), batch) == lib.TH_DONE and not batch.lost_end
        if not (whole and batch.window_count == 1 and runs[0].offset == window):
            return {}
        (raw,) = decompress_windows(runs, batch.run_count, block, window)
        if raw is None:
            return {}
        view = memoryview(raw)
        return {
            run.offset: Source(
                view[run.position : run.position + run.raw],
                window,
                run.offset + run.stored + CHUNK_OVERHEAD,
                run.position,
            )
            for run in runs[0 : batch.run_count]
        }


def _place(reference: Reference) -> tuple[int, int]:
    return reference.chunk, reference.back


def _weight(chunks: dict[int, Source]) -> int:
    return sum(len(source.literals) + _ENTRY_SIZE for source in chunks.values())


def _fill(raw: memoryview, group: list[Reference], literals: memoryview) -> bool:
    if any(each.position + each.size > len(literals) for each in group):
        return False
    for at, size, _, _, position in group:
        raw[at : at + size] = literals[position : position + size]
    return True
