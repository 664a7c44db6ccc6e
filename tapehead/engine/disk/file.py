"""An open tape file."""

import contextlib
import fcntl
import io
import os
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from functools import partial
from operator import methodcaller
from typing import Any, Protocol, TypeVar

from tapehead._scan import ffi, lib
from tapehead.engine.disk.metadata import copy_access, ignoring_errors
from tapehead.engine.disk.names import UNSUPPORTED, absolute
from tapehead.errors import NotATapeError

T = TypeVar("T")

# The page cache drops only whole folios. Each starts at a multiple of its size, which divides the last of these.
_FOLIO_SIZES = 4 * 1024, 64 * 1024, 512 * 1024, 2 * 1024 * 1024

# Keeps files from closing while `is_locked` runs. Otherwise a writer's new file could get the same descriptor, and
# `is_locked` would then release that writer's lock.
_closing = threading.RLock()
os.register_at_fork(after_in_child=lambda: globals().update(_closing=threading.RLock()))


def closed_error(path: str) -> ValueError:
    return ValueError(f"{path}: the tape is closed. Open it again.")


class Readable(Protocol):
    """What parsing needs of a file. Threads may share it."""

    path: str

    def read(self, offset: int, size: int) -> bytes:
        """`size` bytes, or fewer where the file ends."""


class Source(Readable, Protocol):
    """What a Reader needs of a file."""

    def size(self) -> int: ...

    def stamp(self) -> object:
        """A value that changes when the file does, and costs no read."""

    def is_named(self) -> bool:
        """Whether the path still names this file."""

    def is_locked(self) -> bool:
        """Whether a writer has the file at this instant."""

    def close(self) -> None: ...


