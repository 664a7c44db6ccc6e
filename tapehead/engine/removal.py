"""`rm`: removes whole tapes from the disk, from search indexes and from a mirror."""

import contextlib
import errno
import os
from collections.abc import Container, Iterator
from functools import partial

from tapehead.engine import disk, search_index
from tapehead.engine.disk import StrPath
from tapehead.engine.labels import read_label
from tapehead.engine.mirror import Copy, Objects, open_objects
from tapehead.engine.reader import Reader
from tapehead.engine.results import TapeResult
from tapehead.engine.shipping import Local, OnFailure, Paths, compare, named_tapes, refuse_longer_name, result_of
from tapehead.engine.store import MEMORIES
from tapehead.engine.urls import is_url
from tapehead.errors import DamagedTapeError, TapeError


def remove_each(
    paths: Paths,
    older_than: float | None,
    mirror: StrPath | None,
    dry_run: bool,
    *,
    only: Container[str] | None = None,
    on_error: OnFailure = None,
) -> Iterator[TapeResult]:
    """Remove each tape. With `only`, such as the paths that a user has confirmed, all others are passed over."""
    if older_than is not None and not older_than >= 0:
        raise ValueError(f"older_than must be 0 or more seconds, not {older_than}")
    before = None if older_than is None else disk.now() - older_than
    objects = None if mirror is None else open_objects(mirror)
    for path, name in named_tapes(paths, on_error).items():
        if only is not None and path not in only:
            continue
        if result := result_of(path, partial(_remove, path, name, objects, before, dry_run), on_error):
            yield result


def _name_within(path: str, root: str | None) -> str:
    """The name of a tape that was given by its place in a mirror."""
    full, root = (path, root) if is_url(path) or root is None else (disk.real_path(path), disk.real_path(root))
    if root is None or not full.startswith(root + "/"):
        raise TapeError("is not a local tape", path, hint="To remove a tape that is in a mirror, name that mirror too.")
    return full.removeprefix(root + "/")


def _remove(path: str, name: str, objects: Objects | None, before: float | None, dry_run: bool) -> TapeResult:
    if not (is_local := not is_url(path) and not disk.is_folder(path)):
        name = _name_within(path, objects.root if objects else None)
    copy = Copy(objects, name, set()) if objects else None
    kept = TapeResult(path, "unchanged")
    if before is not None and _is_memories(path):
        return kept
    if before is not None and is_local and disk.exists(path) and _last_time(path) >= before:
        return kept  # decided without the lock, since taking it could turn away a writer
    with contextlib.closing(Local(path, 0)) as local:
        if is_local:
            local.lock()
        if local.file and local.file.size():
            with contextlib.suppress(DamagedTapeError):
                read_label(local.file)  # what is no tape is never removed
        if not (copy and copy.load().number) and not local.file:
            raise disk.os_error(errno.ENOENT, path)
        size = max(local.file.size() if local.file else 0, copy.head.size if copy else 0)
        if before is not None and local.file and _last_time(path) >= before:
            return kept
        if copy and local.file and local.file.size():
            with contextlib.suppress(DamagedTapeError):  # without a label, no copy can be told to be its own
                refuse_longer_name(local.file, copy)
        if copy and not _remove_copy(copy, local.file, before, dry_run):
            return kept
        if local.file and not dry_run:
            # Purge before, so that a crash cannot leave the tape's words in an index. Purge after, in case the index
            # was built again meanwhile.
            search_index.purge(path)
            local.remove()
            search_index.purge(path)
        return TapeResult(path, "done", size) if size or local.file else kept


def _remove_copy(copy: Copy, file: disk.File | None, before: float | None, dry_run: bool) -> bool:
    """False if the mirror has frames newer than `before`. Each attempt checks, since a writer may add some."""
    for _ in copy.attempts():
        if copy.head.id and file and file.size() and (standing := compare(file, copy)).state == "diverged":
            raise standing.error(file.path)
        if copy.head.id and before is not None and _last_time(copy.path) >= before:
            return False
        if dry_run or copy.remove():
            break
    return True


def _is_memories(path: str) -> bool:
    return any(name.endswith("/" + MEMORIES) for name in (os.path.abspath(path), disk.real_path(path)))


def _last_time(path: str) -> float:
    """A tape with no frame is as old as its label. Damaged last frames leave the age unknown, and raise."""
    with Reader(path) as tape:
        last = next(tape.replay(reverse=True), None)
        return tape.label.created if last is None else last.time
