"""What an adapter has folded out of a tape, kept so that the next call reads only the new frames."""

import contextlib
import os
import threading
from collections.abc import Iterator, Sequence
from typing import ClassVar, TypeVar, cast

from tapehead import Bookmark, Frame, Reader, Writer

WEIGHT_MAX = 256 * 1024 * 1024
_ENTRY_WEIGHT = 16 * 1024  # which also bounds their number


class View:
    """A fold over the frames of some kinds. It holds no file open."""

    kinds: ClassVar[tuple[str, ...]]

    def __init__(self) -> None:
        self.bookmark: Bookmark | None = None
        """The tape as it was when the last frame was folded in."""
        self.weight = 0
        """Roughly the bytes of memory that it takes."""

    def apply(self, frame: Frame) -> None:
        raise NotImplementedError

    def catch_up(self, tape: Reader) -> None:
        if (start := self.bookmark.frames if self.bookmark else 0) < len(tape):
            for frame in tape.replay(start, kinds=self.kinds):
                self.apply(frame)
            self.bookmark = tape.bookmark()

    def commit(self, tape: Writer, frames: Sequence[tuple[str, bytes]]) -> None:
        """Append all of the frames or none, and fold them in without reading them back."""
        for seq, (kind, data) in zip(append_all(tape, frames), frames, strict=True):
            if kind in self.kinds:
                self.apply(Frame(seq, 0.0, kind, data))
        self.bookmark = tape.bookmark()


def append_all(tape: Writer, frames: Sequence[tuple[str, bytes]]) -> range:
    with tape.batch() as batch:
        for kind, data in frames:
            batch.append(data, kind=kind)
    return batch.seqs


V = TypeVar("V", bound=View)


class Entry:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.view: View | None = None
        self.weight = 0

    def current(self, kind: type[V], tape: Reader) -> V:
        if self.view is None or self.view.bookmark is None or not tape.holds(self.view.bookmark):
            self.view = kind()
        self.view.catch_up(tape)
        return cast(V, self.view)


class Views:
    """The most recently used views of the process, up to WEIGHT_MAX, and always the very last."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._entries: dict[tuple[str, type[View]], Entry] = {}
        self._weight = 0
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def entry(self, path: str, kind: type[View]) -> Iterator[Entry]:
        """The tape's entry, for this thread alone."""
        with self._lock:
            entry = self._entries.pop((path, kind), Entry())
            self._entries[path, kind] = entry  # now the newest
        with entry.lock:
            try:
                yield entry
            except BaseException:
                entry.view = None  # it may hold half of what never reached the tape
                raise
            finally:
                self._weigh(path, kind, entry)

    def _weigh(self, path: str, kind: type[View], entry: Entry) -> None:
        with self._lock:
            if self._entries.get((path, kind)) is entry:
                weight = _ENTRY_WEIGHT + (entry.view.weight if entry.view else 0)
                self._weight += weight - entry.weight
                entry.weight = weight
            while self._weight > WEIGHT_MAX and len(self._entries) > 1:
                self._weight -= self._entries.pop(next(iter(self._entries))).weight


views = Views()
os.register_at_fork(after_in_child=views._reset)
