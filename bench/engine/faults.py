"""What each store, as it comes, does with a flipped bit and with a torn tail."""

import multiprocessing
import random
from collections import Counter
from pathlib import Path

from bench.engine import report
from bench.engine.stores import STORES, Store, remove, sample
from bench.engine.workloads import Workloads

RECORDS, FLIPS = 2000, 40


def table(loads: Workloads) -> str:
    records, path = sample(loads.transcripts, RECORDS), loads.scratch / "faults"
    stores = {store.name.partition(" @")[0]: store for store in STORES}
    rows = ([name, *faults(store, records, path)] for name, store in stores.items())
    return report.table(["store", "a flipped bit", "a torn tail"], rows)


def faults(store: Store, records: list[bytes], path: Path) -> tuple[str, str]:
    remove(path)
    store.bulk(path, records)
    file, rng = store.data_file(path), random.Random(3)
    sound = file.read_bytes()
    outcomes: Counter[str] = Counter()
    for _ in range(FLIPS):
        flipped = bytearray(sound)
        flipped[rng.randrange(len(sound))] ^= 1 << rng.randrange(8)
        file.write_bytes(flipped)
        outcomes[_read_apart(store, path, records)] += 1
    file.write_bytes(sound[: len(sound) * 9 // 10])  # a shorter cut would take only a tape's parity
    torn = _read_apart(store, path, records)
    remove(path)
    return ", ".join(f"{n} {outcome}" for outcome, n in outcomes.most_common()), torn


OUTCOMES = {0: "unharmed", 10: "error", 11: "wrong data", 12: "the earlier records"}


def _read_apart(store: Store, path: Path, records: list[bytes]) -> str:
    """In a process of its own, since some stores crash."""
    child = multiprocessing.get_context("fork").Process(target=_read, args=(store, path, records))
    child.start()
    child.join(10)
    if child.exitcode is None:
        child.kill()
        child.join()
        return "hang"
    return OUTCOMES.get(child.exitcode, "crash")


def _read(store: Store, path: Path, records: list[bytes]) -> None:
    try:
        with store.replay(path) as replayed:
            found = list(replayed)
    except Exception:
        raise SystemExit(10) from None
    if found != [record + store.newline for record in records[: len(found)]]:
        raise SystemExit(11)
    raise SystemExit(0 if len(found) == len(records) else 12)
