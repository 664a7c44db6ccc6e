"""The paths that users name: files, folders, patterns and URLs to read, and files to write."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from tapehead.engine.claim import temporary_beside
from tapehead.engine.disk import StrPath as StrPath
from tapehead.engine.labels import is_url as is_url
from tapehead.errors import TapeError
from tapehead.format.label import MAGIC

OnError = Callable[[OSError], object] | None


def find_tapes(paths: StrPath | Iterable[StrPath], *, on_error: OnError = None) -> list[str]:
    """Each path in turn, a folder replaced by every `*.tape` under it, sorted, and no path twice.

    A path that names nothing is returned as it is, so that opening it gives the error. A folder that
    cannot be listed raises, or goes to `on_error`.
    """
    found: list[str] = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = os.fspath(given)
        found += _remote(path) if is_url(path) else _local(path, on_error)
    return list(dict.fromkeys(found))


def files_under(folder: str, on_error: OnError = None) -> Iterator[str]:
    """Every file under a folder. No folder is passed over in silence, as os.walk would."""

    def fail(error: OSError) -> None:
        raise error

    for parent, _, names in os.walk(folder, onerror=on_error or fail):
        for name in names:
            yield os.path.join(parent, name)


def _local(path: str, on_error: OnError) -> list[str]:
    if os.path.isdir(path):
        return sorted(name for name in files_under(path, on_error) if name.endswith(".tape"))
    if not os.path.lexists(path) and (matches := sorted(glob.glob(path, recursive=True))):
        return [name for match in matches for name in _local(match, on_error)]
    return [path]


def _remote(url: str) -> list[str]:
    if url.endswith(".tape") and "*" not in url:
        return [url]
    from tapehead.engine import remote

    system, path = remote.filesystem(url)
    with remote.requesting(url):
        system.invalidate_cache()
        if "*" in path:
            names = system.glob(path)
        elif system.isdir(path):
            names = [name for name in system.find(path) if name.endswith(".tape")]
        else:
            return [url]
    # A file system drops the protocol and the host from the names that it lists.
    stem = path.split("*")[0].rstrip("/")
    head, found, _ = url.rpartition(stem.lstrip("/"))
    if not found:
        return sorted(system.unstrip_protocol(name) for name in names)
    return sorted(head + name.lstrip("/") for name in names)


@contextmanager
def replacing(target: str, *, owner: os.stat_result | None = None) -> Iterator[str]:
    """A name to write to, so that a write that fails leaves the old file alone.

    A file that is replaced keeps its owner and mode. A new one is private, and belongs to `owner`'s user and
    group if that is given.
    """
    if os.path.exists(target) and not os.path.isfile(target):
        yield target
        return
    if _is_tape(target):
        raise TapeError("is a tape, and this would replace it. Choose another name.", target)
    with (
        temporary_beside(target) as (name, real),
        open(name, "xb", opener=partial(os.open, mode=0o600)) as file,
    ):
        yield name
        if os.path.exists(real):
            _copy_access(os.stat(real), file.fileno())
        elif owner is not None:
            _give(file.fileno(), owner.st_uid, owner.st_gid)
        os.fsync(file.fileno())
        os.replace(name, real)


def _give(descriptor: int, user: int, group: int) -> None:
    """Change a file's owner, where this user and this file system may."""
    with suppress(OSError):
        os.fchown(descriptor, user, group)


def _copy_access(old: os.stat_result, descriptor: int) -> None:
    _give(descriptor, -1, old.st_gid)  # by itself, since a user who cannot give a file away may still set its group
    mode = old.st_mode & 0o777
    if os.fstat(descriptor).st_gid != old.st_gid:
        mode &= ~0o070  # these rights were another group's
    with suppress(PermissionError):  # FAT has no modes
        os.fchmod(descriptor, mode)
    _give(descriptor, old.st_uid, -1)


def _is_tape(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(len(MAGIC)) == MAGIC
    except FileNotFoundError:
        return False
