"""Plans a read: which spans to parse, in which order."""

from collections.abc import Iterator

from tapehead.engine.disk import Source
from tapehead.engine.findings import Damage
from tapehead.engine.index import Extent, Index, Span
from tapehead.engine.scan import (
    ANY_EPOCH,
    Event,
    Parser,
    Piece,
    Scanned,
    Search,
    Sources,
    decode,
    decode_one,
    merge_damage,
)
from tapehead.engine.selection import Selection

# Neighbouring segments that pass a filter are parsed as one, up to this many bytes.
_JOINED_SIZE_MAX = 64 * 1024 * 1024
_SHORT_SPAN_SIZE = 512 * 1024


class Replay:
    """One read of a tape as of `extent`. For one thread."""

    def __init__(self, file: Source, salt: int, index: Index, extent: Extent, selection: Selection) -> None:
        self._file, self._salt, self._index = file, salt, index
        self._extent, self._selection = extent, selection
        self._search = Search(file, salt, extent.size)  # shared, so that the spans do not repeat one search
        self._sources = Sources(file, salt)

    def forwards(self) -> Iterator[Piece]:
        return merge_damage(decode(event for span in self._spans_forwards() for event in self._scan(span)))

    def backwards(self) -> Iterator[Piece]:
        """The pieces from last to first. Within each piece, the frames are still in file order."""
        return merge_damage(
            piece
            for span in self._matching(reverse=True)
            for part in reversed(self._index.parts(span, self._extent))
            for event in reversed(list(self._scan(part)))
            for piece in reversed(list(decode_one(event)))
        )

    def around(self, number: int) -> Iterator[Event]:
        """The parser's events, starting with the window or the few chunks that hold frame `number`."""
        span = self._index.find(self._extent, number)
        # Batches that are cut from the span's start are the same whichever frame is wanted, and so are cached once.
        start = span.start.number if span.stop.offset - span.start.offset <= _SHORT_SPAN_SIZE else number
        events = self._scan(span, start, budget=16 * 1024 if span.stop == self._extent.end else None)
        return (event for event in events if not (isinstance(event, Scanned) and event.stop <= number))

    def _matching(self, reverse: bool) -> Iterator[Span]:
        wanted = self._selection
        spans = self._index.spans(self._extent, wanted.start, wanted.stop, reverse)
        return (span for span in spans if span.seal is None or wanted.may_match(span.seal))

    def _spans_forwards(self) -> Iterator[Span]:
        wanted, index = self._selection, self._index
        if wanted.start >= wanted.stop:
            return
        if not wanted.filters:
            start = index.find(self._extent, wanted.start).start if wanted.start else index.origin
            yield Span(start, self._extent.end)
            return
        joined: Span | None = None
        for span in self._matching(reverse=False):
            if joined and joined.stop == span.start and span.stop.offset - joined.start.offset < _JOINED_SIZE_MAX:
                span = Span(joined.start, span.stop)
            elif joined:
                yield joined
            joined = span
        if joined:
            yield joined

    def _scan(self, span: Span, start: int | None = None, budget: int | None = None) -> Iterator[Event]:
        start = max(self._selection.start if start is None else start, span.start.number)
        stop = min(self._selection.stop, span.stop.number)
        if start >= stop:
            return
        epoch = 0 if span.start == self._index.origin else ANY_EPOCH  # even frame 0 may follow a torn repair
        size, end = self._extent.size, span.stop.offset
        parser = Parser(
            self._file, self._salt, span.start, size, end, search=self._search, sources=self._sources, epoch=epoch
        )
        for event in parser.scan(start, stop, budget):
            if isinstance(event, Damage) and event.lost.stop > span.stop.number:
                event = Damage(event.offset, span.stop.offset, range(event.lost.start, span.stop.number))
            yield event
        if (reached := parser.result().end).number < stop:  # these frames were there at opening, so they are lost
            yield Damage(reached.offset, end, range(reached.number, span.stop.number))
