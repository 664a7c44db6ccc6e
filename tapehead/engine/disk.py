"""Every system call that the engine makes on files. Tests swap these functions for a simulated disk."""

import contextlib
import errno
import fcntl
import io
import os
import stat
import sys
import time
from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any, Protocol

from tapehead._scan import ffi, lib
from tapehead.errors import NotATapeError

StrPath = str | os.PathLike[str]

# The page cache drops only whole folios, and none is larger than this.
_FOLIO_SIZE_MAX = 2 * 1024 * 1024


class Readable(Protocol):
    """What parsing needs of a file. Threads may share it."""

    path: str

    def read(self, offset: int, size: int) -> bytes:
        """`size` bytes, or fewer where the file ends."""


class Source(Readable, Protocol):
    """What a Reader needs of a file."""

    def size(self) -> int: ...

    def is_named(self) -> bool:
        """Whether the path still names this file."""

    def is_locked(self) -> bool:
        """Whether a writer has the file at this instant."""

    def close(self) -> None: ...


class File:
    """An open regular file, which can only be read and added to."""

    # These run no bytecode, so a signal handler cannot come between one and the append path's record of it.
    write: Callable[[bytes], int | None]
    sync: Callable[[], object]
    start_writeback: Callable[[], object]

    def __init__(self, path: str, flags: int) -> None:
        # Without O_NONBLOCK, opening a named pipe would wait for its other end.
        def opener(name: str, _: int) -> int:
            return os.open(name, flags | os.O_NONBLOCK, 0o600)

        self._raw = raw = io.FileIO(path, "r+" if flags & os.O_RDWR else "r", opener=opener)
        status = os.fstat(raw.fileno())
        if not stat.S_ISREG(status.st_mode):
            raw.close()
            raise NotATapeError("not a regular file. A tape is read by offset, so copy it to one first.", path)
        self._identity = status.st_dev, status.st_ino
        self.name_as(path)
        self.write = raw.write
        self.start_writeback = partial(lib.th_system_start_writeback, raw.fileno())
        if sys.platform == "darwin":
            self.sync = partial(methodcaller("fcntl", raw, fcntl.F_FULLFSYNC), fcntl)
        else:
            self.sync = partial(methodcaller("fdatasync", raw), os)

    def name_as(self, path: str) -> None:
        self.path = path
        self._absolute = absolute(path)

    def read(self, offset: int, size: int) -> bytes:
        try:
            data = os.pread(self._raw.fileno(), size, offset)
            while len(data) < size and (more := os.pread(self._raw.fileno(), size - len(data), offset + len(data))):
                data += more
        except OSError as error:
            error.filename = self.path
            raise
        return data

    def native_read(self) -> tuple[Any, int]:
        """A C function like pread, and its first argument, for a thread that runs without the GIL."""
        return ffi.addressof(lib, "th_system_read"), self._raw.fileno()

    def size(self) -> int:
        return os.fstat(self._raw.fileno()).st_size

    def is_named(self) -> bool:
        try:
            status = os.stat(self._absolute)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return (status.st_dev, status.st_ino) == self._identity

    def drop_cache(self, offset: int) -> None:
        """Have the next reads from `offset` on come from the disk, where the system allows."""
        if sys.platform != "darwin":
            with contextlib.suppress(OSError):
                os.posix_fadvise(self._raw.fileno(), offset - offset % _FOLIO_SIZE_MAX, 0, os.POSIX_FADV_DONTNEED)

    def try_lock(self) -> bool:
        return self._try_flock(fcntl.LOCK_EX)

    def unlock(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            fcntl.flock(self._raw.fileno(), fcntl.LOCK_UN)

    def is_locked(self) -> bool:
        try:
            return not self._try_flock(fcntl.LOCK_SH)
        except OSError:
            return False  # where locking fails, no writer can have opened it
        finally:
            self.unlock()

    def close(self) -> None:
        self._raw.close()

    def __del__(self) -> None:
        if hasattr(self, "_raw"):
            self._raw.close()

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


def create(path: str) -> File:
    return File(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_EXCL)


def publish(temporary: str, path: str) -> None:
    """Rename, but raise FileExistsError rather than overwrite."""
    try:
        os.link(temporary, path)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS):
            raise
        _publish_without_links(temporary, path)
    else:
        remove(temporary)


def _publish_without_links(temporary: str, path: str) -> None:
    folder = os.open(os.path.dirname(path) or ".", os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        if exists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path)
        os.rename(temporary, path)
    finally:
        os.close(folder)


def replace(temporary: str, path: str) -> None:
    os.replace(temporary, path)


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def exists(path: str) -> bool:
    return os.path.lexists(path)


def absolute(path: str) -> str:
    # abspath would fold "link/.." into the wrong folder.
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def resolve(path: str) -> str:
    return os.path.realpath(path)


def sync_name(path: str) -> None:
    """Put the folder's entry for `path`, or its absence, on the disk."""
    folder = os.open(os.path.dirname(path) or ".", os.O_RDONLY)
    try:
        os.fsync(folder)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some file systems cannot sync a folder
            raise
    finally:
        os.close(folder)


def make_folder(path: str) -> None:
    """Make a folder and its parents, durably."""
    if os.path.isdir(path):
        return
    if not exists(parent := os.path.dirname(path)):
        make_folder(parent)
    try:
        os.mkdir(path, 0o700)
    except FileExistsError:
        if not os.path.isdir(path):
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), path) from None
    sync_name(path)


def list_files(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return [entry.name for entry in entries if entry.is_file()]
    except FileNotFoundError:
        return []


def random_bytes(size: int) -> bytes:
    return os.urandom(size)


def now() -> float:
    return time.time()
