"""What must not grow with a tape, and what must grow with threads."""

import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import repeat
from pathlib import Path

import tapehead
from bench.engine import report
from bench.engine.memory import peak_megabytes
from bench.engine.stores import PLAIN, ZSTD, Tape, remove
from bench.engine.timing import race
from bench.engine.workloads import Workloads

Figure = tuple[str, str]


def table(loads: Workloads) -> str:
    return report.table(["", "measured"], measure(loads.transcripts, loads.scratch, loads.gigabytes))


def measure(records: list[bytes], folder: Path, gigabytes: float) -> Iterator[Figure]:
    for tape in (PLAIN, ZSTD):
        short, long = folder / "short", folder / "long"
        _fill(tape, short, records, gigabytes * 1e7)
        _fill(tape, long, records, gigabytes * 1e9)
        for what, figure in _short_and_long(tape, short, long):
            yield f"{what} ({tape.name}; {gigabytes * 10:g} MB, {gigabytes:g} GB)", figure
        remove(short)
        remove(long)
    yield "Eight threads at durability sync, over one", _shared_syncs(records, folder / "threads")
    yield "`import tapehead`, over the packages that it imports", _import_time()


def _fill(store: Tape, path: Path, records: list[bytes], size: float) -> None:
    count = int(size * len(records) / sum(map(len, records)))
    with tapehead.open(path, "x", **store.options) as tape:
        # The leftover goes first, so that both tapes end in the same records.
        for part in (records[len(records) - count % len(records) :], *repeat(records, count // len(records))):
            tape.extend(part)


def _short_and_long(store: Tape, short: Path, long: Path) -> Iterator[Figure]:
    def both(seconds: dict[str, float]) -> str:
        return f"{seconds['short'] * 1e3:.2f} ms, {seconds['long'] * 1e3:.2f} ms"

    paths = {"short": short, "long": long}
    yield "Open, read the last ten", both(race({n: partial(store.last_ten, p, 0) for n, p in paths.items()}))
    for what, action in (("replay", store.name), ("verify", "verify")):
        yield (f"Peak memory of {what}", ", ".join(f"{peak_megabytes(action, p):.0f} MB" for p in paths.values()))
    before, record = long.stat().st_size, b'{"a":1}'
    store.append(long, [record], "flush")
    overhead = long.stat().st_size - before - len(record)
    seconds = race({name: partial(store.append, path, [record], "flush") for name, path in paths.items()})
    yield "Open, append one, close", f"{both(seconds)}; {overhead} bytes over the payload"


def _shared_syncs(records: list[bytes], path: Path) -> str:
    records = records[:1600]

    def write(threads: int) -> None:
        def share(part: int) -> None:
            for record in records[part::threads]:
                tape.append(record)

        with tapehead.open(path, "x", durability="sync") as tape, ThreadPoolExecutor(threads) as pool:
            list(pool.map(share, range(threads)))
            assert tape.synced == len(records)

    seconds = race({"one": partial(write, 1), "eight": partial(write, 8)}, partial(remove, path))
    return f"{seconds['one'] / seconds['eight']:.1f} times the rate ({len(records) / seconds['eight']:,.0f} a second)"


def _import_time() -> str:
    codes = {"nothing": "pass", "ours": "import tapehead", "theirs": "import zstandard, cffi, jiter, msgspec"}
    run = partial(subprocess.run, check=True)
    seconds = race({name: partial(run, [sys.executable, "-c", code]) for name, code in codes.items()})
    ours, theirs = (seconds[name] - seconds["nothing"] for name in ("ours", "theirs"))
    return f"{ours / theirs:.2f} times ({ours * 1e3:.0f} ms, {theirs * 1e3:.0f} ms)"
