"""Turns scanned chunks into checked raw frames, decompressing ahead on a second thread."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, TypeGuard

from tapehead._scan import ffi, lib
from tapehead.engine.findings import Damage, Voided
from tapehead.engine.headers import CHUNK_OVERHEAD
from tapehead.engine.scan.ahead import Unpacker
from tapehead.engine.scan.buffers import BYTES, RUN_SIZE, Decoded, Scanned, adopt, decompress_windows
from tapehead.engine.scan.parser import Event
from tapehead.format import zstd_functions

_HUGE_SIZE = 4 * 1024 * 1024

Piece = Decoded | Damage | Voided


def decode(events: Iterable[Event]) -> Iterator[Piece]:
    """The events in order, decoded. Scanning runs a few zstd batches ahead, so that the second thread has work."""
    waiting: deque[tuple[Event, bool]] = deque()  # each event, and whether the unpacker was given it
    unpacker, depth = Unpacker(), 2  # a caller may want only the first frames, so start with little

    def oldest() -> Iterable[Piece]:
        event, given = waiting.popleft()
        decoded = unpacker.take() if given else None
        return [decoded] if decoded else decode_one(event)

    events, failure = iter(events), None
    try:
        while True:
            try:
                event = next(events, None)
            except Exception as error:
                event, failure = None, error  # raised once the frames before it are out
            if event is None:
                break
            huge = isinstance(event, Scanned) and _is_huge(event)  # one of these in memory is enough
            waiting.append((event, bool(waiting) and not huge and _is_zstd(event) and unpacker.give(event)))
            del event
            while waiting and (huge or len(waiting) >= depth or not _is_zstd(waiting[0][0])):
                depth = min(depth + 1, lib.TH_AHEAD_DEPTH)
                yield from oldest()
        while waiting:
            yield from oldest()
    finally:
        unpacker.close()
    if failure:
        raise failure


def decode_one(event: Event) -> Iterable[Piece]:
    """`decode` on the caller's thread."""
    if not isinstance(event, Scanned):
        return [event]
    if event.codec == lib.TH_PLAIN:
        return [_decoded(event, 0, event.run_count, (event.block,))]
    if event.codec == lib.TH_REFERENCES:
        return _expand(event)
    block = ffi.from_buffer(event.block)
    decoded = adopt(lib.th_unpack, zstd_functions(), event.runs, event.run_count, block, event.base)
    return [decoded] if decoded else _check_each(event)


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


def _is_zstd(event: Event) -> TypeGuard[Scanned]:
    return isinstance(event, Scanned) and event.codec == lib.TH_ZSTD


def _is_huge(scanned: Scanned) -> bool:
    last = scanned.runs[scanned.run_count - 1]  # a batch ends with the window or chunk that passes its budget
    return bool(last.position + max(last.raw, last.stored) > _HUGE_SIZE)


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


def _check_each(scanned: Scanned) -> Iterator[Piece]:
    """Decode one window at a time, to find what is bad in a batch that passed its checksums and yet failed."""
    runs, count = scanned.runs, scanned.run_count
    windows = decompress_windows(runs, count, scanned.block, scanned.base)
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
