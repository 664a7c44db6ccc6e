"""What the benchmarks share: their transcripts, and timing a call or a whole process."""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

AGENTS = ("claude-code", "codex", "pi")
# A child's peak as the kernel reports it starts at its parent's size, so each command reads its own.
MEASURED = """
import resource, sys
from tapehead.cli import main
status = main(sys.argv[1:])
try:
    peak = next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line) * 1024
except OSError:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(peak, file=sys.stderr)
sys.exit(status)
"""


class Run(NamedTuple):
    seconds: float
    peak: int
    rows: list[dict]


def transcript_files(folder: Path) -> list[Path]:
    """The JSONL files in the harnesses' folders, or else all that the folder has."""
    roots = [folder / agent for agent in AGENTS if (folder / agent).is_dir()] or [folder]
    return [path for root in roots for path in sorted(root.rglob("*.jsonl"))]


def run(*args: object, program: str = MEASURED, quiet: bool = False) -> Run:
    """Time a command in a new process. With `quiet`, its output goes nowhere and gives no rows."""
    command = [sys.executable, "-c", program, *map(str, args)]
    stdout = subprocess.DEVNULL if quiet else subprocess.PIPE
    start = time.perf_counter()
    done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, check=True)
    taken = time.perf_counter() - start
    rows = [json.loads(line) for line in (done.stdout or b"").splitlines() if line.startswith(b"{")]
    return Run(taken, int(done.stderr.split()[-1]), rows)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def child_seconds(work: Callable[[], object]) -> tuple[float, float]:
    """The time on the clock, and the processor time of the processes that `work` ran."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    return seconds(work), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def keep_bytecode(scratch: Path) -> None:
    """An installed package is compiled once, so the commands may cache theirs even where that is turned off."""
    if os.environ.pop("PYTHONDONTWRITEBYTECODE", None):
        os.environ["PYTHONPYCACHEPREFIX"] = str(scratch / "bytecode")
