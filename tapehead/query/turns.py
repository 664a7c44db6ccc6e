"""A conversation's turns as text: what `grep` searches, and `cat` prints."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tapehead import Frame
from tapehead.format import jsontext

if TYPE_CHECKING:
    from tapehead.session import Item

_PREFIXES = ("session.", "import.", "claude-agent.", "openai-agents.", "langgraph.")
_TITLES = {"tools": "tools", "restart": "new run", "rewind": "rewound", "replace": "replaced"}


def is_conversation(frame: Frame) -> bool:
    """Whether a frame belongs to a session or a transcript.

    The prefixes only spare other tapes from loading the session layer, since a program's own kinds may begin alike.
    """
    kind = frame.kind
    if not kind.startswith(_PREFIXES) or kind.startswith("import.jsonl"):
        return False
    from tapehead.session import session_kinds

    return kind in session_kinds()


def item_text(item: Item) -> str:
    if item.type != "call":
        return item.text or ""
    arguments = item.arguments
    if not isinstance(arguments, dict):
        return arguments if isinstance(arguments, str) else _value_text(arguments)
    return "\n".join(f"{name}: {_value_text(value)}" for name, value in arguments.items())


def _value_text(value: object) -> str:
    if isinstance(value, str):
        return value.replace("\n", "\n  ")
    return jsontext.dumps_parsed(value).decode()


def item_title(item: Item) -> str:
    return _title(item) + " (taken back)" * item.taken_back


def _title(item: Item) -> str:
    if item.type == "call":
        return f"call {item.name}"
    if item.type == "result":
        return ("error" if item.error else "result") + (f" of {item.name}" if item.name else "")
    if item.type == "file":
        return f"file {item.name}"
    if item.type == "message":
        return item.role or "message"
    return _TITLES.get(item.type, item.type)
