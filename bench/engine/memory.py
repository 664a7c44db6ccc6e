"""Peak memory of one read, in a fresh process, over what its imports took."""

import resource
import subprocess
import sys
from pathlib import Path

import tapehead
from bench.engine import report
from bench.engine.stores import PLAIN, STORES, ZSTD, remove
from bench.engine.uses import as_bytes
from bench.engine.workloads import Workloads


def table(loads: Workloads) -> str:
    path, sizes, rows = loads.scratch / "memory", (1, 4, 16), []
    for name, store in (("the default tape", ZSTD), ("uncompressed", PLAIN)):
        rows.append([name])
        for copies in sizes:
            store.append(path, loads.transcripts * copies, "flush")
            rows[-1].append(f"{peak_megabytes(store.name, path):.0f} MB")
            remove(path)
    size = sum(map(len, loads.transcripts))
    return report.table(["tape", *(f"{size * n / 1e6:.0f} MB of records" for n in sizes)], rows)


def peak_megabytes(action: str, path: Path) -> float:
    """`action` is "verify", or the name of the store to replay."""
    command = [sys.executable, "-m", __name__, action, str(path)]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def _peak_bytes() -> int:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux ru_maxrss starts at the parent's.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def _main(action: str, path: str) -> None:
    before = _peak_bytes()
    if action == "verify":
        assert tapehead.verify(path).status == "intact"
    else:
        as_bytes(next(store for store in STORES if store.name == action), Path(path))
    print((_peak_bytes() - before) / 1e6)


if __name__ == "__main__":
    _main(*sys.argv[1:])
