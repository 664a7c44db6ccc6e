"""Files and folders by name: finding, making, renaming, removing and locking them."""

import contextlib
import errno
import fcntl
import glob
import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import BinaryIO, Literal

StrPath = str | os.PathLike[str]
OnError = Callable[[OSError], object] | None

# How a file system says that it lacks a call. Android refuses links with EACCES, and FAT with EPERM.
UNSUPPORTED = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, errno.EINVAL, errno.ENOTTY)
_NO_LINKS = (*UNSUPPORTED, errno.EPERM, errno.EACCES, errno.EMLINK, errno.EXDEV)
_LINKS_FOLLOWED_MAX = 40
_PUBLISH_WAIT = 60.0

is_file, is_folder, real_path, list_folder = os.path.isfile, os.path.isdir, os.path.realpath, os.scandir
is_link, make_link = os.path.islink, os.symlink


def os_error(code: int, path: str) -> OSError:
    """The error that the system would raise, such as FileExistsError for EEXIST."""
    return OSError(code, os.strerror(code), path)


def open_file(path: StrPath, mode: Literal["rb", "wb", "xb", "ab"] = "rb", buffering: int = -1) -> BinaryIO:
    """Open a file that is no tape, or a pipe. A file that this makes is private."""
    return open(path, mode, buffering, opener=partial(os.open, mode=0o600))


def read_file(path: StrPath, size: int = -1) -> bytes:
    with open_file(path) as file:
        return file.read(size)


def publish(temporary: str, path: str) -> None:
    """Rename, but raise FileExistsError rather than overwrite."""
    try:
        os.link(temporary, path)
    except OSError as error:
        if error.errno not in _NO_LINKS:
            raise
        with locked_folder(os.path.dirname(path) or ".", wait=_PUBLISH_WAIT):
            refuse_existing(path)
            os.rename(temporary, path)
    else:
        remove(temporary)


def refuse_existing(path: str) -> None:
    if exists(path):
        raise os_error(errno.EEXIST, path)


@contextlib.contextmanager
def locked_folder(folder: str, *, wait: float, shared: bool = False, unless: str = "") -> Iterator[None]:
    """Hold a folder's lock, or raise TimeoutError after `wait` seconds. If the file `unless` exists, go on unlocked."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        deadline = time.monotonic() + wait
        while not os.path.exists(unless):
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
                break
            if time.monotonic() > deadline:
                raise TimeoutError(f"{folder}: another process is using this folder. Try again.")
            time.sleep(0.005)
        yield
    finally:
        os.close(descriptor)


def replace(temporary: str, path: str) -> None:
    os.replace(temporary, path)


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def exists(path: str) -> bool:
    """Whether the name is taken, even by a link that leads nowhere."""
    return os.path.lexists(path)


def absolute(path: str) -> str:
    # abspath would fold "link/.." into the wrong folder.
    return path if path.startswith("/") else os.path.join(os.getcwd(), path)


def resolve(path: str) -> str:
    """Where a file of this name is or would be made. Unlike realpath, it does not fold "missing/.." away."""
    for _ in range(_LINKS_FOLLOWED_MAX):
        folder, name = os.path.split(path)
        folder = os.path.realpath(folder, strict=True)
        if not os.path.islink(path := os.path.join(folder, name)):
            return path
        path = os.path.join(folder, os.readlink(path))
    raise os_error(errno.ELOOP, path)


def sync_file(file: BinaryIO) -> None:
    os.fsync(file.fileno())


def sync_name(path: str) -> None:
    """Put the folder's entry for `path`, or its absence, on the disk."""
    folder = os.open(os.path.dirname(path) or ".", os.O_RDONLY)
    try:
        os.fsync(folder)
    except OSError as error:
        if error.errno not in UNSUPPORTED:  # some file systems cannot sync a folder
            raise
    finally:
        os.close(folder)


def make_folder(path: str, *, private: bool = True) -> None:
    """Make a folder and its parents, durably."""
    if os.path.isdir(path):
        return
    if (parent := os.path.dirname(path)) and not exists(parent):
        make_folder(parent, private=private)
    try:
        os.mkdir(path, 0o700 if private else 0o777)
    except FileExistsError:
        if not os.path.isdir(path):
            raise os_error(errno.ENOTDIR, path) from None
    sync_name(path)


def list_files(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return [entry.name for entry in entries if entry.is_file()]
    except FileNotFoundError:
        return []


def files_under(folder: str, on_error: OnError = None) -> Iterator[str]:
    """Every file under a folder. One that cannot be listed raises, or goes to `on_error`."""

    def fail(error: OSError) -> None:
        raise error

    for parent, _, names in os.walk(folder, onerror=on_error or fail):
        for name in names:
            yield os.path.join(parent, name)


def matching(pattern: str) -> list[str]:
    return sorted(glob.glob(pattern, recursive=True))


def temporary_folder(prefix: str, parent: str | None = None) -> contextlib.AbstractContextManager[str]:
    import tempfile

    return tempfile.TemporaryDirectory(prefix=prefix, dir=parent)


def random_bytes(size: int) -> bytes:
    return os.urandom(size)


def now() -> float:
    return time.time()