class File:
    """An open regular file. It is only read and appended to, except by healing."""

    # These two run no Python bytecode, so no signal handler can run before the append path has noted their result.
    write: Callable[[bytes | memoryview], int | None]
    start_writeback: Callable[[], object]
    _is_closing = False

    def __init__(self, path: str, flags: int) -> None:
        # Without O_NONBLOCK, opening a named pipe would wait for its other end.
        def opener(name: str, _: int) -> int:
            return os.open(name, flags | os.O_NONBLOCK, 0o600)

        self._raw = raw = io.FileIO(path, "r+" if flags & os.O_RDWR else "r", opener=opener)
        status = os.fstat(raw.fileno())
        if not stat.S_ISREG(status.st_mode):
            raw.close()
            raise NotATapeError("not a regular file. A tape is read by offset, so copy it to one first.", path)
        self.identity = status.st_dev, status.st_ino
        self.name_as(path)
        if flags & os.O_RDWR and hasattr(os, "O_NOATIME"):
            # A writer reads back its headers, and each read after a write would update the inode once more.
            with ignoring_errors():  # only the owner may
                fcntl.fcntl(raw, fcntl.F_SETFL, flags | os.O_NOATIME)
        self.write = raw.write
        self.start_writeback = partial(lib.th_system_start_writeback, raw.fileno())
        self._borrowers: list[Callable[[], None]] = []

    def sync(self) -> None:
        """The first sync finds the strongest call that the volume takes, which then stands in for this method."""
        if sys.platform == "darwin":
            sync = partial(methodcaller("fcntl", self._raw, fcntl.F_FULLFSYNC), fcntl)
        else:
            sync = partial(methodcaller("fdatasync", self._raw), os)
        try:
            sync()
        except OSError as error:
            if error.errno not in UNSUPPORTED:
                raise
            sync = partial(methodcaller("fsync", self._raw), os)
            sync()
        vars(self)["sync"] = sync

    def name_as(self, path: str) -> None:
        self.path = path
        self._absolute = absolute(path)

    def read(self, offset: int, size: int) -> bytes:
        data = self._ask(os.pread, size, offset)
        while len(data) < size and (more := self._ask(os.pread, size - len(data), offset + len(data))):
            data += more
        return data

    def read_into(self, offset: int, buffer: memoryview) -> int:
        """Fill the buffer, unless the file ends first, and return how many bytes that was."""
        size = 0
        while size < len(buffer) and (more := self._ask(os.preadv, [buffer[size:]], offset + size)):
            size += more
        return size

    def overwrite(self, offset: int, data: bytes) -> None:
        """Write at an offset. The file must come from `open_to_heal`."""
        rest = memoryview(data)
        while rest:
            rest = rest[self._ask(os.pwrite, rest, offset + len(data) - len(rest)) :]

    def is_same(self, other: "File") -> bool:
        return self.identity == other.identity

    @contextlib.contextmanager
    def lend(self, take_back: Callable[[], None]) -> Iterator[tuple[Any, int]]:
        """A C function like pread and its first argument, for a thread that runs without the GIL.

        `take_back` must end their use. It is called before the file closes, and when the block ends.
        """
        self._borrowers.append(take_back)
        try:
            yield ffi.addressof(lib, "th_system_read"), self._ask(int)
        finally:
            take_back()
            self._borrowers.remove(take_back)

    def size(self) -> int:
        return self._ask(os.lseek, 0, os.SEEK_END)

    def stamp(self) -> object:
        status = self._ask(os.fstat)
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def is_named(self) -> bool:
        try:
            status = os.stat(self._absolute)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return (status.st_dev, status.st_ino) == self.identity

    def take_access_of(self, other: "File") -> None:
        copy_access(other._ask(os.fstat), self._raw.fileno())

    def drop_cache(self, offset: int) -> None:
        """Have the next reads from `offset` on come from the disk, where the system allows.

        The cache drops a group of pages, a folio, only as a whole. So this starts further back each time, until the
        page at `offset` has gone. Dropping more than that would only cause needless reads.
        """
        if sys.platform != "darwin":
            for size in _FOLIO_SIZES:
                with ignoring_errors():
                    os.posix_fadvise(self._raw.fileno(), offset - offset % size, 0, os.POSIX_FADV_DONTNEED)
                if not lib.th_system_may_be_cached(self._raw.fileno(), offset):
                    return

    def try_lock(self) -> bool:
        return self._try_flock(fcntl.LOCK_EX)

    def unlock(self) -> None:
        with ignoring_errors(), contextlib.suppress(ValueError):
            fcntl.flock(self._raw.fileno(), fcntl.LOCK_UN)

    def is_locked(self) -> bool:
        with _closing, ignoring_errors():
            try:
                return not self._try_flock(fcntl.LOCK_SH)
            finally:
                self.unlock()
        return False  # where locking fails, no writer can have opened it

    def close(self) -> None:
        self._is_closing = True
        for take_back in self._borrowers[:]:
            take_back()
        # At exit no other thread runs, and a daemon thread may have been stopped with the lock in hand.
        with contextlib.nullcontext() if sys.is_finalizing() else _closing:
            self._raw.close()

    def __del__(self) -> None:
        if hasattr(self, "_raw"):
            self._raw.close()

    def _ask(self, call: Callable[..., T], *arguments: object) -> T:
        try:
            return call(self._raw.fileno(), *arguments)
        except OSError as error:
            if error.errno:
                error.filename = self.path
            raise
        finally:
            # Another thread may have closed the file during the call, and the number may be another file's by now.
            if self._is_closing:
                raise closed_error(self.path) from None

    def _try_flock(self, operation: int) -> bool:
        try:
            fcntl.flock(self._raw.fileno(), operation | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


def open_to_read(path: str) -> File:
    return File(path, os.O_RDONLY)


def open_to_append(path: str) -> File:
    return File(path, os.O_RDWR | os.O_APPEND)


def open_to_heal(path: str) -> File:
    """The one way to get a file that `overwrite` works on. With O_APPEND, Linux appends whatever the offset."""
    return File(path, os.O_RDWR)


def create(path: str) -> File:
    return File(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_EXCL)
