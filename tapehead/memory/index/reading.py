"""The two ways to get at an `Index`. Each takes a function, which is run again if the index proves corrupt."""

import math
import time
from collections.abc import Callable
from typing import TypeVar

from tapehead.engine import INDEX_WAIT
from tapehead.memory.home import Home
from tapehead.memory.index import database
from tapehead.memory.index.queries import Index

T = TypeVar("T")


def use(home: Home, work: Callable[[Index], T], *, renew: bool = True, wait: float = INDEX_WAIT) -> T:
    """Run `work` on the index as it stands, or raise UnusableError. `renew` replaces a missing or corrupt one."""
    return database.use(home.root, lambda db: work(Index(db, home)), renew=renew, wait=wait)


def read(
    home: Home,
    work: Callable[[Index], T],
    seconds: float = math.inf,
    *,
    only_memories: bool = False,
    quiet: bool = False,
    warnings_of: Callable[[T], dict[str, str]] = lambda _: {},
) -> T:
    """Run `work` on an index that has every memory, and as much of the transcripts as `seconds` allow.

    A tape gets one warning: the one that `warnings_of` finds in the result, or else the index's own.
    """

    def updated(index: Index) -> tuple[T, dict[str, str]]:
        index.update_memories()
        if not only_memories:
            index.update(time.monotonic() + seconds)
        return work(index), index.problems()

    if not home.exists():
        return database.use_temporary(lambda db: work(Index(db, home)))
    try:
        result, problems = use(home, updated)
    except database.UnusableError as error:
        result, problems = database.use_temporary(lambda db: updated(Index(db, home)))
        problems[home.root] = f"{error} The tapes were read instead."
    for problem in () if quiet else (problems | warnings_of(result)).values():
        home.warn(problem)
    return result
