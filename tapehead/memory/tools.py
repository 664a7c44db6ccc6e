"""What a tool call did, read from the names and output that the harnesses' tools have in common."""

import re
import shlex
from typing import Any, NamedTuple

from tapehead.format import jsontext
from tapehead.memory.item import storable
from tapehead.memory.transcript import spelled
from tapehead.session import Item
from tapehead.transcripts import as_dict, as_text

_WRITES = re.compile(r"edit|write|create|patch|insert|replace|delete|remove|append|save", re.IGNORECASE)
_PATH_KEYS = ("file_path", "path", "notebook_path", "filename", "file_name", "file")
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.MULTILINE)
_STATUS = re.compile(r"^(?:Process exited with code|Exit code:?|Command exited with code) (-?\d{1,9})$", re.MULTILINE)
_PREAMBLE = re.compile(r"^(?:Chunk ID|Wall time): .*\n(?:.*\n){0,4}?Output:\n?", re.MULTILINE)
_RUNNING = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)
_TROUBLE = re.compile(r"error|fail|fatal|panic|exception|denied|cannot|not found|no such|×", re.IGNORECASE)
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_COMMIT = re.compile(r"^\[\S+(?: \(root-commit\))? [0-9a-f]{7,40}\] .+$", re.MULTILINE)
_REFUSED = "The user doesn't want to"
_REFUSAL_REASON = "reason for the rejection:"


class Outcome(NamedTuple):
    failed: bool
    status: int | None
    output: str
    process: str | None = None  # the id under which the command runs on


def command(call: Item) -> str:
    """The shell command of a call, if it is one."""
    arguments = as_dict(call.arguments)
    given = arguments.get("command") or arguments.get("cmd")
    if isinstance(given, list):
        words = [str(word) for word in given]
        given = words[2] if len(words) == 3 and words[1] in ("-c", "-lc") else shlex.join(words)
    return "" if _path(arguments) else storable(as_text(given)).strip()


def files(call: Item) -> list[str]:
    """The files that a call changes if it succeeds. What a shell command writes cannot be told."""
    arguments = as_dict(call.arguments)
    patch = as_text(call.arguments) or as_text(arguments.get("input")) or command(call)
    if "*** Begin Patch" in patch:
        return [storable(path.strip()) for path in _PATCHED.findall(patch)]
    if _WRITES.search(call.name or "") and arguments.get("command") != "view" and (path := _path(arguments)):
        return [storable(path)]
    return []


def _path(arguments: dict[str, Any]) -> str:
    return next(filter(None, (as_text(arguments.get(key)) for key in _PATH_KEYS)), "")


def attempt(call: Item, command: str) -> str:
    """The same for a call and its retry, which may have other options or edit other lines."""
    words = [word for word in command.split() if not word.startswith("-") and word != "2>&1"]
    return "\n".join(files(call)) or " ".join(words) or f"{call.name} {spelled(call.arguments)[:500]}"


def todo_list(call: Item) -> dict[str, tuple[str, str]] | None:
    """The text and status of each task, if the call sets the whole list."""
    arguments = as_dict(call.arguments)
    listed = arguments.get("todos", arguments.get("plan"))
    if not isinstance(listed, list):
        return None
    return {
        str(number): (storable(as_text(task.get("content") or task.get("step"))), storable(as_text(task.get("status"))))
        for number, task in enumerate(map(as_dict, listed))
    }


def outcome(result: Item) -> Outcome:
    """Codex never flags a result as an error; it gives the exit status in the text."""
    text = result.text
    if text.startswith('{"output"'):
        try:
            wrapped = jsontext.loads(text)
        except ValueError:
            wrapped = {}
        if isinstance(status := as_dict(wrapped.get("metadata")).get("exit_code"), int):
            return Outcome(status != 0, status, storable(as_text(wrapped.get("output"))))
    if preamble := _PREAMBLE.search(text, 0, 20_000):
        told, running = (pattern.search(text, 0, preamble.end()) for pattern in (_STATUS, _RUNNING))
        if told or running:
            status = int(told[1]) if told else None
            return Outcome(bool(status), status, text[preamble.end() :], running[1] if running else None)
    if result.error or text.startswith(("Error:", "apply_patch verification failed")):
        told = _STATUS.search(text)
        return Outcome(True, int(told[1]) if told else None, _STATUS.sub("", text))
    return Outcome(False, None, text)


def refusal(output: str) -> str | None:
    """The user's reason, perhaps empty, if they would not let the call run."""
    return output.partition(_REFUSAL_REASON)[2].strip() if output.startswith(_REFUSED) else None


def trouble(output: str) -> str:
    """The lines of a failure's output that most likely say why."""
    lines = [line for raw in _COLOUR.sub("", output).splitlines() if (line := " ".join(raw.strip("=-_━ ").split()))]
    telling = list(dict.fromkeys(line for line in lines if _TROUBLE.search(line) and " PASSED" not in line))
    chosen = telling if len(telling) <= 4 else telling[:2] + telling[-2:]
    if len(chosen) < 2:
        chosen = list(dict.fromkeys([*chosen, *lines[-3:]]))
    return " | ".join(line[:160] for line in chosen)


def commits(output: str) -> list[str]:
    return _COMMIT.findall(output)
