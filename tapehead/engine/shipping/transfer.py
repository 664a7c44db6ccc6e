"""`push` and `pull`."""

import contextlib
import errno
import os
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from tapehead.engine import claim, disk, tail
from tapehead.engine.disk import StrPath
from tapehead.engine.labels import read_label
from tapehead.engine.mirror import Copy, Objects, OvertakenError, list_copies, open_objects
from tapehead.engine.paths import find_tapes, with_names
from tapehead.engine.results import TapeResult
from tapehead.engine.shipping.catching_up import Local, needs_catching_up
from tapehead.engine.shipping.comparing import checked_end, compare, refuse_longer_name
from tapehead.errors import DamagedTapeError, NotATapeError, TapeDivergedError, TapeError, TapeLockedError
from tapehead.format import lineage

Paths = StrPath | Iterable[StrPath]
OnFailure = Callable[[Exception], object] | None

FOLLOW_INTERVAL = 1.0
# Up to here, listing each tape costs less than listing a mirror that may hold many others.
_FEW_TAPES = 8
_HEAL_HINT = 'Run "tapehead heal --from MIRROR", or else "tapehead salvage".'


def push_each(
    paths: Paths, mirror: StrPath, *, replace: bool = False, on_error: OnFailure = None
) -> Iterator[TapeResult]:
    return _push_all(named_tapes(paths, on_error), open_objects(mirror), replace, on_error)


def follow_push(
    paths: list[str], mirror: StrPath, on_error: Callable[[Exception], object], *, replace: bool = False
) -> Iterator[TapeResult]:
    """Push, and then for ever push each tape that is new or has changed. A failure is tried again."""
    objects, pushed = open_objects(mirror), dict[str, object]()
    while True:
        try:
            tapes = named_tapes(paths, on_error)
            stamps = {path: disk.stamp_of(path) for path in tapes}
            changed = {path: name for path, name in tapes.items() if stamps[path] != pushed.get(path)}
            for result in _push_all(changed, objects, replace, on_error):
                pushed[result.path] = stamps[result.path]
                yield result
        except OSError as error:
            on_error(error)
        time.sleep(FOLLOW_INTERVAL)


def pull_each(mirror: StrPath, folder: StrPath, on_error: OnFailure = None) -> Iterator[TapeResult]:
    objects, into = open_objects(mirror), claim.local_name(folder)
    copies = list_copies(objects)
    if not copies and "://" not in objects.root and not disk.is_folder(objects.root):
        raise disk.os_error(errno.ENOENT, os.fspath(mirror))
    for name, copy in copies.items():
        path = os.path.join(into, name)
        if copy.is_live() and (result := result_of(path, partial(_pull, copy, path, into), on_error)):
            yield result


def named_tapes(paths: Paths, on_error: OnFailure) -> dict[str, str]:
    """Each tape's name in a mirror, by its path."""
    named: dict[str, str] = {}
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        for path, name in with_names(given, find_tapes(given, on_error=on_error)):
            named.setdefault(path, name)
    return named


def result_of(path: str, work: Callable[[], TapeResult | None], on_error: OnFailure = None) -> TapeResult | None:
    """What is wrong with one tape becomes its result or goes to `on_error`, so that the rest are still done."""
    try:
        return work()
    except TapeLockedError:
        return TapeResult.locked(path)
    except TapeDivergedError as error:
        return TapeResult(path, "diverged", problem=_problem(error, path))
    except (DamagedTapeError, NotATapeError) as error:
        return TapeResult(path, "damaged", problem=_problem(error, path))
    except (TapeError, OSError) as error:
        # An OSError about another path is the mirror's. It would fail every other tape too, so it ends the work.
        if on_error is None or (isinstance(error, OSError) and error.filename != path):
            raise
        on_error(error)
        return None


def _problem(error: TapeError, path: str) -> str:
    where = "" if error.path == path else f"{error.path}: "
    return f"{where}{error.problem}. {error.hint}".rstrip()


def _push_all(tapes: dict[str, str], objects: Objects, replace: bool, on_error: OnFailure) -> Iterator[TapeResult]:
    listed = {name: copy.names for name, copy in list_copies(objects).items()} if len(tapes) > _FEW_TAPES else None
    for path, name in tapes.items():
        if disk.is_folder(path):  # a tape of a mirror that lies within the folder given
            continue
        copy = Copy(objects, name, None if listed is None else listed.pop(name, set()))
        if result := result_of(path, partial(_push, copy, path, replace), on_error):
            yield result


def _push(copy: Copy, path: str, replace: bool) -> TapeResult:
    with contextlib.closing(disk.open_to_read(claim.local_name(path))) as file:
        if not file.size() or copy.has_receipt(file):
            return TapeResult(path, "unchanged")
        copy.load(listed=True)
        if replace:
            refuse_longer_name(file, copy)
        for _ in copy.attempts():
            with contextlib.suppress(OvertakenError):
                if result := _push_once(copy, file, replace):
                    break
        assert result
        return result


def _push_once(copy: Copy, file: disk.File, replace: bool) -> TapeResult | None:
    """Try once to push the file. None means that another client changed the mirror first."""
    copy.sweep()  # finishes what a crash cut short
    head, label, standing = copy.head, read_label(file), compare(file, copy)
    if standing.state == "diverged" or (standing.state == "replaces" and not replace):
        raise standing.error(file.path)
    if standing.state == "damaged":
        raise DamagedTapeError("bytes that the mirror holds have changed in it", file.path, hint=_HEAL_HINT)
    if standing.state in ("behind", "stray"):
        return TapeResult(file.path, "unchanged")
    size = file.size()
    file.sync()
    if not file.is_locked():
        # After a writer's failed sync, the cache can hold pages that never reached the disk.
        file.drop_cache(tail.locate(file, label).synced)
    end, damage, _ = checked_end(file, label, head, size)
    if damage and standing.state == "replaces":
        raise damage.error(file.path)
    if head.id != label.id:
        if not copy.start(file, *end, label.id, lineage.replaced(label)):
            return None
    elif (end.offset > head.size or not copy.is_whole()) and not copy.append(file, *end):
        return None
    if not copy.is_whole():
        return None
    if damage:
        problem = f"it is damaged at byte {damage.offset}, and was shipped only up to there. {_HEAL_HINT}"
        return TapeResult(file.path, "damaged", copy.sent, problem)
    copy.leave_receipt(file)
    return TapeResult(file.path, "done" if copy.sent else "unchanged", copy.sent)


def _pull(copy: Copy, path: str, folder: str) -> TapeResult | None:
    if not disk.real_path(path).startswith(os.path.join(disk.real_path(folder), "")):
        raise TapeDivergedError(f"a link leads from here out of {folder}", path, hint="Nothing was written.")
    if not needs_catching_up(path, copy):
        return TapeResult(path, "unchanged")
    if not copy.head.id:
        return None
    disk.make_folder(os.path.dirname(path))
    with contextlib.closing(Local(path, 0)) as local:
        local.lock()
        if local.file:
            copy.load()
        local.catch_up(copy, set_aside=False)
        return TapeResult(path, "done" if local.fetched else "unchanged", local.fetched)
