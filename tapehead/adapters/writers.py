"""The process's one cache of open writers."""

import atexit
import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence

from tapehead import Bookmark, Writer, WriterFailedError
from tapehead.engine import disk

WRITERS_MAX = 32
IDLE_SECONDS = 0.25
HELD_SECONDS = 0.5
# The pause in which another process can take the lock. One that waits for it tries every 10 ms.
_TURN_SECONDS = 0.025


def append_all(tape: Writer, frames: Sequence[tuple[str, bytes]]) -> range:
    """Append all of the (kind, payload) pairs or none, and return their numbers."""
    with tape.batch() as batch:
        for kind, data in frames:
            batch.append(data, kind=kind)
    return batch.seqs


class Slot:
    """One tape's writer, if it is open. Only the thread that has taken the slot may touch it."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.taken = True
        self.used = 0.0
        self.writer: Writer | None = None
        self._opened = 0.0
        self.bookmark: Bookmark | None = None
        """The tape as this writer left it. Whoever appends sets it."""

    def open(self, opener: Callable[[], Writer]) -> Writer:
        """The writer. Afterwards `bookmark` is None, or one that the tape holds."""
        # Nothing of this call is written yet, so it can go on from whatever the file now holds.
        if self.writer is not None and not self._is_as_left(self.writer):
            self.discard()
        if self.writer is not None and time.monotonic() - self._opened > HELD_SECONDS:
            self.close()
            time.sleep(_TURN_SECONDS)
        if self.writer is None:
            self.writer = opener()
            self._opened, self.bookmark = time.monotonic(), None
        return self.writer

    def _is_as_left(self, writer: Writer) -> bool:
        """Whether nobody else has changed the file.

        A tape that has only grown holds the bookmark too, so the size is checked as well.
        """
        try:
            return (
                self.bookmark is not None
                and writer.holds(self.bookmark)
                and disk.status_of(self.path).st_size == writer.size
            )
        except FileNotFoundError:
            return False

    def discard(self) -> None:
        """Close a writer that may have failed. The next use opens the tape again, which recovers it."""
        with contextlib.suppress(WriterFailedError):
            self.close()

    def close(self) -> None:
        writer, self.writer = self.writer, None
        if writer is not None:
            writer.close()


class Writers:
    """At most WRITERS_MAX slots. A thread closes the idle ones, and ends when none is left."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._slots: dict[str, Slot] = {}
        self._changed = threading.Condition()
        self._reaping = False

    @contextlib.contextmanager
    def slot(self, path: str) -> Iterator[Slot]:
        """The tape's slot, for this thread alone. A thread must not take a second one meanwhile."""
        slot = self._take(path)
        try:
            yield slot
        except WriterFailedError:
            slot.discard()
            raise
        finally:
            self._give_back(slot)

    def paths(self) -> list[str]:
        with self._changed:
            return list(self._slots)

    def close_idle(self, seconds: float = 0) -> None:
        while True:
            with self._changed:
                since = time.monotonic() - seconds
                slot = next((s for s in self._slots.values() if not s.taken and s.used <= since), None)
                if slot is None:
                    return
                slot.taken = True
            self._evict(slot)

    def _take(self, path: str) -> Slot:
        while True:
            with self._changed:
                if (slot := self._slots.get(path)) is None and len(self._slots) < WRITERS_MAX:
                    slot = self._slots[path] = Slot(path)
                    return slot
                if slot is None:
                    slot = min(self._slots.values(), key=lambda s: (s.taken, s.used))
                if slot.taken:
                    self._changed.wait()
                    continue
                slot.taken = True
            if slot.path == path:
                return slot
            self._evict(slot)

    def _give_back(self, slot: Slot) -> None:
        with self._changed:
            slot.taken, slot.used = False, time.monotonic()
            self._changed.notify_all()
            if slot.writer is None:
                del self._slots[slot.path]
            elif not self._reaping:
                with contextlib.suppress(RuntimeError):  # no thread starts at exit, which closes all anyway
                    threading.Thread(target=self._reap, name="tapehead-writers", daemon=True).start()
                    self._reaping = True

    def _evict(self, slot: Slot) -> None:
        try:
            slot.close()
        except WriterFailedError as error:
            # Log, not raise: the calls that wrote have returned, and this thread only needs the slot.
            if disk.exists(slot.path):
                logging.getLogger("tapehead").error("%s", error)
        finally:
            self._give_back(slot)

    def _reap(self) -> None:
        while True:
            time.sleep(IDLE_SECONDS / 4)
            self.close_idle(IDLE_SECONDS)
            with self._changed:
                if not self._slots:
                    self._reaping = False
                    return


writers = Writers()
atexit.register(writers.close_idle)
os.register_at_fork(after_in_child=writers._reset)
