"""Times tapehead beside its peers, and prints Markdown tables. docs/performance.md has the method."""

import argparse
import platform
import tempfile
from pathlib import Path

from bench.common import keep_bytecode
from bench.engine import contests, faults, memory, peers, report, scale
from bench.engine.rows import ROWS
from bench.engine.workloads import Workloads
from tapehead.query.parallel import cores

PAGES = [Path(__file__).parents[2] / name for name in ("README.md", "docs/performance.md")]
USUAL = [*ROWS, "memory"]
# Each of these makes a table of its own.
TABLES = {
    "faults": faults.table,
    "memory": memory.table,
    "peers": lambda loads: peers.table(loads.transcripts, loads.scratch),
    "peers-small": lambda loads: peers.table(loads.small, loads.scratch),
    "scale": scale.table,
    "costs": scale.costs,
}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.engine", description=__doc__)
    names = list(ROWS | TABLES)
    parser.add_argument("transcripts", nargs="?", type=Path, help="a folder of JSONL files; else some are made up")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--rows", nargs="+", choices=names, metavar="ROW", help=f"only some of: {', '.join(names)}")
    which.add_argument("--all", action="store_true", help="also the other peers, the faults and the long tapes")
    parser.add_argument("--no-busy", action="store_true", help="do not repeat the reads with the other cores busy")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each contender in a row of the main table")
    parser.add_argument("--records", type=int, default=300_000, help="of the small workload")
    parser.add_argument("--gigabytes", type=float, default=1, help="of the sql row's files, and of the long tapes")
    parser.add_argument("--dir", type=Path, default=Path("build"), help="where to put the files")
    parser.add_argument("--refresh", action="store_true", help="put the tables into the README and the docs")
    args = parser.parse_args()
    args.rows = args.rows or (names if args.all else USUAL)
    if args.refresh and not args.transcripts:
        parser.error("--refresh needs transcripts, since the docs' figures are for real ones")
    if args.refresh and 0 < len(ROWS.keys() & args.rows) < len(ROWS):
        parser.error("--refresh needs every row of the main table, or none")
    return args


def main() -> None:
    args = arguments()
    args.dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.dir) as scratch:
        folder = Path(scratch).absolute()
        keep_bytecode(folder)
        loads = Workloads(args.transcripts, folder, args.records, args.gigabytes)
        # The faults come first, while no store has started threads that a forked child would lack.
        tables = {name: make(loads) for name, make in TABLES.items() if name in args.rows}
        if rows := [row for name, row in ROWS.items() if name in args.rows]:
            each = (contest for row in rows for contest in row(loads))
            tables = contests.tables(each, args.seconds, not args.no_busy) | tables
    machine = f"{platform.system()} on {platform.machine()}, {cores()} cores, Python {platform.python_version()}"
    print(f"On {loads.name}; {machine}.", *(tables[name] for name in tables if name != "headline"), sep="\n\n")
    for page in PAGES if args.refresh else ():
        report.refresh(page, tables)


if __name__ == "__main__":
    main()
