"""The worker's job that verifies a store a little at a time, and heals what parity can."""

import os
import random
import time
from typing import NamedTuple

import tapehead
from tapehead.engine import disk
from tapehead.format import plural
from tapehead.memory.home import tapes

RATE = 100_000
"""Bytes a second that are verified on average."""
BURST = 256 * 1024 * 1024
"""The most that one round takes on, and what a new worker starts with. Its last tape may take it past that."""
AGAIN_SECONDS = 7 * 86400


class _Verified(NamedTuple):
    time: float
    size: int
    stamp: object
    problem: str


class Patrol:
    """What one process remembers of one store. A new one takes the tapes in a random order, so short runs add up."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._verified: dict[str, _Verified] = {}
        self._allowance, self._time = float(BURST), time.monotonic()

    def run(self) -> str:
        now, found = time.monotonic(), dict(tapes(self._root))
        self._allowance, self._time = min(BURST, self._allowance + (now - self._time) * RATE), now
        self._verified = {name: last for name, last in self._verified.items() if name in found}
        due = [name for name, status in found.items() if self._is_due(name, status, now)]
        random.shuffle(due)
        due.sort(key=lambda name: self._verified[name].time if name in self._verified else float("-inf"))
        count, healed = 0, []
        for name in due:
            if self._allowance <= 0:
                break
            self._allowance -= found[name].st_size
            count += 1
            if self._check(name, found[name], now):
                healed.append(f"healed {name}")
        problems = [f"{name}: {last.problem}" for name, last in sorted(self._verified.items()) if last.problem]
        return "; ".join([f"{plural(count, 'tape')} verified, {len(due) - count:,} waiting", *healed, *problems])

    def _is_due(self, name: str, status: disk.Status, now: float) -> bool:
        """A tape that merely grows is not verified at every append, but one that changed otherwise is."""
        last = self._verified.get(name)
        if last is None or now - last.time >= AGAIN_SECONDS:
            return True
        return last.stamp != disk.stamp(status) and (status.st_size <= last.size or bool(last.problem))

    def _check(self, name: str, status: disk.Status, now: float) -> bool:
        """Returns whether any bytes were restored."""
        path, restored, problem = os.path.join(self._root, name), 0, ""
        try:
            if (report := tapehead.verify(path)).healable:
                healed = tapehead.heal(path)
                if healed.status == "locked":
                    self._verified[name] = _Verified(now, status.st_size, None, "damaged, and has a writer")
                    return False
                restored, problem = healed.bytes, "damaged" if healed.status == "damaged" else ""
            elif report.damage:
                problem = "damaged"
        except tapehead.TapeError as error:
            problem = error.problem
        except OSError as error:
            problem = error.strerror or str(error)
        self._verified[name] = _Verified(now, status.st_size, disk.stamp(status), problem)
        return restored > 0


_patrols: dict[str, Patrol] = {}


def patrol(root: str) -> str:
    return _patrols.setdefault(root, Patrol(root)).run()
