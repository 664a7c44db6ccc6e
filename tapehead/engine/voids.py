"""What a void or a torn tail holds: whole chunks in their places, displaced chunks, and other tapes.

A chunk is displaced when another program appends to the file under a live writer. The writer's later chunks then lie
further on than the offsets that their headers were made for.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tapehead._native import Frame, Frames
from tapehead.engine import disk, headers
from tapehead.engine.disk import Readable
from tapehead.engine.findings import Torn, Void
from tapehead.engine.headers import CHUNK_OVERHEAD
from tapehead.engine.scan import Decoded, Event, Parser, StrayParser, decode
from tapehead.engine.selection import Selection
from tapehead.format import (
    LEAD_SIZE,
    MAGIC,
    BadLabelError,
    Label,
    NewerLabelError,
    Place,
    declared_label_size,
    decode_label,
    kinds,
    name_voided,
)


class _Without:
    """A file as it would be without some stretches of its bytes."""

    def __init__(self, file: Readable) -> None:
        self.path, self._file = file.path, file
        self._starts, self._shifts = [0], [0]

    @property
    def left_out(self) -> int:
        return self._shifts[-1]

    def leave_out(self, offset: int, size: int) -> None:
        """Hide `size` bytes at `offset`, which counts in this view. Calls must come in the order of their offsets."""
        self._starts.append(offset)
        self._shifts.append(self.left_out + size)

    def read(self, offset: int, size: int) -> bytes:
        parts, end = [], offset + size
        while offset < end:
            after = bisect_right(self._starts, offset)
            stop = min(end, self._starts[after]) if after < len(self._starts) else end
            parts.append(self._file.read(offset + self._shifts[after - 1], stop - offset))
            offset = stop
        return b"".join(parts)


class _Stretch(NamedTuple):
    """Chunks from `offset` to `end`, in a view of the file in which they have the places that they were made for."""

    view: Readable
    salt: int
    offset: int
    end: int


def examine(file: Readable, salt: int, offset: int, end: int) -> Void:
    return Void(offset, end, count_frames(file, salt, offset, end), other_tapes(file, offset, end))


def other_tapes(file: Readable, offset: int, end: int) -> list[int]:
    return [start for start, _ in _other_tapes(file, offset, end)]


def count_frames(file: Readable, salt: int, offset: int, end: int) -> int:
    displaced = _displaced(file, salt, offset, end)
    count = StrayParser(file, salt, offset, end).count_frames()
    return count + (StrayParser(*displaced).count_frames() if displaced else 0)


def may_have_lost(file: Readable, salt: int, offset: int, end: int) -> bool:
    """Whether the bytes are more than one unfinished chunk, and so may once have held frames that were acknowledged."""
    while (header := headers.at(file, salt, offset)) and (header.is_parity or header.is_mark) and header.end <= end:
        offset = header.end  # these hold no frames
    if end - offset <= CHUNK_OVERHEAD:  # too short for a chunk with a frame
        return False
    return header is None or header.end <= end


def repair_payload(file: Readable, salt: int, void: Void) -> bytes:
    doubtful = not void.frames and may_have_lost(file, salt, void.offset, void.end)
    return bytes(kinds.Repair(void.offset, void.end, void.frames, doubtful))


def repair_may_have_lost(file: Readable, salt: int, repair: Frame) -> bool:
    """`may_have_lost` for a repair's void: from its bytes if this file has them, or else from what the frame says."""
    told = kinds.read_repair(repair.data)
    if told is None or told.frames or told.may_have_lost:
        return True
    void = _void_of(file, salt, repair)
    return void is not None and may_have_lost(file, salt, *void)


def for_copy(file: Readable, salt: int, frame: Frame) -> Frame:
    """The frame to put into a copy of the tape.

    A repair from an older release may lack `may_have_lost`. It is added here, since the copy will not have the void.
    """
    if frame.kind == kinds.REPAIR and (void := _void_of(file, salt, frame)) and may_have_lost(file, salt, *void):
        return Frame(frame.seq, frame.time, frame.kind, repair_payload(file, salt, examine(file, salt, *void)))
    return frame


