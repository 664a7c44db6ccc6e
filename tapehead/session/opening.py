"""Opens a Session without blocking the event loop."""

import time
from collections.abc import Callable, Generator
from types import TracebackType
from typing import Any, Generic, Protocol, TypeVar

from tapehead import TapeLockedError
from tapehead.engine import checked
from tapehead.session import threads

_PAUSE_FIRST, _PAUSE_MAX = 0.005, 0.1


class _Closable(Protocol):
    def close(self) -> None: ...


_S = TypeVar("_S", bound=_Closable)


class Opening(Generic[_S]):
    """A session that is yet to be opened. Await it, or use it with `async with`, which also closes it."""

    def __init__(self, open: Callable[..., _S], options: dict[str, Any]) -> None:
        self._open, self._options = open, options

    async def _opened(self) -> _S:
        """Wait for the lock in short tries, so that a waiter holds no thread for long and can be cancelled."""
        import asyncio  # slow to import, so only async callers pay for it

        options, wait = self._options, 0.0
        if "lock_timeout" in options:
            wait = checked({"lock_timeout": options["lock_timeout"]}).lock_timeout
            options = options | {"lock_timeout": 0}
        deadline, pause = time.monotonic() + wait, _PAUSE_FIRST

        def attempt() -> _S | None:
            try:
                return self._open(**options)
            except TapeLockedError:
                # An error that leaves its thread ends in a cycle, and collecting thousands of those stalls the loop.
                if time.monotonic() < deadline:
                    return None
                raise

        while True:
            session: _S | None = await threads.finish(attempt, undo=lambda s: s and s.close())
            if session is not None:
                return session
            await asyncio.sleep(min(pause, deadline - time.monotonic()))
            pause = min(pause * 2, _PAUSE_MAX)

    def __await__(self) -> Generator[Any, None, _S]:
        return self._opened().__await__()

    async def __aenter__(self) -> _S:
        self._session = await self._opened()
        return self._session

    async def __aexit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        await threads.finish(self._session.close)
