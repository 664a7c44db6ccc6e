"""Measures replay and append on the user's own tape and disk."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from tapehead import Reader, Writer, verify
from tapehead.engine import DURABILITIES
from tapehead.format import jsontext

# So that the slowest durability takes about a second.
_SAMPLE_FRAMES_MAX = {"buffered": 200_000, "flush": 30_000, "sync": 200}
_SAMPLE_SIZE_MAX = 32 * 1024 * 1024
_ROUNDS_MAX, _SECONDS_ENOUGH = 5, 1.0


class Rate(NamedTuple):
    operation: str
    frames: int
    bytes: int
    seconds: float


def replay_rates(path: str) -> Iterator[Rate]:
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


def append_rates(payloads: list[bytes], folder: str) -> Iterator[Rate]:
    """To scratch tapes in `folder`, with the default options. Each run ends synced."""

    def write(sample: list[bytes], durability: Any) -> None:
        with (
            tempfile.TemporaryDirectory(prefix=".tapehead-", dir=folder) as scratch,
            Writer(os.path.join(scratch, "bench.tape"), "x", durability=durability) as tape,
        ):
            for data in sample:
                tape.append(data)

    for durability in DURABILITIES:
        sample = payloads[: _SAMPLE_FRAMES_MAX[durability]]
        seconds = _median(partial(write, sample, durability))
        yield Rate(f"append, {durability}", len(sample), sum(map(len, sample)), seconds)


def sample_of(path: str) -> list[bytes]:
    """The tape's first payloads."""
    sample: list[bytes] = []
    size = 0
    with Reader(path) as tape:
        for data in tape.payloads(stop=_SAMPLE_FRAMES_MAX["buffered"]):
            sample.append(data)
            if (size := size + len(data)) >= _SAMPLE_SIZE_MAX:
                break
    return sample


def made_up_sample() -> list[bytes]:
    """Small JSON records, for a user with no tape yet."""
    text = "The build passed after {} tests, and the result went back to the model."
    count = _SAMPLE_FRAMES_MAX["buffered"]
    return [jsontext.dumps({"step": i, "role": "tool", "text": text.format(i * 7919 % 10007)}) for i in range(count)]


def _median(work: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < _ROUNDS_MAX and sum(times) < _SECONDS_ENOUGH:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
