"""Appends and replays beside JSONL and seven other stores, and writes JSON, tables and a plot."""

import argparse
import json
import os
import platform
import sys
import tempfile
from pathlib import Path
from typing import Any

from bench.engine import report, scale, workloads
from bench.engine.faults import faults
from bench.engine.memory import peak_megabytes
from bench.engine.rows import Comparison
from bench.engine.stores import STORES, Store


def compare(name: str, records: list[bytes], stores: list[Store], writes: bool, folder: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(dir=folder) as own:
        comparison = Comparison(records, Path(own), stores)
        times = {}
        for row, figures in comparison.times(writes):
            print(f"{name}: {row}", file=sys.stderr)
            times[row] = report.fastest(figures)
        return {
            "records": len(records),
            "bytes": len(comparison.text),
            "times": times,
            "size": report.fastest(comparison.sizes()),
            "memory": report.fastest({s.name: peak_megabytes(s.name, comparison.kept(s)) for s in stores}),
            "index_percent": comparison.index_share(),
        }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.engine", description=__doc__)
    parser.add_argument("transcripts", nargs="?", type=Path, help="a folder of JSONL files: the real workload")
    parser.add_argument("--records", type=int, default=1_000_000, help="of the small workload")
    parser.add_argument("--gigabytes", type=float, default=1, help="of the long tapes; 0 leaves them out")
    parser.add_argument("--only-jsonl", action="store_true", help="leave the other peers out")
    parser.add_argument("--out", type=Path, default=Path("build/bench"), help="also holds the scratch files")
    args = parser.parse_args()
    nearest = [store for store in STORES if store.name.startswith(("tapehead", "JSONL"))]
    stores = nearest if args.only_jsonl else STORES
    realest = workloads.small(args.records)
    loads = {"small": (realest, stores, True)}
    if args.transcripts:
        realest = workloads.real(args.transcripts)
        # Reading 17 MB takes two milliseconds, much of it in opening the file and starting the second thread.
        loads |= {"real": (realest, stores, True), "real × 8": (realest * 8, nearest, False)}
    args.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.out) as scratch:
        folder = Path(scratch)
        results = {
            "machine": f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}",
            # First, while no store has started threads that a forked child would lack.
            "faults": {s.name.partition(" @")[0]: faults(s, realest, folder / "faults") for s in stores},
            "workloads": {name: compare(name, *load, folder) for name, load in loads.items()},
            "scale": dict(scale.measure(realest, folder, args.gigabytes)) if args.gigabytes else {},
        }
    (args.out / "results.json").write_text(json.dumps(results, indent=1))
    (args.out / "results.md").write_text(tables := report.markdown(results))
    report.plot(results, args.out / "results.png")
    print(tables)


main()
