"""The paths that users name: files, folders, patterns and URLs to read, and files to write."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tapehead.engine import disk
from tapehead.engine.claim import temporary_beside
from tapehead.engine.disk import OnError, StrPath
from tapehead.engine.labels import open_source
from tapehead.engine.urls import is_url
from tapehead.errors import TapeError
from tapehead.format import MAGIC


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


def with_names(given: StrPath, found: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each tape found under `given`, and its name in a copy: its place within that folder, or else its file's name."""
    is_folder = disk.is_folder(given)
    return ((path, os.path.relpath(path, given) if is_folder else os.path.basename(path)) for path in found)


def find_copy(source: str, name: str) -> str | None:
    """`source` if it is a tape. If it is a folder or a mirror, its tape of that name, or None if it has none."""
    with suppress(IsADirectoryError):
        open_source(source).close()
        return source
    with suppress(IsADirectoryError, FileNotFoundError):
        open_source(inside := os.path.join(source, name)).close()
        return inside
    return None


def _local(path: str, on_error: OnError) -> list[str]:
    if disk.is_folder(path):
        return _tapes_among(list(disk.files_under(path, on_error)))
    if not disk.exists(path) and (matches := disk.matching(path)):
        return [name for match in matches for name in _local(match, on_error)]
    return [path]


def _tapes_among(files: list[str]) -> list[str]:
    """The `*.tape` files, and the folders that hold a tape of a mirror."""
    found = [name for name in files if name.endswith(".tape")]
    if any(name.endswith(".part") for name in files):
        from tapehead.engine.mirror import by_tape, is_live

        found += [folder for folder, names in by_tape(files).items() if is_live(names)]
    return sorted(found)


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
            names = _tapes_among(system.find(path))
        else:
            return [url]
    # In a chain such as zip://runs::s3://bucket/all.zip, the names belong in the first link that has a path.
    protocol, slashes, rest = url.partition("://")
    rest, colons, container = rest.partition("::")
    return sorted(each + colons + container for each in _urls_of(names, protocol + slashes + rest, path, system))


def _urls_of(names: list[str], url: str, path: str, system: Any) -> list[str]:
    # A file system drops the protocol and the host from the names that it lists, so take them from the URL.
    stem, start = path.split("*")[0].strip("/"), url.split("*")[0]
    if stem not in start:
        return [system.unstrip_protocol(name) for name in names]
    head = start.rpartition(stem)[0] if stem else start.removesuffix("/") + "/"
    return [head + name.lstrip("/") for name in names]


@contextmanager
def replacing(target: str, *, owner: disk.Status | None = None) -> Iterator[str]:
    """A temporary name to write to. It replaces `target` only if the block succeeds.

    A file that is replaced keeps its owner and mode. A new one is private, and belongs to `owner`'s user and
    group if that is given.
    """
    if disk.is_file(target):
        if disk.read_file(target, len(MAGIC)) == MAGIC:
            raise TapeError("is a tape, and this would replace it", target, hint="Choose another name.")
    elif disk.stamp_of(target):  # a pipe or a device
        yield target
        return
    with temporary_beside(target) as (name, real), disk.open_file(name, "xb") as file:
        yield name
        if disk.exists(real):
            disk.copy_access(disk.status_of(real), file.fileno())
        elif owner is not None:
            disk.give(file.fileno(), owner)
        disk.sync_file(file)
        disk.replace(name, real)
