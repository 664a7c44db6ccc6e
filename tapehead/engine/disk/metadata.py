"""What the system keeps about a file: its owner and mode, and the stamp that shows a change."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager

Status = os.stat_result
status_of = os.stat

_SECOND = 1_000_000_000
_TICK = 20_000_000  # nanoseconds; the clock that dates files moves at least this often


@contextmanager
def ignoring_errors() -> Iterator[None]:
    """Pass over a system call's failure, but not over the TimeoutError of a signal handler."""
    try:
        yield
    except OSError as error:
        if isinstance(error, TimeoutError):
            raise


def stamp(status: Status) -> str:
    """A value that changes when a file is written to or replaced. A copy can keep its mtime, but not its ctime."""
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def stamp_of(path: str) -> str | None:
    try:
        return stamp(os.stat(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def is_fresh(status: Status) -> bool:
    """Whether the file changed so lately that its next change could get the same time, and so the same stamp."""
    tick = _TICK if status.st_ctime_ns % _SECOND else 2 * _SECOND  # some file systems keep only seconds
    return abs(time.time_ns() - status.st_ctime_ns) < tick


def size_of(path: str) -> int:
    """0 for anything but a regular file."""
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return 0
    return found.st_size if stat.S_ISREG(found.st_mode) else 0


def can_write(path: str) -> bool:
    return os.access(path, os.W_OK)


def can_run(path: str) -> bool:
    return os.access(path, os.X_OK)


def give(file: int | str, owner: Status) -> None:
    """Give an open file, or a name, to the user and group of `owner`, where this user and this file system may."""
    with ignoring_errors():
        os.chown(file, owner.st_uid, owner.st_gid, follow_symlinks=isinstance(file, int))


def copy_access(old: Status, descriptor: int) -> None:
    """Give an open file the mode of the one that it replaces, and its group and owner where that is allowed."""
    with ignoring_errors():
        os.fchown(descriptor, -1, old.st_gid)  # a user who cannot give a file away may still set its group
    mode = old.st_mode & 0o777
    if os.fstat(descriptor).st_gid != old.st_gid:
        mode &= ~0o070  # these rights were another group's
    with ignoring_errors():  # FAT has no modes
        os.fchmod(descriptor, mode)
    with ignoring_errors():
        os.fchown(descriptor, old.st_uid, -1)
