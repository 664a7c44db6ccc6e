"""Runs blocking work in a thread of its own. A pool would let one session's slow work hold up every other's."""

import contextvars
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

if TYPE_CHECKING:
    import asyncio

# Seconds. Threads that start all at once crowd the event loop out of the GIL, and most are done by then.
_HEAD_START = 0.001


class Outcome(NamedTuple):
    """What a function returned or raised. Unlike a future, it can carry any exception."""

    value: Any = None
    error: BaseException | None = None

    def unwrap(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


_Work: TypeAlias = tuple[Callable[[], Outcome], Callable[[Outcome], object]]


def attempt(function: Callable[[], Any]) -> Outcome:
    try:
        return Outcome(function())
    except BaseException as error:
        return Outcome(error=error)


def start(function: Callable[[], Any], done: Callable[[Outcome], object]) -> None:
    """The thread is a daemon, so that a tool that never returns cannot keep the process alive."""
    _starter().put((partial(contextvars.copy_context().run, attempt, function), done))


@cache
def _starter() -> SimpleQueue[_Work]:
    """Starting a thread waits until it runs, which an event loop must not do. So one thread starts all the others."""
    queue: SimpleQueue[_Work] = SimpleQueue()

    def start_next() -> None:
        work, done = queue.get()
        thread = threading.Thread(target=lambda: done(work()), name="tapehead", daemon=True)
        try:
            thread.start()
            thread.join(_HEAD_START)
        except RuntimeError as error:  # the process has too many
            done(Outcome(error=error))

    def serve() -> None:
        while True:
            start_next()

    threading.Thread(target=serve, name="tapehead-starter", daemon=True).start()
    return queue


os.register_at_fork(after_in_child=_starter.cache_clear)


def in_event_loop() -> bool:
    asyncio = sys.modules.get("asyncio")
    return asyncio is not None and asyncio._get_running_loop() is not None


def in_thread(function: Callable[[], Any]) -> "asyncio.Future[Outcome]":
    """Cancelling the future lets the thread run on, and drops its outcome."""
    import asyncio  # slow to import, so only async callers pay for it

    loop = asyncio.get_running_loop()
    future: asyncio.Future[Outcome] = loop.create_future()

    def settle(outcome: Outcome) -> None:
        if not future.done():
            future.set_result(outcome)

    def done(outcome: Outcome) -> None:
        with suppress(RuntimeError):  # the event loop has ended
            loop.call_soon_threadsafe(settle, outcome)

    start(function, done)
    return future


async def finish(function: Callable[[], Any], undo: Callable[[Any], object] | None = None) -> Any:
    """Call a function in a thread. Cancelling waits for it, and for `undo(result)`, so no write outlasts the caller."""
    import asyncio

    future, cancelled = in_thread(function), None
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            cancelled = error
    outcome = future.result()
    if cancelled is None:
        return outcome.unwrap()
    if undo is not None and outcome.error is None:
        await finish(lambda: attempt(lambda: undo(outcome.value)))
    raise cancelled
