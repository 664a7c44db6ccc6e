"""Put the hook into a harness's settings, and take it out. All else in the file stays."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from tapehead.engine import disk, replacing
from tapehead.format import BOM, jsontext
from tapehead.memory.hooks.injection import program
from tapehead.memory.item import RefusedError
from tapehead.memory.location import find_worktree

if TYPE_CHECKING:
    from tapehead.transcripts import Hooks

Scope = Literal["project", "user"]


class Installed(NamedTuple):
    path: str
    changed: bool


def install(harness: str, *, scope: Scope | None = None) -> Installed:
    """Add the hook to the project's settings, or outside any project to the user's."""
    command = shlex.join([*program(), "hook"])

    def change(settings: dict[str, Any], hooks: Hooks) -> None:
        for event in hooks.events:
            groups = settings.setdefault("hooks", {}).setdefault(event, [])
            ours = [hook for group in groups for hook in _hooks(group) if _is_ours(hook)]
            for hook in ours:
                if not _runs(hook["command"]):  # the installation has moved
                    hook["command"] = command
            if not ours:
                limit = {"timeout": hooks.timeouts[event]} if event in hooks.timeouts else {}
                groups.append({"hooks": [{"type": "command", "command": command, **limit}]})

    return _edit(*_settings_of(harness, scope), change)


def uninstall(harness: str, *, scope: Scope | None = None) -> Installed:
    """Remove what `install` added. The store stays."""

    def change(settings: dict[str, Any], hooks: Hooks) -> None:
        events = settings.get("hooks", {})
        for event in hooks.events:
            for group in list(events.get(event, ())):
                if any(map(_is_ours, _hooks(group))):
                    group["hooks"] = [hook for hook in group["hooks"] if not _is_ours(hook)]
                    if not group["hooks"]:
                        events[event].remove(group)
                    if not events[event]:
                        del events[event]
                    if not events:
                        del settings["hooks"]

    return _edit(*_settings_of(harness, scope), change)


def installed(harness: str, project: str | None = None) -> tuple[list[str], set[str]]:
    """The settings files that have the hook, and the events for which it can run. `project` defaults to this one."""
    from tapehead.transcripts import format_named

    (own, hooks), (users, _) = _settings_of(harness, "project"), _settings_of(harness, "user")
    if project is not None:
        own = os.path.join(project, format_named(harness).folder, hooks.file)
    files, served = {}, set()
    for path in filter(disk.is_file, (own, users)):
        events = _parse(disk.read_file(path), path, hooks).get("hooks", {})
        for event in hooks.events:
            for hook in (hook for group in events.get(event, ()) for hook in _hooks(group) if _is_ours(hook)):
                files[path] = True
                if _runs(hook["command"]):
                    served.add(event)
    return list(files), served


def _settings_of(harness: str, scope: Scope | None) -> tuple[str, Hooks]:
    """The file to edit, and the hooks that belong in it."""
    from tapehead.transcripts import format_named, harnesses  # slow to import, and the prompt hook needs neither

    if harness not in harnesses():
        raise RefusedError(f"the harness is {' or '.join(harnesses())}, not {harness!r}.")
    format, hooks = format_named(harness), harnesses()[harness]
    here, users = os.getcwd(), os.path.expanduser("~")
    project = here if disk.is_folder(format.folder) and here != disk.real_path(users) else find_worktree(here)
    if scope == "project" or (scope is None and project):
        return os.path.join(project or here, format.folder, hooks.file), hooks
    return os.path.join(format.home(), hooks.file), hooks


def _hooks(group: Any) -> list[Any]:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    return hooks if isinstance(hooks, list) else []


def _is_ours(hook: Any) -> bool:
    command = hook.get("command") if isinstance(hook, dict) else None
    try:
        words = shlex.split(command) if isinstance(command, str) else []
    except ValueError:
        return False
    if len(words) < 2 or os.path.basename(words[-2]) != "tapehead" or words[-1] != "hook":
        return False
    return not any(re.search(r"[;&|]", word) for word in words[1:] if not os.path.isabs(word))


def _runs(command: str) -> bool:
    first = shlex.split(command)[0]
    return not os.path.isabs(first) or disk.can_run(first)


def _edit(path: str, hooks: Hooks, change: Callable[[dict[str, Any], Hooks], None]) -> Installed:
    try:
        data = disk.read_file(path)
    except FileNotFoundError:
        data = b""
    settings = _parse(data, path, hooks)
    change(settings, hooks)
    if settings == _parse(data, path, hooks):
        return Installed(path, False)
    _replace(disk.real_path(path), _dump(settings, data))  # through a link, as dotfiles often are
    return Installed(path, True)


def _parse(data: bytes, path: str, hooks: Hooks) -> dict[str, Any]:
    try:
        text = data.decode("utf-8-sig")
        settings = jsontext.loads_whole(text) if text.strip() else {}
        if not isinstance(settings, dict):
            raise ValueError("it is not an object")
        events = settings.get("hooks", {})
        if not isinstance(events, dict) or not all(isinstance(events.get(name, []), list) for name in hooks.events):
            raise ValueError('"hooks" is not an object of lists')
    except (ValueError, RecursionError) as error:
        raise RefusedError(
            f"cannot be parsed as JSON settings ({error}).", path, hint="It is unchanged; correct it and try again."
        ) from None
    return settings


def _dump(settings: dict[str, Any], before: bytes) -> bytes:
    """In the file's own indentation, line ends and byte order mark."""
    indent = re.search(rb'\n([ \t]+)"', before)
    text = jsontext.dumps_indented(settings, indent[1].decode() if indent else "  ") + "\n"
    if b"\r\n" in before:
        text = text.replace("\n", "\r\n")
    return text.encode("utf-8-sig" if before.startswith(BOM) else "utf-8", "backslashreplace")


def _replace(path: str, data: bytes) -> None:
    owner = _make_folder(os.path.dirname(path))
    with replacing(path, owner=owner) as name, disk.open_file(name, "wb") as file:
        file.write(data)


def _make_folder(folder: str) -> disk.Status | None:
    """Make the folder and its parents. For root, return whose they are.

    What root makes in another user's folder goes to that user, whose harness could not read it otherwise.
    """
    if disk.is_folder(folder):
        return disk.status_of(folder) if os.geteuid() == 0 else None
    owner = _make_folder(os.path.dirname(folder))
    disk.make_folder(folder, private=False)
    if owner is not None:
        disk.give(folder, owner)
    return owner
