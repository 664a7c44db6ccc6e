"""What an adapter has worked out from a tape, kept so that the next call reads only the new frames."""

import contextlib
import os
import threading
from collections.abc import Iterator, Sequence
from typing import ClassVar, TypeVar, cast

from tapehead import Bookmark, Frame, Reader, Writer
from tapehead.adapters.writers import append_all

WEIGHT_MAX = 256 * 1024 * 1024
# Every cached state counts as this much at least, so that WEIGHT_MAX also limits their number.
_WEIGHT_MIN = 16 * 1024


class State:
    """Built by applying a tape's frames of some kinds, in order. It holds no file open."""

    kinds: ClassVar[tuple[str, ...]]
    weight = 0
    """Roughly the bytes of memory that it takes."""

    def apply(self, frame: Frame) -> None:
        raise NotImplementedError

    def read(self, tape: Reader, start: int = 0) -> None:
        for frame in tape.replay(start, kinds=self.kinds):
            self.apply(frame)

    def commit(self, tape: Writer, frames: Sequence[tuple[str, bytes]]) -> None:
        """Append all of the frames or none, and apply them without reading them back."""
        for seq, (kind, data) in zip(append_all(tape, frames), frames, strict=True):
            if kind in self.kinds:
                self.apply(Frame(seq, 0.0, kind, data))


S = TypeVar("S", bound=State)


class CachedState:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.state: State | None = None
        self.bookmark: Bookmark | None = None
        """The tape as it was when the last frame was applied."""
        self.weight = 0

    def current(self, kind: type[S], tape: Reader, checked: Bookmark | None = None) -> S:
        """The state as of the tape's end. `checked` is a bookmark that the tape has just been seen to hold."""
        bookmark = self.bookmark
        if self.state is None or bookmark is None or not (bookmark is checked or tape.holds(bookmark)):
            self.state, self.bookmark = kind(), None
        if (start := self.bookmark.frames if self.bookmark else 0) < len(tape):
            self.state.read(tape, start)
            self.bookmark = tape.bookmark()
        return cast(S, self.state)


class StateCache:
    """The process's most recently used states, up to WEIGHT_MAX, and always the very last."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._cached: dict[tuple[str, type[State]], CachedState] = {}
        self._weight = 0
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def locked(self, path: str, kind: type[State]) -> Iterator[CachedState]:
        """The tape's cached state, for this thread alone."""
        with self._lock:
            cached = self._cached.pop((path, kind), None) or CachedState()
            self._cached[path, kind] = cached  # now the newest
        with cached.lock:
            try:
                yield cached
            except BaseException:
                cached.state = None  # it may hold part of a write that never reached the tape
                raise
            finally:
                self._weigh(path, kind, cached)

    def _weigh(self, path: str, kind: type[State], cached: CachedState) -> None:
        with self._lock:
            if self._cached.get((path, kind)) is cached:
                weight = _WEIGHT_MIN + (cached.state.weight if cached.state else 0)
                self._weight += weight - cached.weight
                cached.weight = weight
            while self._weight > WEIGHT_MAX and len(self._cached) > 1:
                self._weight -= self._cached.pop(next(iter(self._cached))).weight


states = StateCache()
os.register_at_fork(after_in_child=states._reset)
