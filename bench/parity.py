"""What parity costs in size and in time: `python -m bench.parity TRANSCRIPTS`."""

import argparse
import statistics
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import tapehead
from bench.common import seconds, transcript_files
from tapehead.engine import writer
from tapehead.transcripts import import_file

TURN_LINES = 4
WRITERS = {
    "default": {},
    "buffered": {"durability": "buffered"},
    "plain": {"compression": None},
    "plain, buffered": {"compression": None, "durability": "buffered"},
}


def imported_size(source: Path, scratch: Path, lines_a_step: int | None, parity: bool) -> int:
    """The size of a transcript's tape, imported at once or each time that it has grown by some lines."""
    lines, growing, tape = source.read_bytes().splitlines(True), scratch / source.name, scratch / "a.tape"
    step, checked = lines_a_step or len(lines), writer.checked
    with (
        mock.patch.object(writer, "checked", lambda given: checked({**given, "parity": parity})),
        growing.open("wb", buffering=0) as file,
    ):
        for start in range(0, len(lines), step):
            file.write(b"".join(lines[start : start + step]))
            import_file(growing, tape)
    size = tape.stat().st_size
    growing.unlink()
    tape.unlink()
    return size


def sizes(sources: list[Path], scratch: Path) -> None:
    print("| imported | without parity, bytes | with parity, bytes | cost |\n| --- | ---: | ---: | ---: |")
    for name, step in (("at once", None), (f"{TURN_LINES} lines at a time", TURN_LINES)):
        bare, full = (sum(imported_size(each, scratch, step, parity) for each in sources) for parity in (False, True))
        print(f"| {name} | {bare:,} | {full:,} | {full / bare - 1:.1%} |", flush=True)


def append_all(path: Path, lines: list[bytes], options: dict) -> float:
    def work() -> None:
        for line in lines:
            tape.append(line)
        tape.flush()

    with tapehead.open(path, "x", sync_interval=None, dedup=False, **options) as tape:
        taken = seconds(work)
    path.unlink()
    return taken


def times(sources: list[Path], scratch: Path, rounds: int) -> None:
    lines = [line for source in sources for line in source.read_bytes().splitlines()]
    print("\n| writer | append time with parity / without, median of interleaved pairs |\n| --- | ---: |")
    for name, options in WRITERS.items():
        run = partial(append_all, scratch / "a.tape", lines)
        # Each goes first in every other pair, so that the order favours neither.
        orders = ((True, False) if nth % 2 else (False, True) for nth in range(rounds))
        pairs = ({parity: run(options | {"parity": parity}) for parity in order} for order in orders)
        ratios = [pair[True] / pair[False] for pair in pairs]
        print(f"| {name} | {statistics.median(ratios):.3f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcripts", type=Path, help="a folder with claude-code/, codex/ and pi/")
    parser.add_argument("--only", choices=["sizes", "times"])
    parser.add_argument("--rounds", type=int, default=31)
    parser.add_argument("--dir", help="where to put the files")
    args = parser.parse_args()
    sources = transcript_files(args.transcripts)
    with tempfile.TemporaryDirectory(dir=args.dir) as folder:
        if args.only != "times":
            sizes(sources, Path(folder))
        if args.only != "sizes":
            times(sources, Path(folder), args.rounds)


if __name__ == "__main__":
    main()
