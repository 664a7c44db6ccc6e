"""Runs blocking work in a thread of its own. A pool would let one session's slow work hold up every other's."""

import contextvars
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import asyncio


class Outcome(NamedTuple):
    """What a function returned or raised. Unlike a future, it can carry any exception."""

    value: Any = None
    error: BaseException | None = None

    def unwrap(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


def attempt(function: Callable[[], Any]) -> Outcome:
    try:
        return Outcome(function())
    except BaseException as error:
        return Outcome(error=error)


def start(function: Callable[[], Any], done: Callable[[Outcome], object]) -> None:
    """The thread is a daemon, so that a tool that never returns cannot keep the process alive."""
    context = contextvars.copy_context()
    threading.Thread(target=lambda: done(context.run(attempt, function)), name="tapehead", daemon=True).start()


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
