"""What a session's tape says, without the harness's own notices and with credentials masked."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from tapehead import Frame, Reader
from tapehead.memory.item import storable
from tapehead.memory.text import TAG
from tapehead.scrub import secrets
from tapehead.session import Item, describe
from tapehead.transcripts import PARTS, PLAIN, as_dict, as_text, records, skip_damage

_HEAD_FRAMES = 40
_VALUES_MAX = 256  # each costs a pass over all of the tape's text
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# Blocks that a harness puts in the user's turn. The last keeps what the hooks inject from being recalled again.
_NOTICES = (
    *("system-reminder", "local-command-caveat", "local-command-stdout", "command-message", "task-notification"),
    *("ide_opened_file", "ide_selection", "environment_context", "user_instructions", "turn_aborted", TAG),
)
_NOTICE = re.compile(f"<({'|'.join(_NOTICES)})>")
_COMMAND_TAG = re.compile(r"\s*</?command-(?:name|args)>\s*")
_NOT_SAID = ("Caveat: The messages below were", "# AGENTS.md instructions", "[Request interrupted by user")
_HOUSEKEEPING = re.compile(r"/?(clear|exit|model|compact|resume|status|cost|config|login)\b.{0,40}")
_MISTYPED = re.compile(r"/[a-z]*|exit|quit")  # meant for the harness, and sent to the model


class Identity(NamedTuple):
    key: str  # the tape's, in the store
    session: str
    child: bool  # a subagent's, which carries its parent's session id


def head(tape: Reader) -> Iterator[dict[str, Any]]:
    """The first records of an imported transcript."""
    for frame in tape.replay(stop=_HEAD_FRAMES, on_damage=skip_damage):
        if frame.kind in PARTS and PARTS[frame.kind].format != PLAIN:
            yield from records(frame.data)


def identify(tape: Reader) -> Identity:
    meta = tape.label.meta
    key = storable(as_text(meta.get("tape.key")) or unquote(os.path.basename(tape.path).removesuffix(".tape")))
    for record in head(tape):
        if found := as_text(record.get("sessionId")):
            child = record.get("isSidechain") is True and key.startswith("agent-")
            # A resumed session may open with its forerunner's records, but its file has its own name.
            return Identity(key, key if _UUID.fullmatch(key) else storable(found), child)
        header = as_dict(record.get("payload")) if record.get("type") == "session_meta" else record
        if record.get("type") in ("session_meta", "session") and (own := as_text(header.get("id"))):
            root = as_text(header.get("session_id")) or own
            return Identity(key, storable(root), root != own)
    return Identity(key, storable(as_text(meta.get("session"))) or key, False)


def place(tape: Reader) -> tuple[str, str]:
    """The folder and the branch in which the session began, where its transcript tells."""
    for record in head(tape):
        payload = as_dict(record.get("payload"))
        if folder := as_text(record.get("cwd") or payload.get("cwd")):
            branch = as_text(record.get("gitBranch") or as_dict(payload.get("git")).get("branch"))
            return storable(folder), storable(branch)
    return "", ""


def said(item: Item, frame: Frame) -> str:
    """The words of a message, not yet masked; none if the harness wrote it in the user's name."""
    if item.role != "user":
        return item.text.strip() if item.role == "assistant" else ""
    text = without_notices(item.text)
    if text.startswith(_NOT_SAID) or b'"isMeta":true' in frame.data:
        return ""
    if text.startswith("<command-"):
        text = _COMMAND_TAG.sub(" ", text).strip()
        return "" if _HOUSEKEEPING.fullmatch(text) else text
    return "" if _MISTYPED.fullmatch(text) else text


def without_notices(text: str) -> str:
    kept, position, unclosed = [], 0, set()
    for found in _NOTICE.finditer(text):
        if found.start() < position or found[1] in unclosed:
            continue
        end = text.find(f"</{found[1]}>", found.end())
        if end < 0:
            unclosed.add(found[1])
            continue
        kept.append(text[position : found.start()])
        position = end + len(found[0]) + 1
    return ("".join(kept) + text[position:]).strip()


def spelled(arguments: Any) -> str:
    """A call's arguments as plain text, a line each."""
    lines, stack = [], [("", arguments)]
    while stack:
        key, value = stack.pop()
        if isinstance(value, dict):
            stack += reversed(value.items())
        elif isinstance(value, list) and not all(isinstance(part, str) for part in value):
            stack += ((key, part) for part in reversed(value))
        elif value is not None:
            text = " ".join(value) if isinstance(value, list) else str(value)
            lines.append(f"{key}: {text}" if key else text)
    return storable("\n".join(lines))


def texts(tape: Reader, frame: Frame) -> Iterator[tuple[str, str]]:
    """The kind and text, not yet masked, of each searchable piece of a frame."""
    for item in describe(tape, frame):
        match item.type:
            case "message":
                if text := said(item, frame):
                    yield str(item.role), text
            case "call":
                yield "call", f"{storable(str(item.name))} {spelled(item.arguments)}"
            case "result" | "thinking":
                yield item.type, without_notices(item.text)
            case "compaction":
                yield "summary", item.text


class Masker:
    """Masks one tape's credentials. A value that was once called a password is one wherever it stands.

    `frames` are those that give such values away, so that the index need not hold the values.
    """

    def __init__(self, tape: Reader, frames: Iterable[int]) -> None:
        self._values: list[str] = []
        for seq in frames:
            for frame in tape.replay(seq, seq + 1, on_damage=skip_damage):
                for _, text in texts(tape, frame):
                    self.learn(text)

    def learn(self, text: str) -> list[str]:
        """The values that are new, among those that only their surroundings give away."""
        data = text.encode()
        known = len(self._values)
        for start, end, _ in secrets.find(data):
            value = data[start:end].decode(errors="replace")
            if len(self._values) == _VALUES_MAX:
                break
            if value not in self._values and secrets.is_distinctive(data[start:end]) and secrets.mask(value) == value:
                self._values.append(value)
        return self._values[known:]

    def mask(self, text: str) -> str:
        """Call it before any cut, which could leave half of a secret that no pattern knows."""
        text = secrets.mask(text)
        for value in sorted(self._values, key=len, reverse=True):
            text = text.replace(value, secrets.MARKER)
        return text
