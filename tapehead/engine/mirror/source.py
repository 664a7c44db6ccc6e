"""Reads a tape where it lies in a mirror, as if it were one file."""

import errno
import threading

from tapehead.engine import disk
from tapehead.engine.mirror.copy import Copy, OvertakenError
from tapehead.engine.mirror.layout import Placed
from tapehead.engine.mirror.objects import open_objects
from tapehead.errors import TapeRewoundError

_CACHED_SIZE_MAX = 32 * 1024 * 1024


class MirroredFile:
    """A `Source`. Damaged bytes are given as found, for the parser to judge. Threads may share it, and take turns."""

    def __init__(self, path: str, copy: Copy) -> None:
        self.path, self._copy, self._id = path, copy, copy.head.id
        self._lock = threading.RLock()
        self._cache: dict[Placed, bytes] = {}
        self._closed = False

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            if self._closed:
                raise disk.closed_error(self.path)
            for _ in self._copy.attempts():
                self._check_same_tape()
                wanted = [
                    each for each in self._copy.head.placed() if offset < each.end and each.offset < offset + size
                ]
                try:
                    parts = [self._get(at)[max(offset - at.offset, 0) : offset + size - at.offset] for at in wanted]
                    break
                except OvertakenError:
                    continue
            return b"".join(parts)

    def size(self) -> int:
        """The size that the head last gave. `is_named` reads the head again."""
        self._check_same_tape()
        return self._copy.head.size

    def stamp(self) -> object:
        return self._copy.head.number

    def is_named(self) -> bool:
        with self._lock:
            return self._copy.load().id == self._id

    def is_locked(self) -> bool:
        return False

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._cache.clear()

    def _check_same_tape(self) -> None:
        if self._copy.head.id != self._id:
            raise TapeRewoundError(
                "the tape was removed or replaced while it was being read", self.path, hint="Open it again."
            )

    def _get(self, placed: Placed) -> memoryview:
        cache = self._cache
        cache[placed] = data = cache.pop(placed, None) or self._copy.fetch(placed, as_found=True)
        while sum(map(len, cache.values())) > _CACHED_SIZE_MAX:
            del cache[next(iter(cache))]
        return memoryview(data)


def open_mirrored(path: str) -> MirroredFile | None:
    """The tape whose objects are in the folder `path`, or None if that is some other folder."""
    root, slash, name = path.rstrip("/").rpartition("/")
    if root.endswith(":/"):  # a bucket
        return None
    copy = Copy(open_objects(root or slash or "."), name)
    if not copy.load(listed=True).number:
        return None
    if not copy.head.id:
        raise disk.os_error(errno.ENOENT, path)
    return MirroredFile(path, copy)
