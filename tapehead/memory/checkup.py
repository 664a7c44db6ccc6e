"""Whether sessions are being kept, and what to do if they are not. See docs/archive.md."""

import os
import time
from collections.abc import Iterator
from functools import cache, partial
from shlex import join, quote

import msgspec

import tapehead
from tapehead import TapeError
from tapehead.engine import PROJECT_STORE, disk
from tapehead.format import plural
from tapehead.memory import hooks
from tapehead.memory.archive import Paths, is_store, path_list, tapes_at
from tapehead.memory.home import Progress, no_progress, tapes
from tapehead.memory.location import find_home, named_home, place_for, store_risk

_NAMED_MAX = 5


class Check(msgspec.Struct):
    name: str  # store, hooks, transcripts or tapes
    ok: bool
    path: str  # the store, folder or tape that was checked
    detail: str
    next: str | None = None  # the step to take
    files: list[str] = []  # those at fault


class Checkup(msgspec.Struct):
    ok: bool
    checks: list[Check]


def doctor(paths: Paths = None, *, progress: Progress = no_progress) -> Checkup:
    """Check stores, by default the one that the commands use. Other paths get only their tapes verified."""
    checks: list[Check] = []
    for path in path_list(paths):
        if is_store(path):
            root = os.path.abspath(path)
            found = sorted(os.path.join(root, name) for name, _ in tapes(root))
            checks += [_store(root, len(found)), *_hooks(root), _transcripts(root, found)]
            checks += _tapes(root, found, progress)
        else:
            checks += _tapes(path, tapes_at(path), progress)
    return Checkup(all(check.ok for check in checks), checks)


def _store(root: str, count: int) -> Check:
    if not disk.is_folder(root):
        return Check("store", True, root, f"{root} will be made when the first session or memory is kept.")
    holds = f"{root} holds {plural(count, 'tape')}"
    if not disk.can_write(root):
        return Check("store", False, root, f"{holds}, and cannot be written.", "Check its owner and its permissions.")
    if risk := store_risk(root):
        return Check("store", False, root, f"{holds}, but {risk.problem}", risk.hint)
    return Check("store", True, root, f"{holds}.")


def _hooks(root: str) -> Iterator[Check]:
    from tapehead.transcripts import format_named, harnesses  # slow to import, and the prompt hook needs neither

    is_here = disk.real_path(root) == disk.real_path(find_home())
    project = None if is_here else _project_of(root)
    homes = {name: os.path.join(format_named(name).home(), "") for name in harnesses()}
    runs, absent = hooks.last_runs(root), []
    for name, wanted in harnesses().items():
        install = f'Run "tapehead hook install {name} --user".'
        try:
            files, served = hooks.installed(name, project)
        except (TapeError, OSError) as error:
            yield Check("hooks", False, root, f"{name}: {error}", "Correct the settings file.")
            continue
        if not files:
            absent.append(Check("hooks", True, root, f"{name}: not installed.", install))
            continue
        where = f"{name}: installed in {' and '.join(files)}"
        if lacking := [event for event in wanted.events if event not in served]:
            detail = f"{where}, but {', '.join(lacking)} has no hook, or one whose program is gone."
            if not files[0].startswith(homes[name]):
                install = f'Run "tapehead hook install {name} --project" in the project.'
            yield Check("hooks", False, root, detail, install, files)
            continue
        others = tuple(home for other, home in homes.items() if other != name)
        last = {run.event: _clock(run.time) for run in runs if not run.transcript.startswith(others)}
        told = ", ".join(f"{event} {last.get(event, 'never')}" for event in wanted.events)
        advice = None if last else f"Start a session, and check again. {wanted.advice}".strip()
        yield Check("hooks", True, root, f"{where}. Last ran: {told}.", advice)
    for check in absent:  # one harness is enough
        check.ok = len(absent) < len(homes)
        yield check


def _project_of(root: str) -> str:
    """The folder that a project's store lies in, or whose .git it lies in."""
    folder = os.path.dirname(root)
    return os.path.dirname(folder) if os.path.basename(root) != PROJECT_STORE and folder.endswith(".git") else folder


def _transcripts(root: str, found: list[str]) -> Check:
    from tapehead.transcripts import unkept

    belongs = cache(partial(_belongs, disk.real_path(root)))
    missing = [path for path, folder in unkept(tapehead.Store(root), found) if belongs(folder)]
    if not missing:
        return Check("transcripts", True, root, "every transcript of this project has a tape.")
    named = missing[:_NAMED_MAX]
    more = f", and {len(missing) - len(named):,} more that --json lists" if missing[_NAMED_MAX:] else ""
    detail = f"no tape for {plural(len(missing), 'transcript')}: {', '.join(named)}{more}."
    command = join(["tapehead", "import", *(["--all"] if more else named), "--into", root])
    return Check("transcripts", False, root, detail, f"Run: {command}", missing)


def _belongs(store: str, folder: str) -> bool:
    """Whether the hooks would have kept a session that ran in this folder in this store."""
    return disk.real_path(named_home() or place_for(folder).root) == store


def _tapes(path: str, found: list[str], progress: Progress) -> list[Check]:
    from tapehead.query import verify_all

    faults = []
    with progress("Verifying", len(found)) as advance:
        for tape, report in zip(found, verify_all(found), strict=True):
            name = quote(tape)
            if isinstance(report, Exception):
                faults.append((tape, f"cannot be read: {report}", "Restore it from a backup, or move it away."))
            elif report.status == "damaged":
                step = f'Run "tapehead verify {name}" to see what is lost, and how to save the rest.'
                faults.append((tape, f"{tape} is damaged.", step))
            elif report.status == "torn" and not report.writing:
                faults.append((tape, f"{tape} has a torn tail.", f'Run "tapehead recover {name}" to close it.'))
            advance(1)
    checks = [Check("tapes", False, path, detail, step, [tape]) for tape, detail, step in faults]
    return checks or [Check("tapes", True, path, f"no damage in {plural(len(found), 'tape')}.")]


def _clock(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))
