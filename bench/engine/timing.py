"""Times contenders in turn, round after round, so that the machine's noise falls on all alike."""

import gc
import statistics
import time
from collections.abc import Callable, Mapping

ROUNDS_MIN, ROUNDS_MAX = 3, 41
# A contender that has had this long sits out the remaining rounds.
SECONDS_EACH = 1.0


def race(
    contenders: Mapping[str, Callable[[], object]], between: Callable[[], object] = lambda: None
) -> dict[str, float]:
    """Each one's median seconds. `between` runs before every turn, off the clock."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    gc.collect()
    gc.freeze()  # or each collection would walk the workload
    for turn in range(ROUNDS_MAX):
        names = list(contenders)
        for name in names[::-1] if turn % 2 else names:
            if turn >= ROUNDS_MIN and sum(times[name]) > SECONDS_EACH:
                continue
            between()
            start = time.perf_counter()
            contenders[name]()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds) for name, seconds in times.items()}
