"""Which bytes of a tape are sound, which are faults, and where a void may lie among the faults."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple

import xxhash

from tapehead.engine import headers
from tapehead.engine.disk import Readable
from tapehead.engine.findings import Damage
from tapehead.engine.headers import HEADER_SIZE, Header
from tapehead.engine.healing.overlay import Overlay, steps
from tapehead.engine.scan import Parser
from tapehead.format import LEAD_SIZE, BadLabelError, Label, NewerLabelError, Place, declared_label_size, decode_label

END_BYTE = b"\xa5"

Range = tuple[int, int]


class Start(NamedTuple):
    """A place that no void covers, and the epoch there if it is known."""

    place: Place
    epoch: int | None = None


class _Run(NamedTuple):
    """Consecutive headers of one epoch, the last of them at `last`. No void covers those that lie before `reach`."""

    last: int
    epoch: int
    reach: float


class Survey:
    """One pass over a tape, from `start` or else from its first byte."""

    def __init__(self, view: Overlay, salt: int, start: Start | None = None) -> None:
        self.view, self.salt, size = view, salt, view.size()
        if start is None or start.place.offset == 0:
            label = label_of(view)
            first, start = 0, Start(Place(label.size if label else 0, 0))
        else:
            first = start.place.offset
        parser = Parser(view, salt, start.place, size, epoch=start.epoch)
        found = parser.skim()
        self.end = parser.result().end.offset
        self.voids = [(each.offset, each.end) for each in found if not isinstance(each, Damage)]
        self.sound = without(first, self.end, ((each.offset, each.end) for each in found))
        self.faults = without(first, size, self.sound + self.voids)
        """Damage and the torn tail, less the voids."""
        self.stray: list[Header] = []
        """The valid headers within faults."""
        self.parity: list[Header] = []
        """The parity headers from the first fault on, as far as they can help."""
        self._runs: list[_Run] = []
        if self.faults:
            self._list_headers()

    def is_outside_voids(self, header: Header) -> bool:
        """Whether no void can cover this chunk, not even one whose repair is destroyed. It may be a copy's chunk."""
        if has(self.sound, header.offset) or has(self.voids, header.offset):
            return has(self.sound, header.offset)
        later = bisect_right(self._runs, header.offset, key=itemgetter(0))
        if later == len(self._runs):
            return True
        return self._runs[later].epoch == header.next_epoch and self._runs[later].reach > header.offset

    def _list_headers(self) -> None:
        runs, is_open = self._runs, False
        for header in headers.forwards(self.view, self.salt, self.faults[0][0], self.view.size()):
            is_open = is_open and runs[-1].epoch == header.epoch
            reach = runs.pop().reach if is_open else 0
            runs.append(
                _Run(header.offset, header.epoch, header.synced if header.is_repair else max(reach, header.synced))
            )
            is_open = not header.is_repair
            if has(self.faults, header.offset):
                self.stray.append(header)
            if header.is_parity:
                self.parity.append(header)
                if header.offset >= self.faults[-1][1] and has(self.sound, header.offset):
                    break
        if is_open:  # no repair has voided these
            runs[-1] = runs[-1]._replace(reach=math.inf)


def label_of(file: Readable) -> Label | None:
    try:
        return decode_label(file.read(0, declared_label_size(file.read(0, LEAD_SIZE))))
    except (BadLabelError, NewerLabelError):
        return None


def body_holds(file: Readable, header: Header) -> bool:
    """Whether the file has the body and the end byte that the header names."""
    if file.read(header.end - 1, 1) != END_BYTE:
        return False
    digest = xxhash.xxh3_64()
    for step in steps(header.offset + HEADER_SIZE, header.end - 1):
        digest.update(file.read(*step))
    return digest.intdigest() == header.checksum


def apart(found: Iterable[Header]) -> Iterator[Header]:
    """The headers whose chunks have no other header inside. The rest cannot be whole, and would be slow to hash."""
    last = None
    for header in found:
        if last and last.end <= header.offset:
            yield last
        last = header
    if last:
        yield last


# Lists of ranges are sorted, and no two of a list's ranges overlap.


def has(ranges: list[Range], offset: int) -> bool:
    return any(within(ranges, offset, offset + 1))


def within(ranges: list[Range], offset: int, end: int) -> Iterator[Range]:
    """The parts of the ranges that lie in [offset, end)."""
    for index in range(bisect_right(ranges, offset, key=itemgetter(1)), len(ranges)):
        start, stop = ranges[index]
        if start >= end:
            return
        yield max(start, offset), min(stop, end)


def without(offset: int, end: int, holes: Iterable[Range]) -> list[Range]:
    """What is left of [offset, end). The holes may come in any order, and overlap."""
    left = []
    for start, stop in [*sorted(holes), (end, end)]:
        if offset < min(start, end):
            left.append((offset, min(start, end)))
        offset = max(offset, stop)
    return left
