"""Times the main table's rows, on an idle machine and with the other cores busy."""

import sys
import time
from collections.abc import Iterable
from functools import partial

from bench.engine.cores import CAN_REFUSE_THREADS, other_cores_busy, without_threads
from bench.engine.report import duration, ratio, table
from bench.engine.rows import Contest
from bench.engine.timing import Turn, fastest, take_turns

OURS, ALONE = "tapehead", "tapehead alone"


def tables(contests: Iterable[Contest], seconds_each: float, with_busy: bool) -> dict[str, str]:
    idle, busy, start = [], [], time.monotonic()
    for contest in contests:
        print(f"{time.monotonic() - start:3.0f} s: {contest.title}", file=sys.stderr)
        times = _times(contest, {}, seconds_each)
        ours = times.pop(OURS)
        idle += [
            [contest.title, peer, duration(ours), duration(theirs), ratio(theirs / ours)]
            for peer, theirs in times.items()
        ]
        if with_busy and contest.reads:
            busy.append(_when_busy(contest, seconds_each))
    found = {"speed": table(["tapehead", "against", "tapehead's time", "the peer's time", "times faster"], idle)}
    headline = ([title, peer, faster] for title, peer, _, _, faster in idle if _is_in_readme(title))
    found["headline"] = table(["tapehead", "against", "times faster"], headline)
    if busy:
        headers = ["tapehead", "against", "times faster", "times faster than without the helper thread"]
        found["busy"] = table(headers, busy)
    return found


def _is_in_readme(title: str) -> bool:
    """The README's figures are for the calls that it shows, on the default tape and real transcripts."""
    return title.startswith(("`frame.json()`", "`append`")) and "small records" not in title


def _when_busy(contest: Contest, seconds_each: float) -> list[str]:
    alone = {ALONE: partial(without_threads, contest.ours)} if CAN_REFUSE_THREADS and contest.in_process else {}
    with other_cores_busy():
        # A whole process takes seconds, so it runs once.
        times = _times(contest if contest.in_process else contest._replace(rounds=1), alone, seconds_each)
    ours, peer = times.pop(OURS), next(iter(times))
    return [contest.title, peer, ratio(times[peer] / ours), ratio(times[ALONE] / ours) if alone else ""]


def _times(contest: Contest, others: dict[str, Turn], seconds_each: float) -> dict[str, float]:
    times = take_turns({OURS: contest.ours} | contest.peers | others, seconds_each, contest.rounds)
    return {name: seconds / contest.count for name, seconds in fastest(times).items()}
