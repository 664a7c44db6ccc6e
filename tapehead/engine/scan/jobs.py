"""Read-ahead: runs jobs on a second thread while the caller uses the earlier ones' results.

A job should leave the GIL once, for all of its work. The thread can win the GIL back only when the caller lets go
of it, and takes its next job in that same turn.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from queue import SimpleQueue
from typing import Generic, TypeVar

T = TypeVar("T")


class _Job(Generic[T]):
    """Run by whichever thread claims it first."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work = work
        self._results: list[T] = []
        self._error: Exception | None = None
        self.claimed = threading.Lock()
        self.running = threading.Lock()
        self.running.acquire()

    def run(self) -> bool:
        if not self.claimed.acquire(blocking=False):
            return False
        try:
            self._results.append(self._work())
        except Exception as error:
            self._error = error  # `result` raises it, on the caller's thread and in order
        finally:
            self.running.release()
        return True

    def result(self) -> T:
        if self._error is not None:
            raise self._error
        return self._results.pop() if self._results else self._work()


def _serve(queue: SimpleQueue[_Job[T] | None]) -> None:
    while job := queue.get():
        job.run()
        del job


def in_order(works: Iterator[Callable[[], T]], depth: int) -> Generator[T, None, None]:
    """The result of each of `works`, with up to `depth` under way. The thread ends with the iterator."""
    queue: SimpleQueue[_Job[T] | None] = SimpleQueue()
    thread = threading.Thread(target=_serve, args=(queue,), name="tapehead-read-ahead", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # out of threads, or the interpreter is ending
        yield from (work() for work in works)
        return
    process = os.getpid()
    jobs: deque[_Job[T]] = deque()
    failure: Exception | None = None
    try:
        while True:
            try:
                while failure is None and len(jobs) < depth and (work := next(works, None)):
                    jobs.append(_Job(work))
                    if os.getpid() == process:
                        queue.put(jobs[-1])
            except Exception as error:
                failure = error
            if not jobs:
                break
            if os.getpid() == process:  # a forked child has no thread to wait for
                while jobs[0].running.locked() and any(job.run() for job in jobs):
                    pass
                jobs[0].running.acquire()
            yield jobs.popleft().result()
        if failure is not None:
            raise failure
    finally:
        for job in jobs:
            job.claimed.acquire(blocking=False)
        queue.put(None)
        if not sys.is_finalizing() and threading.current_thread() is not thread:
            thread.join()
