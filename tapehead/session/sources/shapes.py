"""Bring fields into the shape that a provider takes, so that one odd block does not cost a whole message."""

from typing import Any

from tapehead.session.events import Json
from tapehead.session.values import json_text

_TEXT_TYPES = ("text", "input_text", "output_text")


def blocks(content: list[Any]) -> list[Json]:
    """The blocks that have a type, known or not, and text if their type needs it."""
    return [
        block
        for block in content
        if isinstance(block, dict)
        and isinstance(block.get("type"), str)
        and (block["type"] not in _TEXT_TYPES or isinstance(block.get("text"), str))
    ]


def text(value: Any) -> str:
    """Text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else "" if value is None else json_text(value)


def output(value: Any) -> str | list[Json]:
    """What a tool returned: its blocks if it is made of them, and otherwise text."""
    return value if isinstance(value, list) and len(blocks(value)) == len(value) else text(value)
