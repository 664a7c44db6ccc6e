"""Finds the changes to files in a call's arguments, whichever harness's tool it is."""

import re
from typing import Any

from tapehead.messages import Json
from tapehead.session import Item
from tapehead.view import diffs, patches
from tapehead.view.patches import Change

_EDITS = re.compile("edit|patch|apply|replace", re.IGNORECASE)  # in the name of a tool that is given no path
_OLD_AND_NEW = {
    "old_string": "new_string",
    "oldString": "newString",
    "old_str": "new_str",
    "oldText": "newText",
    "old_text": "new_text",
    "old_source": "new_source",
    "old": "new",
    "search": "replace",
}
_WHOLE = ("content", "contents", "file_text", "new_source", "insert_text", "new_str", "text")
_DIFFS = ("diff", "patch", "input", "")
_COMMANDS = ("command", "cmd")
_OPERATIONS = {"create_file": "created", "delete_file": "deleted"}  # of the Responses API's apply_patch


def split_edits(call: Item) -> tuple[list[Change], Json]:
    """A call's changes, and its arguments without them. Arguments that are no object stand under the name ""."""
    rest = dict(call.arguments) if isinstance(call.arguments, dict) else {"": call.arguments}
    action = call.action
    if action.patch:
        return _from_patch(action.patch, rest), rest
    if action.command:
        changes, command = patches.split_heredocs(action.command)
        return changes, rest | {key: command for key in _COMMANDS if changes and key in rest}
    if not action.files and not _EDITS.search(call.name or ""):
        return [], rest
    for key in _DIFFS:
        if isinstance(text := rest.get(key), str) and (changes := patches.unified(text)):
            return changes, {name: value for name, value in rest.items() if name != key}
    if action.files:
        change = _from_fields(action.files[0], call.name or "", rest)
    else:  # some tools edit whichever file is open
        change = None if (lines := _replacement(rest)) is None else Change("", "edited", lines)
    if change is None:
        return [], rest
    return [change], {key: value for key, value in rest.items() if not value or value != change.path}


def _from_patch(patch: str, rest: Json) -> list[Change]:
    """A script's patch lies in a string of its code, and the script stays as it is."""
    changes, around = patches.split_patches(patch)
    for key, value in list(rest.items()) if changes else ():
        if value == patch and not around:
            del rest[key]
        elif value == patch:
            rest[key] = around
        elif isinstance(value, list):
            rest[key] = [around or "…" if word == patch else word for word in value]
    return changes


def _from_fields(path: str, tool: str, rest: Json) -> Change | None:
    """It takes the fields that it uses out of `rest`."""
    if (lines := _replacement(rest)) is not None:
        return Change(path, "edited", lines)
    if isinstance(listed := rest.get("edits"), list) and listed:
        hunks = [_replacement(dict(edit)) if isinstance(edit, dict) else None for edit in listed]
        if None not in hunks:
            del rest["edits"]
            lines = []
            for n, (edit, hunk) in enumerate(zip(listed, hunks, strict=True), 1):
                everywhere = ", wherever it matches" if edit.get("replace_all") else ""
                lines += [f"@@ edit {n} of {len(listed)}{everywhere}", *(hunk or ())]
            return Change(path, "edited", lines)
    verb = _OPERATIONS.get(str(rest.get("type")), "edited")
    if isinstance(rest.get("diff"), str):
        return Change(path, verb, diffs.lines_of(rest.pop("diff")))
    if verb == "deleted":
        return Change(path, verb, [])
    if key := next((key for key in _WHOLE if isinstance(rest.get(key), str)), None):
        is_part = key == "new_source" or "insert_line" in rest or "append" in tool.lower()
        return Change(path, "edited" if is_part else "written", diffs.compare("", rest.pop(key)))
    return None


def _replacement(fields: dict[str, Any]) -> list[str] | None:
    for old, new in _OLD_AND_NEW.items():
        # Only Anthropic's editor takes a missing new text for an empty one. Elsewhere, the call broke off.
        if isinstance(fields.get(old), str) and isinstance(fields.get(new, "" if old == "old_str" else None), str):
            return diffs.compare(fields.pop(old), fields.pop(new, ""))
    return None
