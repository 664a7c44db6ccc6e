"""What a short and a long tape cost, and some costs that do not depend on the length."""

import subprocess
import sys
from collections.abc import Callable, Iterator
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

RECORD = b'{"a":1}'


def table(loads: Workloads) -> str:
    short, long, rows = loads.scratch / "short", loads.scratch / "long", []
    for name, tape in (("uncompressed", PLAIN), ("compressed", ZSTD)):
        _fill(tape, short, loads.transcripts, loads.gigabytes * 1e7)
        _fill(tape, long, loads.transcripts, loads.gigabytes * 1e9)
        rows += [[job, name, *figures] for job, figures in _short_and_long(tape, [short, long])]
        remove(short)
        remove(long)
    sizes = (f"{loads.gigabytes * 10:g} MB of records", f"{loads.gigabytes:g} GB of records")
    return report.table(["job", "tape", *sizes], rows)


def costs(loads: Workloads) -> str:
    path = loads.scratch / "costs"
    rows = {
        "open the default tape, append one record, and close": _overhead(loads.transcripts, path),
        'append at durability `"sync"` from eight threads': _shared_syncs(loads.transcripts, path),
        "`import tapehead`": _import_time(),
    }
    return report.table(["job", "result"], rows.items())


def _fill(store: Tape, path: Path, records: list[bytes], size: float) -> None:
    count = int(size * len(records) / sum(map(len, records)))
    with tapehead.open(path, "x", **store.options) as tape:
        # The leftover goes first, so that both tapes end in the same records.
        for part in (records[len(records) - count % len(records) :], *repeat(records, count // len(records))):
            tape.extend(part)


def _short_and_long(store: Tape, paths: list[Path]) -> Iterator[tuple[str, list[str]]]:
    def times(work: Callable[[Path], object]) -> list[str]:
        seconds = race({path.name: partial(work, path) for path in paths})
        return [f"{seconds[path.name] * 1e3:.2f} ms" for path in paths]

    yield "open, and read the last ten", times(lambda path: store.last_ten(path, 0))
    for what, action in (("a replay", store.name), ("`verify`", "verify")):
        yield f"peak memory of {what}", [f"{peak_megabytes(action, path):.0f} MB" for path in paths]
    yield "open, append one record, and close", times(lambda path: store.append(path, [RECORD], "flush"))


def _overhead(records: list[bytes], path: Path) -> str:
    ZSTD.bulk(path, records)
    before = path.stat().st_size
    ZSTD.append(path, [RECORD], "flush")
    return f"adds {path.stat().st_size - before - len(RECORD)} bytes to the record's own"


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
    rate = len(records) / seconds["eight"]
    return f"{rate:,.0f} a second, {seconds['one'] / seconds['eight']:.1f} times the rate of one thread"


def _import_time() -> str:
    codes = {"nothing": "pass", "ours": "import tapehead", "theirs": "import zstandard, cffi, jiter, msgspec"}
    run = partial(subprocess.run, check=True)
    seconds = race({name: partial(run, [sys.executable, "-c", code]) for name, code in codes.items()})
    ours, theirs = (seconds[name] - seconds["nothing"] for name in ("ours", "theirs"))
    return f"{ours * 1e3:.0f} ms, of which its dependencies take {theirs * 1e3:.0f} ms"
