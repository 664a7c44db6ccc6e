"""Times contenders in turn, round after round, so that the machine's noise falls on all alike."""

import gc
import statistics
from collections.abc import Callable, Mapping
from functools import partial

from bench.common import seconds

ROUNDS_MIN, ROUNDS_MAX = 3, 41

# One turn of a contender. It returns the seconds that count.
Turn = Callable[[], float]


def timed(work: Callable[..., object], *args: object) -> Turn:
    return partial(seconds, partial(work, *args))


def take_turns(turns: Mapping[str, Turn], seconds_each: float = 1.0, rounds: int = ROUNDS_MAX) -> dict[str, float]:
    """Each one's median seconds. All play every round, until even the fastest has had `seconds_each`.

    One that has had five times as long sits out the rest, since it is too far behind for noise to matter.
    """
    times: dict[str, list[float]] = {name: [] for name in turns}
    gc.collect()
    gc.freeze()  # or each collection would walk the workload
    for nth in range(rounds):
        if nth >= ROUNDS_MIN and min(map(sum, times.values())) > seconds_each:
            break
        for name in list(turns)[:: -1 if nth % 2 else 1]:
            if nth < ROUNDS_MIN or sum(times[name]) < 5 * seconds_each:
                times[name].append(turns[name]())
    return {name: statistics.median(each) for name, each in times.items()}


def race(
    contenders: Mapping[str, Callable[[], object]], between: Callable[[], object] = lambda: None
) -> dict[str, float]:
    """`take_turns` for plain calls, kept short since there are many. `between` runs before each, off the clock."""

    def turn(work: Callable[[], object]) -> float:
        between()
        return seconds(work)

    return take_turns({name: partial(turn, work) for name, work in contenders.items()}, 0.1)


def fastest(figures: Mapping[str, float]) -> dict[str, float]:
    """One figure for a store that ran in several settings, which follow " @" in its name."""
    best: dict[str, float] = {}
    for name, figure in figures.items():
        store = name.partition(" @")[0]
        best[store] = min(figure, best.get(store, figure))
    return best
