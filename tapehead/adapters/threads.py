"""Runs an adapter's work off the event loop: a tape's writes in the order of the calls, reads at once."""

import asyncio
import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from tapehead.adapters.writers import WRITERS_MAX

T = TypeVar("T")


class WriteQueues:
    """A queue for each tape. The threads are its own, since they may wait long for another process."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._pool = ThreadPoolExecutor(WRITERS_MAX, "tapehead-write")
        self._queues: dict[str, deque[tuple[Future[Any], Callable[[], Any]]]] = {}
        self._lock = threading.Lock()

    def submit(self, path: str, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()  # a write that was asked for happens, whoever stops waiting
        with self._lock:
            if path not in self._queues:
                self._pool.submit(self._drain, path)
                self._queues[path] = deque()
            self._queues[path].append((future, partial(contextvars.copy_context().run, work)))
        return future

    def _drain(self, path: str) -> None:
        while True:
            with self._lock:
                if not self._queues[path]:
                    del self._queues[path]
                    return
                future, work = self._queues[path].popleft()
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)


_queues = WriteQueues()
os.register_at_fork(after_in_child=_queues._reset)


async def in_order(path: str, work: Callable[[], T]) -> T:
    future = _queues.submit(path, work)
    return await (asyncio.wrap_future(future) if _on_asyncio() else in_thread(future.result))


async def in_thread(work: Callable[[], T]) -> T:
    if _on_asyncio():
        return await asyncio.to_thread(work)
    import anyio.to_thread  # claude-agent-sdk brings it, and also runs on trio

    return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)


def _on_asyncio() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
