"""The paths that users name: files, folders, patterns and URLs to read, and files to write."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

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
def replacing(target: str) -> Iterator[str]:
    """A name to write to, so that a write that fails leaves the old file alone."""
    if os.path.exists(target) and not os.path.isfile(target):
        yield target
        return
    if _is_tape(target):
        raise TapeError("is a tape, and this would replace it. Choose another name.", target)
    import tempfile  # slow to load, and most commands write no such file

    real, name = os.path.realpath(target), None
    try:
        handle, name = tempfile.mkstemp(dir=os.path.dirname(real), prefix=".tapehead-")
        try:
            yield name
            os.fsync(handle)
            os.replace(name, real)
        except BaseException:
            os.unlink(name)
            raise
        finally:
            os.close(handle)
    except OSError as error:
        if name is None or error.filename in (None, name):
            error.filename = target
        raise


def _is_tape(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(len(MAGIC)) == MAGIC
    except FileNotFoundError:
        return False
