"""Finds frames through the seals' links and entries, in O(log n) small reads."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import msgspec

from tapehead.engine import headers
from tapehead.engine.disk import Source
from tapehead.engine.scan import Parser, Scanned
from tapehead.format import Label, Place, Seal, decode_seal

_CACHED_MAX = 256
_SURVEY_BUDGET = 256 * 1024

SealDecoder = Callable[[bytes, Place], Seal | None]


class Segment(msgspec.Struct, frozen=True):
    """The frames `first` to `stop`, which lie from byte `offset` to `end`.

    The rest is what their seal says, or None: the last segment has no seal, and a seal lists only so many kinds.
    """

    first: int
    stop: int
    offset: int
    end: int
    raw: int | None = None
    kinds: dict[str, int] | None = None
    time_min: float | None = None
    time_max: float | None = None


class Extent(NamedTuple):
    """A tape as of some moment: where its whole chunks end, its last seal's offset or 0, and its size."""

    end: Place
    seal: int
    size: int


class Span(NamedTuple):
    """A stretch that can be read alone, with the seal that closes it if that can be read."""

    start: Place
    stop: Place
    seal: Seal | None = None

    def segment(self) -> Segment:
        bounds = self.start.number, self.stop.number, self.start.offset, self.stop.offset
        if self.seal is None or self.seal.kinds is None:
            return Segment(*bounds)
        kinds = {name.decode(errors="replace"): count for name, count in self.seal.kinds.items()}
        return Segment(*bounds, self.seal.raw, kinds, self.seal.time_min / 1e6, self.seal.time_max / 1e6)


def read_seal(file: Source, salt: int, offset: int, decode: SealDecoder = decode_seal) -> Seal | None:
    found = headers.seal_body(file, salt, offset)
    return None if found is None else decode(found[1], found[0])


class Index:
    """Threads may share it: its caches hold only what never changes."""

    def __init__(self, file: Source, label: Label, decode: SealDecoder = decode_seal) -> None:
        self._file, self._salt, self._decode = file, label.salt, decode
        self.origin = Place(label.size, 0)
        self._seals: dict[int, Seal | None] = {}
        self._surveys: dict[tuple[Place, Place], list[Place]] = {}

    def spans(self, extent: Extent, start: int, stop: int, reverse: bool = False) -> Iterator[Span]:
        """The segments that hold any of the frames `start` to `stop`."""
        last = self._seal_at(extent.seal) if extent.seal else None
        sealed = last.place if last else self.origin
        # Each item is a span to give out, or two seals with others between them.
        stack: list[Span | tuple[Place, Place]] = [Span(sealed, extent.end), (self.origin, sealed)]
        if reverse:
            stack.reverse()
        while stack:
            item = stack.pop()
            if max(item[0].number, start) >= min(item[1].number, stop):
                continue
            if isinstance(item, Span):
                yield item
            else:
                parts = self._divide(*item, extent)
                stack.extend(parts if reverse else reversed(parts))

    def parts(self, span: Span, extent: Extent) -> list[Span]:
        """`span` cut at the places where reading can start."""
        if span.seal is not None:
            cuts = list(span.seal.entries)
        elif span.stop.offset - span.start.offset > 4 * _SURVEY_BUDGET:
            cuts = self._survey(span.start, span.stop, extent)
        else:
            cuts = []
        return [Span(start, stop) for start, stop in pairwise([span.start, *cuts, span.stop])]

    def find(self, extent: Extent, number: int) -> Span:
        """The shortest known span that holds a frame which the tape has."""
        span = next(self.spans(extent, number, number + 1))
        start, stop = span.start, span.stop
        for entry in span.seal.entries if span.seal else ():
            if entry.number > number:
                return Span(start, entry)
            start = entry
        return Span(start, stop)

    def _divide(self, low: Place, high: Place, extent: Extent) -> list[Span | tuple[Place, Place]]:
        seal = self._seal_at(high.offset)
        if seal is not None and seal.place == high:
            links = [link for link in reversed(seal.links) if link.offset > low.offset]
            before = links[-1] if links else low
            if before == (seal.links[0] if seal.links else self.origin) and (links or [low])[0][1] >= low[1]:
                return [*pairwise([low, *links]), Span(before, high, seal)]
        return [Span(start, stop) for start, stop in pairwise([low, *self._survey(low, high, extent), high])]

    def _seal_at(self, offset: int) -> Seal | None:
        try:
            return self._seals[offset]
        except KeyError:
            if len(self._seals) >= _CACHED_MAX:
                self._seals = {}
            seal = self._seals[offset] = read_seal(self._file, self._salt, offset, self._decode)
            return seal

    def _survey(self, low: Place, high: Place, extent: Extent) -> list[Place]:
        """Places where reading can start in a stretch that no seal describes, from one pass over its chunks."""
        cuts = self._surveys.get((low, high))
        if cuts is None:
            events = Parser(self._file, self._salt, low, extent.size, high.offset).scan(budget=_SURVEY_BUDGET)
            places = (event.place for event in events if isinstance(event, Scanned))
            cuts = [place for place in places if low.number < place.number < high.number]
            if len(self._surveys) >= _CACHED_MAX:
                self._surveys = {}
            self._surveys[low, high] = cuts
        return cuts
