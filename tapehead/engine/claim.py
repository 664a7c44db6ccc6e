"""Gets a tape's file for one writer: locked, and made if need be."""

import contextlib
import errno
import os
import time
from collections.abc import Iterable, Iterator
from typing import Any

from tapehead.engine import disk
from tapehead.engine.urls import is_url
from tapehead.errors import TapeError, TapeLockedError
from tapehead.format import ID_SIZE, encode_label

# Always wait a little, since a reader holds the lock for an instant when it asks whether the tape has a writer.
_LOCK_WAIT_MIN = 0.05
_LOCK_PAUSE_MAX = 0.01
# Each further attempt means that another process has removed, replaced or made the file meanwhile.
_ATTEMPTS_MAX = 100


def local_name(path: disk.StrPath) -> str:
    name = os.fsdecode(path)
    if is_url(name):
        raise TapeError("a tape at a URL can only be read", name, hint="Write to a local file, and upload that.")
    return name


def existing_or_new(path: str, lock_timeout: float, meta: dict[str, Any] | None) -> tuple[disk.File, bool]:
    """The file, and whether it is new. An empty file, as `touch` and `mkstemp` leave, becomes a tape."""
    for _ in range(_ATTEMPTS_MAX):
        try:
            file = existing(path, lock_timeout)
        except FileNotFoundError:
            with contextlib.suppress(FileExistsError):
                return new(path, meta), True
            continue
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(file.close)
            if file.size() == 0:
                return new(path, meta, empty=file), True
            cleanup.pop_all()
        return file, False
    raise _unsettled(path)


def existing(path: str, lock_timeout: float) -> disk.File:
    deadline = time.monotonic() + max(lock_timeout, _LOCK_WAIT_MIN)
    for _ in range(_ATTEMPTS_MAX):
        file = disk.open_to_append(path)
        try:
            _lock(file, deadline)
            if file.is_named():
                return file
        except BaseException:
            file.close()
            raise
        file.close()  # it was removed or replaced during the wait
    raise _unsettled(path)


def new(path: str, meta: dict[str, Any] | None, empty: disk.File | None = None) -> disk.File:
    """Make a tape. It appears under its name whole, locked and on the disk, or not at all.

    `empty` is an empty file of that name, which the caller has locked. It is replaced and not written into, since a
    crash could leave half a label there.
    """
    label = encode_label(disk.random_bytes(ID_SIZE), disk.now(), {} if meta is None else meta)
    return appearing(path, [label], empty)


def appearing(path: str, blocks: Iterable[bytes | memoryview], old: disk.File | None) -> disk.File:
    """A locked file with these bytes. It takes the place of `old`, which the caller has locked, or else a free name."""
    with temporary_beside(path) as (temporary, target):
        file = disk.create(temporary)
        try:
            file.name_as(path)
            _lock(file, 0)
            for block in blocks:
                write_all(file, block)
            if old:
                file.take_access_of(old)
            file.sync()
            (disk.replace if old else disk.publish)(temporary, target)
            disk.sync_name(target)
        except BaseException:
            file.close()
            raise
    return file


def write_all(file: disk.File, data: bytes | memoryview) -> None:
    while data:
        data = data[file.write(data) :]


@contextlib.contextmanager
def temporary_beside(path: str) -> Iterator[tuple[str, str]]:
    """A temporary name in the folder of `path`, and `path` with its links resolved.

    If the block fails, the temporary file is removed, and an OSError about it is made to name `path` instead.
    """
    if not os.path.basename(path):
        raise disk.os_error(errno.EISDIR if path else errno.ENOENT, path)
    try:
        target = disk.resolve(path)
    except OSError as error:
        error.filename = path if error.errno else None
        raise
    temporary = os.path.join(os.path.dirname(target), f".tapehead-{disk.random_bytes(8).hex()}.tmp")
    try:
        yield temporary, target
    except BaseException as error:
        with disk.ignoring_errors():
            disk.remove(temporary)
        if isinstance(error, OSError) and error.errno and error.filename in (None, temporary):
            raise OSError(error.errno, error.strerror, path) from None
        raise


def _unsettled(path: str) -> TapeError:
    return TapeError(
        "the file keeps being replaced while it is opened", path, hint="Stop what replaces it, and try again."
    )


def _lock(file: disk.File, deadline: float) -> None:
    pause = 0.0005
    try:
        while not file.try_lock():
            if time.monotonic() >= deadline:
                raise TapeLockedError(
                    "locked by another writer", file.path, hint="Wait for it to finish, or pass lock_timeout to queue."
                )
            time.sleep(pause)
            pause = min(pause * 2, _LOCK_PAUSE_MAX)
    except TimeoutError:
        raise  # it comes from a signal handler, not from the lock
    except OSError as error:
        raise TapeError(
            f"the file cannot be locked ({error.strerror}), so writing is unsafe",
            file.path,
            hint="Put the tape on a file system that has flock.",
        ) from error
