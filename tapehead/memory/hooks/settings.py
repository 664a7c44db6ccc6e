"""Put the hook into a harness's settings, and take it out. All else in the file stays."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from tapehead import TapeError
from tapehead.engine import disk
from tapehead.memory.hooks.access import Grant, Target, set_access
from tapehead.memory.hooks.files import Edits, member
from tapehead.memory.hooks.injection import program
from tapehead.memory.item import RefusedError
from tapehead.memory.location import find_worktree, main_worktree

if TYPE_CHECKING:
    from tapehead.transcripts import Hooks

Scope = Literal["project", "user"]
_KEEP_ONLY = "--keep-only"


class Installed(NamedTuple):
    path: str
    changed: bool


def install(harness: str, *, scope: Scope | None = None, keep_only: bool = False) -> Installed:
    """Add the hook to the project's settings, or outside any project to the user's, and what `grants` lists.

    With `keep_only` the hook keeps sessions and injects nothing, and nothing is granted.
    """
    words = ["hook", *[_KEEP_ONLY] * keep_only]
    command = shlex.join([*program(), *words])

    def change(groups: list[Any], timeout: int | None) -> None:
        ours = [hook for group in groups for hook in _hooks(group) if _is_ours(hook)]
        for hook in ours:
            if not _runs(hook["command"]):  # the installation has moved
                hook["command"] = command
            hook["command"] = hook["command"].removesuffix(f" {_KEEP_ONLY}") + f" {_KEEP_ONLY}" * keep_only
        if not ours:
            groups.append(
                {"hooks": [{"type": "command", "command": command} | ({"timeout": timeout} if timeout else {})]}
            )

    return _edit(harness, scope, change, allowed=not keep_only)


def uninstall(harness: str, *, scope: Scope | None = None) -> Installed:
    """Remove what `install` added. The store stays."""

    def change(groups: list[Any], timeout: int | None) -> None:
        for group in list(groups):
            if any(map(_is_ours, _hooks(group))):
                group["hooks"] = [hook for hook in group["hooks"] if not _is_ours(hook)]
                if not group["hooks"]:
                    groups.remove(group)

    return _edit(harness, scope, change, allowed=False)


def grants(harness: str, *, scope: Scope | None = None) -> list[Grant]:
    """What `install` allows the agent, and in which file."""
    return set_access(Edits(), harness, _target(harness, scope)[0], allowed=True)


def installed(harness: str, project: str | None = None) -> tuple[list[str], set[str]]:
    """The settings files that have the hook, and the events for which it can run. `project` defaults to this one."""
    from tapehead.transcripts import format_named

    (target, hooks), (user, _) = _target(harness, "project"), _target(harness, "user")
    own, users = target.settings[0], user.settings[0]
    if project is not None:
        own = os.path.join(project, format_named(harness).folder, hooks.file)
    return _served((own, users), hooks)


def active_in(harness: str, scope: Scope) -> str | None:
    """A settings file of this scope that has the hook. One that cannot be read is passed over."""
    target, hooks = _target(harness, scope)
    if scope == "project" and target.settings == _target(harness, "user")[0].settings:
        return None  # in the home folder, the project's file is the user's
    for path in target.settings:
        with suppress(TapeError, OSError):
            if _served([path], hooks)[0]:
                return path
    return None


def _served(paths: Iterable[str], hooks: Hooks) -> tuple[list[str], set[str]]:
    files, served = {}, set()
    for path in filter(disk.is_file, paths):
        with Edits().json(path) as settings, member(settings, "hooks", dict) as events:
            for event in hooks.events:
                with member(events, event, list) as groups:
                    ours = [hook for group in groups for hook in _hooks(group) if _is_ours(hook)]
                if ours:
                    files[path] = True
                if any(_runs(hook["command"]) for hook in ours):
                    served.add(event)
    return list(files), served


def _target(harness: str, scope: Scope | None) -> tuple[Target, Hooks]:
    """The files to edit, and the hooks that belong in them."""
    from tapehead.transcripts import format_named, harnesses  # slow to import, and the prompt hook needs neither

    if harness not in harnesses():
        raise RefusedError(f"the harness is {' or '.join(harnesses())}, not {harness!r}.")
    format, hooks = format_named(harness), harnesses()[harness]
    here, users = os.getcwd(), os.path.expanduser("~")
    project = here if disk.is_folder(format.folder) and here != disk.real_path(users) else find_worktree(here)
    if scope == "user" or (scope is None and not project):
        return Target(format.home(), [os.path.join(format.home(), hooks.file)], None), hooks
    folder = os.path.join(project := project or here, format.folder)
    files = [os.path.join(folder, hooks.file)]
    if hooks.repository_file and (worktree := find_worktree(project)) == project:
        files.append(os.path.join(main_worktree(worktree), format.folder, hooks.repository_file))
    return Target(folder, files, project), hooks


def _hooks(group: Any) -> list[Any]:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    return hooks if isinstance(hooks, list) else []


def _is_ours(hook: Any) -> bool:
    command = hook.get("command") if isinstance(hook, dict) else None
    try:
        words = shlex.split(command) if isinstance(command, str) else []
    except ValueError:
        return False
    words = words[:-1] if words[-1:] == [_KEEP_ONLY] else words
    if len(words) < 2 or os.path.basename(words[-2]) != "tapehead" or words[-1] != "hook":
        return False
    return not any(re.search(r"[;&|]", word) for word in words[1:] if not os.path.isabs(word))


def _runs(command: str) -> bool:
    first = shlex.split(command)[0]
    return not os.path.isabs(first) or disk.can_run(first)


def _edit(
    harness: str, scope: Scope | None, change: Callable[[list[Any], int | None], None], *, allowed: bool
) -> Installed:
    """`change` gets each event's groups of hooks, and the timeout that the event needs."""
    edits, (target, hooks) = Edits(), _target(harness, scope)
    for path in target.settings:
        with (
            edits.json(path, keep_empty=path == target.settings[0]) as settings,
            member(settings, "hooks", dict) as all,
        ):
            for event in hooks.events:
                with member(all, event, list) as groups:
                    change(groups, hooks.timeouts.get(event))
    set_access(edits, harness, target, allowed=allowed)
    return Installed(target.settings[0], edits.save())
