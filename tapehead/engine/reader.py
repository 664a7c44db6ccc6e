"""Reading a tape."""

import operator
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from itertools import chain
from typing import Self, TypeVar, overload

from tapehead._native import Frame, Frames
from tapehead.engine import bookmark, disk, healing, small, tail, voids
from tapehead.engine.bookmark import Bookmark
from tapehead.engine.columns import Columns, columns_of
from tapehead.engine.disk import Source, StrPath
from tapehead.engine.findings import Damage, Torn, Void, Voided
from tapehead.engine.follow import Poll, afollow, follow
from tapehead.engine.headers import Header
from tapehead.engine.index import Extent, Index, Segment
from tapehead.engine.labels import open_source
from tapehead.engine.lookup import Lookup
from tapehead.engine.replay import Replay
from tapehead.engine.scan import Decoded, Piece
from tapehead.engine.selection import Kinds, Selection, Time, only, select
from tapehead.engine.tail import Tail
from tapehead.engine.urls import is_url
from tapehead.errors import DamagedTapeError
from tapehead.format import Label
from tapehead.format.kinds import REPAIR

T = TypeVar("T")
OnDamage = Callable[[DamagedTapeError], object]


class Reader:
    """A tape as it was when opened, or at the last `refresh`. It takes no lock and writes nothing.

    Threads may share a Reader. Each iterator is for one thread at a time.
    """

    path: str
    absolute_path: str
    """`path` in a form that a change of the working folder leaves true."""
    label: Label
    closed: bool
    """Whether this object is closed."""
    _tail: Tail

    def __init__(self, path: StrPath) -> None:
        file = open_source(path)
        try:
            label, self._tail = small.locate(file)
            self._attach(file, label)
        except BaseException:
            file.close()
            raise

    def _attach(self, file: Source, label: Label) -> None:
        self._file, self.path, self.label, self.closed = file, file.path, label, False
        self.absolute_path = file.path if is_url(file.path) else disk.absolute(file.path)
        self._index, self._salt = Index(file, label), label.salt
        self._recent: Lookup | None = None

    def close(self) -> None:
        self.closed, self._recent = True, None
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.path!r}: {len(self)} frames{', closed' if self.closed else ''}>"

    def __len__(self) -> int:
        return self._tail.extent.end.number

    def __bool__(self) -> bool:
        return True  # like a file: `if tape:` is true for an empty tape too

    def __iter__(self) -> Iterator[Frame]:
        return self.replay()

    def __reversed__(self) -> Iterator[Frame]:
        return self.replay(reverse=True)

    @overload
    def __getitem__(self, position: int) -> Frame: ...
    @overload
    def __getitem__(self, position: slice) -> list[Frame]: ...
    def __getitem__(self, position: int | slice) -> Frame | list[Frame]:
        extent = self._extent()
        count = extent.end.number
        if isinstance(position, slice):
            numbers = range(count)[position]
            if numbers.step == 1:
                return list(self.replay(numbers.start, numbers.stop, internal=True))
            return [self._get(number, extent) for number in numbers]
        if not -count <= (number := operator.index(position)) < count:
            raise IndexError(f"{self.path}: no frame {position}; the tape has {count}")
        return self._get(number % count, extent)

    @property
    def size(self) -> int:
        """The file's bytes."""
        return self._extent().size

    @property
    def writing(self) -> bool:
        """Whether a writer has the tape at this instant."""
        return self._file.is_locked()

    @property
    def was_closed(self) -> bool:
        """Whether the last writer closed the tape. For a Writer, that is the one before it."""
        return self._tail.closed

    @property
    def torn(self) -> Torn | None:
        """The torn tail, which reading leaves out."""
        extent = self._extent()
        if extent.end.offset == extent.size:
            return None
        return tail.torn_tail(self._file, self._salt, extent.end.offset, extent.size, self.writing)

    def voids(self, *, torn: bool = False) -> list[Void]:
        """Each void in order, found through the seals. With `torn`, the torn tail is listed as the void it will be."""
        extent = self._extent()
        wanted = select(REPAIR, None, None, True).within(0, None, extent.end.number)
        pieces = Replay(self._file, self._salt, self._index, extent, wanted).forwards()
        found = [piece for piece in pieces if isinstance(piece, Voided)]
        if torn and (last := self.torn):
            found.append(Voided(last.offset, last.end))
        return [voids.examine(self._file, self._salt, *each) for each in found]

    def may_have_lost(self, repair: Frame | None = None) -> bool:
        """Whether a repair's void, or else the torn tail, is more than one unfinished chunk.

        A chunk that never got its last byte was never acknowledged. Anything more may have held frames that were.
        """
        end, _, size = self._extent()
        if repair is not None:
            return voids.repair_may_have_lost(self._file, self._salt, repair)
        return voids.may_have_lost(self._file, self._salt, end.offset, size)

    def bookmark(self) -> Bookmark:
        """The tape as this object sees it. Keep it beside anything that is worked out from the frames."""
        extent, held = self._held()
        return bookmark.make(self._file, self.label, extent.end.number, extent.size, held)

    def holds(self, earlier: Bookmark) -> bool:
        """Whether the tape has only grown since: it has not been replaced or cut, nor diverged, nor lost to a void."""
        frames = self._extent().end.number
        return self._file.is_named() and bookmark.holds(self._file, self.label, frames, self._file.size(), earlier)

    def refresh(self) -> int:
        """Take in what has been appended since, and return the new length."""
        self._extent()
        old = self._tail
        new = tail.advance(self._file, self.label, old)
        if self._tail is old or new.extent.end.number > len(self):  # another thread may have got further
            self._tail = new
        return len(self)

    def replay(
        self,
        start: int = 0,
        stop: int | None = None,
        kinds: Kinds | None = None,
        since: Time | None = None,
        until: Time | None = None,
        reverse: bool = False,
        internal: bool = False,
        on_damage: OnDamage | None = None,
    ) -> Iterator[Frame]:
        """The frames from `start` to `stop`, as in a slice, that have one of `kinds` and a time in [since, until).

        Kinds under `tape.` are left out unless `internal` is set or `kinds` names them. Damage raises
        DamagedTapeError once the frames before it are out, or goes to `on_damage` and is passed over.
        """
        return self._frames(select(kinds, since, until, internal), start, stop, reverse, on_damage)

    def payloads(
        self,
        start: int = 0,
        stop: int | None = None,
        kinds: Kinds | None = None,
        since: Time | None = None,
        until: Time | None = None,
        reverse: bool = False,
        internal: bool = False,
        on_damage: OnDamage | None = None,
    ) -> Iterator[bytes]:
        """`replay`, giving each frame's bytes alone."""
        wanted, batches = self._read(select(kinds, since, until, internal), start, stop, reverse, on_damage)
        return _joined((Frames(batch.runs, batch.sources, wanted, True) for batch in batches), reverse)

    def columns(
        self,
        start: int = 0,
        stop: int | None = None,
        *,
        kinds: Kinds | None = None,
        since: Time | None = None,
        until: Time | None = None,
        internal: bool = False,
        on_damage: OnDamage | None = None,
    ) -> Iterator[Columns]:
        """`replay`, giving a batch at a time as buffers, with no Python object for a frame."""
        wanted, batches = self._read(select(kinds, since, until, internal), start, stop, False, on_damage)
        parts = (columns_of(Frames(batch.runs, batch.sources, wanted, True))[0] for batch in batches)
        return (part for part in parts if part.seqs)

    def segments(self) -> Iterator[Segment]:
        """The tape's segments in order, from their seals alone."""
        extent = self._extent()
        return (span.segment() for span in self._index.spans(extent, 0, extent.end.number))

    def follow(
        self,
        start: int = 0,
        idle_timeout: float | None = None,
        *,
        kinds: Kinds | None = None,
        since: Time | None = None,
        until: Time | None = None,
        internal: bool = False,
        on_damage: OnDamage | None = None,
    ) -> Iterator[Frame]:
        """`replay`, then each new frame, until none has come for `idle_timeout` seconds or this object is closed."""
        poll = self._poll(select(kinds, since, until, internal), start, on_damage)
        return follow(poll, idle_timeout, is_url(self.path))

    def afollow(
        self,
        start: int = 0,
        idle_timeout: float | None = None,
        *,
        kinds: Kinds | None = None,
        since: Time | None = None,
        until: Time | None = None,
        internal: bool = False,
        on_damage: OnDamage | None = None,
    ) -> AsyncIterator[Frame]:
        """`follow` for asyncio. The reading, and so `on_damage`, runs on the loop's executor."""
        poll = self._poll(select(kinds, since, until, internal), start, on_damage)
        return afollow(poll, idle_timeout, is_url(self.path))

    def _extent(self) -> Extent:
        if self.closed:
            raise disk.closed_error(self.path)
        return self._tail.extent

    def _held(self) -> tuple[Extent, Header | None]:
        self._extent()
        last = self._tail
        return last.extent, last.held

    def _poll(self, wanted: Selection, start: int, on_damage: OnDamage | None) -> Poll:
        position = start if operator.index(start) >= 0 else max(0, self.refresh() + start)

        def poll() -> Iterator[Frame] | None:
            nonlocal position
            try:
                count = self.refresh()
                if count <= position:
                    return None
                first, position = position, count
                return self._until_closed(self._frames(wanted, first, count, False, on_damage))
            except ValueError:
                if self.closed:
                    raise EOFError from None
                raise

        return poll

    def _until_closed(self, frames: Iterator[Frame]) -> Iterator[Frame]:
        try:
            for frame in frames:
                if self.closed:
                    return
                yield frame
        except ValueError:
            if not self.closed:
                raise

    def _frames(
        self, wanted: Selection, start: int, stop: int | None, reverse: bool, on_damage: OnDamage | None
    ) -> Iterator[Frame]:
        wanted, batches = self._read(wanted, start, stop, reverse, on_damage)
        return _joined((Frames(batch.runs, batch.sources, wanted, False) for batch in batches), reverse)

    def _read(
        self, wanted: Selection, start: int, stop: int | None, reverse: bool, on_damage: OnDamage | None
    ) -> tuple[Selection, Iterator[Decoded]]:
        extent = self._extent()
        wanted = wanted.within(start, stop, extent.end.number)
        return wanted, self._batches(extent, wanted, reverse, on_damage)

    def _batches(
        self, extent: Extent, wanted: Selection, reverse: bool, on_damage: OnDamage | None
    ) -> Iterator[Decoded]:
        if wanted.start >= wanted.stop:
            return
        if whole := small.decode(self._file, self.label, extent):
            yield whole
            return
        replay = Replay(self._file, self._salt, self._index, extent, wanted)
        yield from self._sift(replay.backwards() if reverse else replay.forwards(), wanted, on_damage)

    def _sift(self, pieces: Iterator[Piece], wanted: Selection, on_damage: OnDamage | None) -> Iterator[Decoded]:
        checked_at, hints = -1, None
        for piece in pieces:
            if self.closed:  # otherwise, frames that were read ahead would still come out after close()
                raise disk.closed_error(self.path)
            if isinstance(piece, Decoded):
                yield piece
                continue
            if (size := self._file.size()) != checked_at:
                self._check_rewound(size)
                checked_at = size
            if isinstance(piece, Damage) and max(piece.lost.start, wanted.start) < min(piece.lost.stop, wanted.stop):
                hints = hints or healing.Hints(self._file, self._salt)
                error = piece.error(self.path, hints.is_healable(piece))
                if on_damage is None:
                    raise error
                on_damage(error)

    def _check_rewound(self, size: int) -> None:
        tail.check_held(self._file, self.label, self._tail, size)

    def _get(self, number: int, extent: Extent) -> Frame:
        stamp, lookup = self._file.stamp(), self._recent
        if lookup is None or lookup.stamp != stamp:  # a frame may have been voided, or a copy written over the file
            lookup = self._recent = Lookup(self._file, self.label, stamp)
        batch = lookup.known(number)
        if batch is None:
            batches = self._sift(lookup.read(number, extent), Selection(number, number + 1), None)
            batch = next(batch for batch in batches if number < batch.stop)
        return next(Frames(batch.runs, batch.sources, only(number), False))


def _joined(parts: Iterable[Iterator[T]], reverse: bool) -> Iterator[T]:
    """A batch holds its frames in file order, whichever way the batches come."""
    return chain.from_iterable((reversed(list(part)) for part in parts) if reverse else parts)
