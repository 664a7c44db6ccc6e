"""Turn the files, folders, patterns and URLs that a user names into a list of tapes."""

import glob
import os
import re
from collections.abc import Iterable, Iterator

from tapehead.extras import require

StrPath = str | os.PathLike[str]

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+(://|::)")


def is_url(path: StrPath) -> bool:
    return isinstance(path, str) and _URL.match(path) is not None


def find_tapes(paths: StrPath | Iterable[StrPath]) -> list[str]:
    """Each path in turn, a folder replaced by every `*.tape` under it, sorted, and no path twice.

    A path that names nothing is returned as it is, so that opening it gives the error.
    """
    found: list[str] = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = os.fspath(given)
        found += _remote(path) if is_url(path) else _local(path)
    return list(dict.fromkeys(found))


def files_under(folder: str) -> Iterator[str]:
    """Every file under a folder. One that cannot be listed raises, so that nothing is missed in silence."""

    def fail(error: OSError) -> None:
        raise error

    for parent, _, names in os.walk(folder, onerror=fail):
        for name in names:
            yield os.path.join(parent, name)


def _local(path: str) -> list[str]:
    if os.path.isdir(path):
        return sorted(name for name in files_under(path) if name.endswith(".tape"))
    if not os.path.lexists(path) and (matches := sorted(glob.glob(path, recursive=True))):
        return [name for match in matches for name in _local(match)]
    return [path]


def _remote(url: str) -> list[str]:
    if url.endswith(".tape") and "*" not in url:
        return [url]
    fsspec = require("fsspec", "remote")
    try:
        system, path = fsspec.core.url_to_fs(url)
    except (ImportError, ValueError):
        return [url]  # opening it says which package or protocol is missing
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
