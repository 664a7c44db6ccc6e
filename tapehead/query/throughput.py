"""Measures replay and append on the user's own tape and disk."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import msgspec

from tapehead import Reader, TapeError, Writer, verify
from tapehead.engine import DURABILITIES, StrPath, disk, is_url
from tapehead.format import jsontext

# So that the slowest durability takes about a second.
_SAMPLE_FRAMES_MAX = {"buffered": 200_000, "flush": 30_000, "sync": 200}
_SAMPLE_SIZE_MAX = 32 * 1024 * 1024
_ROUNDS_MAX, _SECONDS_ENOUGH = 5, 1.0


class Rate(msgspec.Struct):
    operation: str
    frames: int
    bytes: int
    seconds: float

    def to_json(self) -> dict[str, Any]:
        speeds = {"frames_per_second": self.frames / self.seconds, "bytes_per_second": self.bytes / self.seconds}
        return msgspec.structs.asdict(self) | speeds


def measure(path: StrPath | None = None, folder: StrPath | None = None) -> list[Rate]:
    """Time reading a tape, and appending its payloads to scratch tapes. Without a tape, records are made up.

    The scratch tapes go under `folder`: by default the tape's, or else the current one.
    """
    path = None if path is None else os.fspath(path)
    sample = _made_up_sample() if path is None else _sample_of(path)
    if not sample:
        raise TapeError("the tape has no frames to measure", path, hint="Leave it out to use made-up ones.")
    folder = os.fspath(folder or (os.path.dirname(path) if path and not is_url(path) else "") or ".")
    if not disk.is_folder(folder) or not disk.can_write(folder):
        hint = "Name another folder with --dir (folder= in Python)."
        raise TapeError("cannot write scratch tapes here", folder, hint=hint)
    with disk.temporary_folder(".tapehead-", folder) as scratch:
        if path is None:
            with Writer(path := os.path.join(scratch, "made-up.tape"), "x") as tape:
                tape.extend(sample)
        return [*_replay_rates(path), *_append_rates(sample, os.path.join(scratch, "bench.tape"))]


def _replay_rates(path: str) -> Iterator[Rate]:
    """After a first pass, which warms the page cache as far as it goes."""

    def read(method: Callable[[Reader], Iterable[object]]) -> None:
        with Reader(path) as tape:
            for _ in method(tape):
                pass

    frames = size = 0
    with Reader(path) as tape:
        for data in tape.payloads():
            frames, size = frames + 1, size + len(data)
    yield Rate("payloads", frames, size, _median(partial(read, Reader.payloads)))
    yield Rate("replay", frames, size, _median(partial(read, Reader.replay)))
    yield Rate("verify", frames, size, _median(partial(verify, path)))


def _append_rates(payloads: list[bytes], path: str) -> Iterator[Rate]:
    """To a scratch tape at `path`, with the default options. Each run ends synced."""

    def write(sample: list[bytes], durability: Any) -> None:
        with Writer(path, "x", durability=durability) as tape:
            for data in sample:
                tape.append(data)

    for durability in DURABILITIES:
        sample = payloads[: _SAMPLE_FRAMES_MAX[durability]]
        seconds = _median(partial(write, sample, durability), tidy=partial(disk.remove, path))
        yield Rate(f"append, {durability}", len(sample), sum(map(len, sample)), seconds)


def _sample_of(path: str) -> list[bytes]:
    """The tape's first payloads."""
    sample: list[bytes] = []
    size = 0
    with Reader(path) as tape:
        for data in tape.payloads(stop=_SAMPLE_FRAMES_MAX["buffered"]):
            sample.append(data)
            if (size := size + len(data)) >= _SAMPLE_SIZE_MAX:
                break
    return sample


def _made_up_sample() -> list[bytes]:
    """Small JSON records, for a user with no tape yet."""
    text = "The build passed after {} tests, and the result went back to the model."
    count = _SAMPLE_FRAMES_MAX["buffered"]
    return [jsontext.dumps({"step": i, "role": "tool", "text": text.format(i * 7919 % 10007)}) for i in range(count)]


def _median(work: Callable[[], object], tidy: Callable[[], object] = lambda: None) -> float:
    """The median seconds of a few rounds of `work`. `tidy` follows each, and is not timed."""
    import statistics

    times: list[float] = []
    while len(times) < _ROUNDS_MAX and sum(times) < _SECONDS_ENOUGH:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
        tidy()
    return statistics.median(times)
