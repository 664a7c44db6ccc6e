"""What a session's tape says, without the harness's own notices and with credentials masked."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from tapehead import Frame, Reader
from tapehead.engine import key_in_name
from tapehead.format import encodable
from tapehead.format.kinds import KEY_FIELD
from tapehead.memory.text import excerpt
from tapehead.scrub import MARKER, find_secrets, is_distinctive, mask
from tapehead.session import Item, describe
from tapehead.transcripts import SOURCE, as_text, format_named, session_of, skip_damage

_VALUES_MAX = 256  # each costs a pass over all of the tape's text
_HEAD_FRAMES = 256  # after a tape's start or a change of its format, among which a session says what it is
_TITLE_SIZE = 60
_TITLE_READ_MAX = 20_000  # characters that are searched for secrets before the title is cut
# A command or an MCP tool of tapehead's that takes or prints what is stored.
_OWN = re.compile(
    r"\btapehead['\"]?\s+(?:remember|recall|handover|budget|compact|sessions|cat|tail|grep|context|calls)\b"
    r"|\bmcp__tapehead(?:__|\b)"
)


class Identity(msgspec.Struct):
    key: str  # the tape's, in the store
    session: str
    is_subagent: bool  # then `session` is its parent's
    folder: str


def identify(tape: Reader) -> Identity:
    meta = tape.label.meta
    key = encodable(as_text(meta.get(KEY_FIELD)) or key_in_name(tape.path))
    info = session_of(tape, key)
    return Identity(
        key,
        info.id or encodable(as_text(meta.get("session"))) or key,
        bool(info.id) and info.subagent,
        encodable(info.folder),
    )


def is_identity_settled(tape: Reader, stop: int) -> bool:
    """Whether the frames from `stop` on leave `identify`'s answer as it was. To ask that again reads every seal."""
    return stop > _HEAD_FRAMES and not any(tape.replay(stop - _HEAD_FRAMES, kinds=SOURCE, on_damage=skip_damage))


def title(text: str, masker: "Masker") -> str:
    """A session's name or its first request, as a short line."""
    masker.learn(text := encodable(text)[:_TITLE_READ_MAX])
    return excerpt(masker.mask(text), [], _TITLE_SIZE)


def said(item: Item) -> str:
    """The words of a message, not yet masked; none if the harness wrote it in the user's name."""
    return item.text.strip() if item.role == "assistant" and not item.notice else item.typed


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
    return encodable("\n".join(lines))


def is_own(call: Item) -> bool:
    """Whether a call runs tapehead.

    Such a call and its result repeat what is stored. Indexing them would keep a superseded or archived memory alive.
    """
    return bool(_OWN.search(f"{call.name} {spelled(call.arguments)}")) and not call.action.files


def texts(tape: Reader, frame: Frame) -> Iterator[tuple[str, str]]:
    """The kind and text, not yet masked, of each searchable piece of a frame."""
    return texts_of(describe(tape, frame))


def texts_of(items: Iterable[Item]) -> Iterator[tuple[str, str]]:
    for item in items:
        match item.type:
            case "message":
                if text := said(item):
                    yield str(item.role), text
            case "call":
                yield "call", f"{encodable(str(item.name))} {spelled(item.arguments)}"
            case "result" | "thinking":
                yield item.type, format_named(item.format).without_notices(item.text)
            case "file":
                yield "result", item.text
            case "compaction":
                yield "summary", item.text


def is_said_before(tape: Reader, stop: int, values: list[str]) -> bool:
    """Whether a frame before `stop` has one of these values in its text."""
    # Letters and digits are the same in JSON, so only the few frames that have a value's longest run are parsed.
    runs = [max(re.findall(r"[A-Za-z0-9]*", value), key=len).encode() for value in values]
    suspects = (frame for frame in tape.replay(0, stop, on_damage=skip_damage) if any(map(frame.data.count, runs)))
    return any(value in text for frame in suspects for _, text in texts(tape, frame) for value in values)


class Masker:
    """Masks one tape's credentials. A value that was once called a password is one wherever it stands.

    `frames` are those that give such values away, so that the index need not hold the values.
    """

    def __init__(self, tape: Reader, frames: Iterable[int]) -> None:
        self._values: list[str] = []
        for seq in frames:
            self.read(tape, seq, seq + 1)

    def read(self, tape: Reader, start: int, stop: int) -> None:
        """Learn from these frames."""
        for frame in tape.replay(start, max(start, stop), on_damage=skip_damage):
            for _, text in texts(tape, frame):
                self.learn(text)

    def learn(self, text: str) -> list[str]:
        """Remember a text's secrets that no pattern would find elsewhere, such as passwords. Returns the new ones."""
        data = text.encode()
        known = len(self._values)
        for start, end, _ in find_secrets(data):
            value = data[start:end].decode(errors="replace")
            if len(self._values) == _VALUES_MAX:
                break
            if value not in self._values and is_distinctive(data[start:end]) and mask(value) == value:
                self._values.append(value)
        return self._values[known:]

    def mask(self, text: str) -> str:
        """The text with markers for its secrets. Mask before shortening, since no pattern finds half of a secret."""
        text = mask(text)
        for value in sorted(self._values, key=len, reverse=True):
            text = text.replace(value, MARKER)
        return text
