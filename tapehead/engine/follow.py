"""Follows a tape as it grows, by polling: that works on every file system, and costs a writer nothing."""

import time
from collections.abc import AsyncIterator, Callable, Iterator
from itertools import islice

from tapehead._native import Frame

# The first and the longest pause, in seconds. Each poll of a URL is a request, and may be paid for.
_LOCAL_PAUSES, _REMOTE_PAUSES = (0.001, 0.05), (0.1, 5.0)
_STEP_FRAMES_MAX, _STEP_SIZE_MAX = 4096, 1024 * 1024

Poll = Callable[[], Iterator[Frame] | None]
"""The frames since the last call, or None if the tape has not grown. Raises EOFError once it is closed."""


class _Patience:
    def __init__(self, idle_timeout: float | None, remote: bool) -> None:
        self._first, self._longest = _REMOTE_PAUSES if remote else _LOCAL_PAUSES
        self._idle_timeout = idle_timeout
        self.reset()

    def reset(self) -> None:
        self._since, self._pause = time.monotonic(), self._first

    def next_pause(self) -> float | None:
        """Seconds to wait before the next poll, or None to give up."""
        pause, self._pause = self._pause, min(self._pause * 2, self._longest)
        if self._idle_timeout is None:
            return pause
        left = self._since + self._idle_timeout - time.monotonic()
        return min(pause, left) if left > 0 else None


def _steps(poll: Poll, idle_timeout: float | None, remote: bool) -> Iterator[Iterator[Frame] | float]:
    """Frames to hand out, or seconds to wait."""
    patience = _Patience(idle_timeout, remote)
    while True:
        try:
            frames = poll()
        except EOFError:
            return
        if frames is not None:
            yield frames
            patience.reset()
        elif (pause := patience.next_pause()) is None:
            return
        else:
            yield pause


def follow(poll: Poll, idle_timeout: float | None, remote: bool) -> Iterator[Frame]:
    for step in _steps(poll, idle_timeout, remote):
        if isinstance(step, float):
            time.sleep(step)
        else:
            yield from step


async def afollow(poll: Poll, idle_timeout: float | None, remote: bool) -> AsyncIterator[Frame]:
    import asyncio

    steps = _steps(poll, idle_timeout, remote)
    while (step := await asyncio.to_thread(next, steps, None)) is not None:
        if isinstance(step, float):
            await asyncio.sleep(step)
            continue
        while True:
            frames, error = await asyncio.to_thread(_take, step)
            for frame in frames:
                yield frame
            if error is not None:
                raise error
            if not frames:
                break


def _take(frames: Iterator[Frame]) -> tuple[list[Frame], Exception | None]:
    """Some frames, and the error that came after them: damage is raised only once they are out."""
    taken, size = [], 0
    try:
        for frame in islice(frames, _STEP_FRAMES_MAX):
            taken.append(frame)
            if (size := size + len(frame.data)) >= _STEP_SIZE_MAX:
                break
    except Exception as error:
        return taken, error
    return taken, None
