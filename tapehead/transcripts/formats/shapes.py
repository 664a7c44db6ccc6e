"""Bring fields into the shape that a provider takes, so that one odd block does not cost a whole message."""

from typing import Any

from tapehead.messages import DIALECTS, Json, json_text

_TEXT_TYPES = ("text", "input_text", "output_text")
_NEEDS = dict.fromkeys(_TEXT_TYPES, ("text",)) | {"tool_use": ("id", "name"), "tool_result": ("tool_use_id",)}


def blocks(content: list[Any], dialect: str) -> list[Json]:
    """The blocks that can be sent, of a known type or not. Of another provider's, only text is carried over."""
    foreign = DIALECTS[dialect].foreign
    own_text = "input_text" if "text" in foreign else "text"
    return [
        {"type": own_text, "text": block["text"]} if block["type"] in foreign else block
        for block in filter(_is_block, content)
        if block["type"] in _TEXT_TYPES or block["type"] not in foreign
    ]


def _is_block(value: Any) -> bool:
    if not isinstance(value, dict) or not isinstance(value.get("type"), str):
        return False
    for key in _NEEDS.get(value["type"], ()):  # noqa: SIM110 - a generator costs more than the test
        if not isinstance(value.get(key), str):
            return False
    return True


def text(value: Any) -> str:
    """Text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else "" if value is None else json_text(value)


def output(value: Any, dialect: str) -> str | list[Json]:
    """What a tool returned: its blocks if it is made of them, and otherwise text."""
    return blocks(value, dialect) if isinstance(value, list) and all(map(_is_block, value)) else text(value)
