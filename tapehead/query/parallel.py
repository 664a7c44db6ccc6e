"""Run one job for each of many tapes, on every core."""

import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from typing import TypeVar

from tapehead import TapeError
from tapehead.engine import disk, is_url

Item = TypeVar("Item")
Result = TypeVar("Result")

# Below both of these, starting processes costs more than it saves.
_MANY_TAPES = 200
_MANY_BYTES = 32 << 20
REMOTE_THREADS = 16


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def each(job: Callable[[str], Result], paths: list[str], *, whole: bool, processes: bool) -> Iterator[Result]:
    """The results in order. `whole` says that the job reads all of a tape, so that size counts.

    Processes are started only on request, since forking is not safe in every program.
    """
    if len(paths) > 1 and any(map(is_url, paths)):
        return _in_threads(job, paths)
    if not processes or min(len(paths), cores()) < 2:
        return map(job, paths)
    is_much = len(paths) >= _MANY_TAPES or (whole and _size(paths) >= _MANY_BYTES)
    return _in_processes(job, paths) if is_much else map(job, paths)


def ahead(
    job: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    lead: int,
    is_early: Callable[[Item], bool] = lambda item: True,
) -> Generator[tuple[Item, Callable[[], Result]], None, None]:
    """Each item in order, with a function that returns its job's result or raises its error.

    The threads keep at most `lead` items ahead, so that memory stays flat. They leave an item that fails `is_early`
    to its function.
    """
    from concurrent.futures import ThreadPoolExecutor

    pool, begun = ThreadPoolExecutor(threads), deque[tuple[Item, Callable[[], Result]]]()
    try:
        for item in items:
            begun.append((item, pool.submit(job, item).result if is_early(item) else partial(job, item)))
            if len(begun) > lead:
                yield begun.popleft()
        while begun:
            yield begun.popleft()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _size(paths: list[str]) -> int:
    return sum(map(disk.size_of, paths))


def _in_threads(job: Callable[[str], Result], paths: list[str]) -> Iterator[Result]:
    """A remote tape's time goes to waiting, and fsspec's connections do not survive a fork."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(REMOTE_THREADS) as pool:
        yield from pool.map(job, paths)


def _in_processes(job: Callable[[str], Result], paths: list[str]) -> Iterator[Result]:
    """Processes, since a small tape's time goes to Python code, which threads would take turns at."""
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    workers = min(cores(), len(paths))
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    try:
        pool = ProcessPoolExecutor(workers, context, _start_worker)
    except (OSError, NotImplementedError):  # some containers have no semaphores
        yield from map(job, paths)
        return
    try:
        yield from pool.map(job, paths, chunksize=max(1, min(64, len(paths) // (workers * 16))))
    except BrokenProcessPool:
        raise TapeError("a worker process was killed", hint="Try again.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    """A worker ends quietly with Ctrl-C or another signal, and when its parent is killed."""
    import multiprocessing

    def outlive() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    threading.Thread(target=outlive, daemon=True).start()
