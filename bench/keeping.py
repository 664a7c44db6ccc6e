"""What the Stop hook costs after one more turn, on a small and on a large transcript.

python -m bench.keeping [MEGABYTES] [ROUNDS]
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from bench.common import child_seconds, keep_bytecode
from tapehead import Store
from tapehead.memory import Memory


class Kept:
    """A transcript of Claude Code's, in a store whose index is up to date."""

    def __init__(self, folder: Path, megabytes: int) -> None:
        self.path, self.store, self.count = folder / f"{megabytes}.jsonl", folder / f"store-{megabytes}", 0
        self.grow(megabytes * 250)
        Memory(self.store).set_model(None)  # no hook embeds, and the worker would take minutes to
        Memory(self.store).keep(self.path)
        Memory(self.store).work()

    def grow(self, records: int) -> None:
        with self.path.open("a") as file:
            for n in range(self.count, self.count + records):
                role = "assistant" if n % 2 else "user"
                record = {"type": role, "sessionId": "s", "uuid": f"u{n}", "parentUuid": f"u{n - 1}" if n else None}
                bulk = random.Random(n).randbytes(400).hex() * 5
                print(json.dumps(record | {"message": {"role": role, "content": f"turn {n}"}, "bulk": bulk}), file=file)
        self.count += records

    def stop(self) -> tuple[float, float]:
        """The seconds that the hook takes, on the clock and on the processor."""
        self.grow(2)
        event = json.dumps({"hook_event_name": "Stop", "transcript_path": str(self.path)}).encode()
        env = os.environ | {"TAPEHEAD_HOME": str(self.store)}
        command = [sys.executable, "-m", "tapehead", "hook"]
        cost = child_seconds(partial(subprocess.run, command, input=event, env=env))
        with Store(self.store).open(self.path.stem) as tape:
            assert len(tape) == self.count
        return cost


def main(megabytes: int = 200, rounds: int = 15) -> None:
    with tempfile.TemporaryDirectory() as folder:
        keep_bytecode(Path(folder))
        both = [Kept(Path(folder), size) for size in (2, megabytes)]
        costs = [[kept.stop() for kept in both] for _ in range(rounds)]
    for index, name in enumerate(("clock", "processor")):
        small, large = (statistics.median(each[which][index] for each in costs) for which in (0, 1))
        print(f"{name}: {small:.3f} s at 2 MB, {large:.3f} s at {megabytes} MB, ratio {large / small:.2f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
