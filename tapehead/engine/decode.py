"""Turns scanned chunks into checked raw frames, decompressing ahead on a second thread."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from tapehead._scan import ffi, lib
from tapehead.engine import ahead
from tapehead.engine.findings import Damage, Void
from tapehead.engine.headers import CHUNK_OVERHEAD
from tapehead.engine.parser import Event, Scanned, allocate
from tapehead.format import codec

_AHEAD_DEPTH = 4
_RUN_SIZE = ffi.sizeof("th_run")


class Decoded(NamedTuple):
    """The frames `first` to `stop`, as the `Frames` iterator takes them."""

    first: int
    stop: int
    runs: memoryview
    sources: tuple[Any, ...]


Piece = Decoded | Damage | Void


class _Gathered(NamedTuple):
    scanned: Scanned
    frames: memoryview
    extents: bytes


_Unchecked = Piece | tuple[_Gathered, tuple[Any, ...] | None]


def decode(events: Iterable[Event]) -> Iterator[Piece]:
    events = iter(events)
    compressed = 0
    for event in events:
        compressed += isinstance(event, Scanned) and event.batch.codec == lib.TH_ZSTD
        if compressed > 2:  # only a long way repays a thread
            results = ahead.in_order(map(_job, chain([event], events)), _AHEAD_DEPTH)
            try:
                for result in results:
                    yield from _check(result)
            finally:
                results.close()
        else:
            yield from _check(_job(event)())


def merge_damage(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Join damage that has no frames between, such as a bad chunk and the rest of its window."""
    held: Damage | None = None
    for piece in pieces:
        if isinstance(piece, Damage):
            if held is not None:
                low, high = sorted((held, piece), key=lambda damage: damage.offset)
                piece = Damage(low.offset, high.end, range(low.lost.start, high.lost.stop))
            held = piece
            continue
        if held is not None:
            yield held
            held = None
        yield piece
    if held is not None:
        yield held


def _job(event: Event) -> Callable[[], _Unchecked]:
    if not isinstance(event, Scanned):
        return lambda: event
    batch = event.batch
    if batch.codec == lib.TH_PLAIN:
        return partial(_decoded, event, 0, batch.run_count, (event.block,))
    frames = allocate("uint8_t[]", batch.stored + batch.window_count * lib.TH_GATHER_OVERHEAD)
    extents = allocate("uint64_t[]", 2 * batch.window_count)
    lib.th_gather(batch, ffi.from_buffer(event.block), event.base, frames, extents)
    gathered = _Gathered(event, memoryview(ffi.buffer(frames)), ffi.buffer(extents)[:])
    return lambda: (gathered, codec.decompress_all(gathered.frames, gathered.extents))


def _decoded(scanned: Scanned, start: int, stop: int, sources: tuple[Any, ...]) -> Decoded:
    runs, last = scanned.runs, scanned.runs[stop - 1]
    view = memoryview(ffi.buffer(runs))[start * _RUN_SIZE : stop * _RUN_SIZE]
    return Decoded(runs[start].first, last.first + last.count, view, sources)


def _check(result: _Unchecked) -> Iterator[Piece]:
    if isinstance(result, Decoded | Damage | Void):
        yield result
        return
    gathered, windows = result
    scanned, count = gathered.scanned, gathered.scanned.batch.run_count
    if windows and lib.th_check_runs(scanned.runs, count, [_pointer(raw) for raw in windows]) == count:
        yield _decoded(scanned, 0, count, windows)
    else:
        yield from _check_each(gathered)


def _check_each(gathered: _Gathered) -> Iterator[Piece]:
    """Sort out a batch that passed its checksums and yet does not decode, which no accident causes."""
    scanned, runs, count = gathered.scanned, gathered.scanned.runs, gathered.scanned.batch.run_count
    windows = list(codec.decompress_each(gathered.frames, gathered.extents))
    sources = tuple(raw or b"" for raw in windows)
    buffers = [_pointer(raw) for raw in sources]
    pointers = ffi.new("uint8_t *[]", buffers)
    starts = [i for i in range(count) if runs[i].entry]
    shown = 0
    for raw, start, stop in zip(windows, starts, [*starts[1:], count], strict=True):
        bad = start if raw is None else start + lib.th_check_runs(runs + start, stop - start, pointers)
        if bad < stop:
            if shown < bad:
                yield _decoded(scanned, shown, bad, sources)
            last, shown = runs[stop - 1], stop
            lost = range(runs[bad].first, last.first + last.count)
            yield Damage(runs[bad].offset, last.offset + last.stored + CHUNK_OVERHEAD, lost)
    if shown < count:
        yield _decoded(scanned, shown, count, sources)


def _pointer(raw: Any) -> Any:
    return ffi.from_buffer("uint8_t[]", raw)
