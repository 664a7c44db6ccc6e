"""Turns scanned chunks into checked raw frames, decompressing ahead on a second thread."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any

from tapehead._scan import ffi, lib
from tapehead.engine.findings import Damage, Voided
from tapehead.engine.headers import CHUNK_OVERHEAD
from tapehead.engine.scan import jobs
from tapehead.engine.scan.buffers import BYTES, RUN_SIZE, Decoded, Scanned, allocate, new_buffer
from tapehead.engine.scan.parser import BUDGET_MAX, Event
from tapehead.format import Windows, decompress_each, decompression

_AHEAD_DEPTH = 4
_EXTENTS = ffi.typeof("uint64_t[]")


Piece = Decoded | Damage | Voided


class _Gathered:
    """A batch of zstd windows, each joined into one zstd frame."""

    def __init__(self, scanned: Scanned) -> None:
        runs, count = scanned.runs, scanned.run_count
        last = runs[count - 1]
        frames = allocate(BYTES, last.offset + last.stored + CHUNK_OVERHEAD - runs[0].offset)
        extents = allocate(_EXTENTS, 2 * (last.source + 1))
        lib.th_gather(runs, count, ffi.from_buffer(scanned.block), scanned.base, frames, extents)
        self.scanned, self.frames, self.extents = (scanned, memoryview(ffi.buffer(frames)), ffi.buffer(extents)[:])
        # A batch ends with the window that passes its budget, so only the last can be huge.
        self.is_huge = last.position + last.raw > 4 * BUDGET_MAX
        self.windows: Windows = None

    def job(self) -> Callable[[], "_Gathered"]:
        decompress = decompression(self.frames, self.extents, new_buffer)

        def run() -> _Gathered:
            self.windows = decompress()
            return self

        return run


_Unchecked = Piece | _Gathered | Scanned


def decode(events: Iterable[Event]) -> Iterator[Piece]:
    events = iter(events)
    compressed = 0
    for event in events:
        if not isinstance(event, Scanned):
            yield event
        elif event.codec == lib.TH_PLAIN:
            yield _decoded(event, 0, event.run_count, (event.block,))
        elif event.codec == lib.TH_REFERENCES:
            yield from _expand(event)
        elif (compressed := compressed + 1) <= 2:  # a short read is over before a thread would help
            yield from _check(_Gathered(event))
        else:
            with closing(jobs.in_order(map(_job, chain([event], events)), _AHEAD_DEPTH)) as results:
                for result in results:
                    if isinstance(result, Scanned):
                        yield from _expand(result)
                    else:
                        yield from _check(result) if isinstance(result, _Gathered) else [result]


def merge_damage(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Join damage that has no frames between, such as a bad chunk and the rest of its window."""
    held: Damage | None = None
    for piece in pieces:
        if isinstance(piece, Damage):
            if held is not None:
                low, high = sorted((held, piece), key=lambda damage: damage.offset)
                if low.lost.stop == high.lost.start:
                    piece = Damage(low.offset, high.end, range(low.lost.start, high.lost.stop))
                else:
                    yield held  # frames that were not asked for lie between
            held = piece
            continue
        if held is not None and not (isinstance(piece, Voided) and held.offset <= piece.offset < held.end):
            yield held
            held = None
        yield piece
    if held is not None:
        yield held


def _job(event: Event) -> Callable[[], _Unchecked]:
    if not isinstance(event, Scanned) or event.codec == lib.TH_REFERENCES:  # sources are read on the caller's thread
        return lambda: event
    if event.codec == lib.TH_PLAIN:
        return partial(_decoded, event, 0, event.run_count, (event.block,))
    gathered = _Gathered(event)
    return (lambda: gathered) if gathered.is_huge else gathered.job()  # one huge window in memory is enough


def _decoded(scanned: Scanned, start: int, stop: int, sources: tuple[Any, ...]) -> Decoded:
    runs, last = scanned.runs, scanned.runs[stop - 1]
    view = memoryview(ffi.buffer(runs))[start * RUN_SIZE : stop * RUN_SIZE]
    return Decoded(runs[start].first, last.first + last.count, view, sources)


def _expand(scanned: Scanned) -> Iterator[Piece]:
    """Chunks with references, one at a time, since each may be huge."""
    for index in range(scanned.run_count):
        run = scanned.runs[index]
        raw = scanned.expand(scanned.block[run.position : run.position + run.stored], run.offset, run.raw)
        run.position = 0
        if raw is not None and lib.th_check_runs(scanned.runs + index, 1, [_pointer(raw)]):
            yield _decoded(scanned, index, index + 1, (raw,))
        else:
            yield Damage(run.offset, run.offset + run.stored + CHUNK_OVERHEAD, range(run.first, run.first + run.count))
        del raw


def _check(gathered: _Gathered) -> Iterator[Piece]:
    scanned, count = gathered.scanned, gathered.scanned.run_count
    windows = gathered.windows or gathered.job()().windows
    gathered.windows = None
    if windows and lib.th_check_runs(scanned.runs, count, [_pointer(raw) for raw in windows]) == count:
        yield _decoded(scanned, 0, count, windows)
    else:
        yield from _check_each(scanned, windows or list(decompress_each(gathered.frames, gathered.extents)))


def _check_each(scanned: Scanned, windows: Sequence[Any]) -> Iterator[Piece]:
    """Sort out a batch that passed its checksums and yet does not decode, which no accident causes."""
    runs, count = scanned.runs, scanned.run_count
    sources = tuple(b"" if raw is None else raw for raw in windows)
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
    return ffi.from_buffer(BYTES, raw)