def repair_for_copy(file: Readable, salt: int, torn: Torn) -> Frame | None:
    """The repair that tells a copy of this torn tail. Without it, a session could run a tool a second time."""
    if not (torn.frames or may_have_lost(file, salt, torn.offset, torn.end)):
        return None
    return Frame(0, disk.now(), kinds.REPAIR, repair_payload(file, salt, Void(torn.offset, torn.end, torn.frames, [])))


def _void_of(file: Readable, salt: int, repair: Frame) -> tuple[int, int] | None:
    """The void's offset and end, if it lies in this file and not in one that the frame was copied from."""
    told = kinds.read_repair(repair.data)
    header = headers.at(file, salt, told.end) if told and 0 <= told.end < 2**48 else None
    return (header.synced, header.offset) if header and header.is_repair and header.first == repair.seq else None


def describe(voids: list[Void]) -> str:
    return name_voided(sum(void.frames for void in voids), [start for void in voids for start in void.other_tapes])


def frames(file: Readable, salt: int, origin: int, offset: int, end: int) -> Iterator[Frame]:
    """Every frame that can be decoded, under the number that it was given. `origin` is the label's end."""
    yield from _frames(StrayParser(file, salt, offset, end).scan())
    yield from displaced_frames(file, salt, origin, offset, end)
    for _, tape in _other_tapes(file, offset, end):
        yield from _frames(StrayParser(*tape).scan())


def displaced_frames(file: Readable, salt: int, origin: int, offset: int, end: int) -> Iterator[Frame]:
    displaced = _displaced(file, salt, offset, end)
    if displaced and (header := headers.at(displaced.view, salt, offset)):
        # The first of them may continue a window that starts before the void.
        seal = next((seal.place for seal in headers.clear_seals(file, salt, origin, offset) if seal.first), None)
        parser = Parser(displaced.view, salt, seal or Place(origin, 0), displaced.end)
        yield from _frames(parser.scan(header.first), header.first)


def _frames(events: Iterable[Event], start: int = 0) -> Iterator[Frame]:
    for piece in decode(events):
        if isinstance(piece, Decoded):
            yield from Frames(piece.runs, piece.sources, Selection(start), False)


def _displaced(file: Readable, salt: int, offset: int, end: int) -> _Stretch | None:
    view, position = _Without(file), offset
    while size := headers.displacement(view, salt, position, end - view.left_out):
        view.leave_out(position, size)
        position = _hop(view, salt, position, end - view.left_out)
    return _Stretch(view, salt, offset, position) if view.left_out else None


def _hop(file: Readable, salt: int, offset: int, end: int) -> int:
    """Where the chunks from `offset` on stop following each other, going by their headers alone."""
    while (header := headers.at(file, salt, offset)) and header.end <= end:
        offset = header.end
    return offset


def _other_tapes(file: Readable, offset: int, end: int) -> Iterator[tuple[int, _Stretch]]:
    found = _next_label(file, offset, end)
    while found:
        start, label = found
        view = _Without(file)
        view.leave_out(0, start)
        # Hop over its chunks, so that a tape inside one of its payloads is not taken for the next.
        found = _next_label(file, start + _hop(view, label.salt, label.size, end - start), end)
        yield start, _Stretch(view, label.salt, label.size, (found[0] if found else end) - start)


def _next_label(file: Readable, offset: int, end: int) -> tuple[int, Label] | None:
    for base, data in headers.blocks(file, offset, end, len(MAGIC)):
        at = -1
        while (at := data.find(MAGIC, at + 1)) >= 0:
            start = base + at
            try:
                size = min(declared_label_size(file.read(start, LEAD_SIZE)), end - start)
                return start, decode_label(file.read(start, size))
            except (BadLabelError, NewerLabelError):
                pass
    return None
