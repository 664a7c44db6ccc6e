"""Copies of JSON values: from callers' objects on the way in, and fit to send on the way out."""

from collections.abc import Mapping
from typing import Any

from tapehead.format import encodable, jsontext

# What the SDKs' parsing helpers add to a response. The providers refuse it in a request.
_SDK_ONLY = frozenset({"parsed", "parsed_arguments", "parsed_output"})


def clean(value: Any) -> Any:
    """A deep copy in which lone surrogates, which UTF-8 cannot carry, are U+FFFD."""
    root = [value]
    todo: list[Any] = [root]  # not recursive, since a transcript may nest as deep as JSON can be parsed
    for holder in todo:
        if type(holder) is list:
            items: Any = enumerate(holder)
        else:
            if not "".join(holder).isascii():
                renamed = {encodable(key): item for key, item in holder.items()}
                holder.clear()
                holder.update(renamed)
            items = holder.items()
        for key, item in items:
            kind = type(item)
            if kind is str:
                if not item.isascii():
                    holder[key] = encodable(item)
            elif kind is dict or kind is list:
                holder[key] = copy = item.copy()
                todo.append(copy)
    return root[0]


def plain(value: Any) -> Any:
    """A deep copy in which an SDK's objects are the dicts that it would send for them."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "model_dump"):
        return _sent_form(value, value.model_dump(by_alias=True, exclude_unset=True, warnings=False))
    return value


def _sent_form(value: Any, dumped: Any) -> Any:
    """Drop null and SDK-only fields from the models in a dump, but not from a tool's own input."""
    if isinstance(value, list) and isinstance(dumped, list):
        return [_sent_form(*pair) for pair in zip(value, dumped, strict=True)]
    if hasattr(value, "model_dump") and isinstance(dumped, dict):
        return {
            key: _sent_form(getattr(value, key, None), item)
            for key, item in dumped.items()
            if item is not None and key not in _SDK_ONLY
        }
    return plain(dumped)


def encode(value: Any) -> bytes:
    """JSON for a value that may hold an SDK's objects."""
    try:
        return jsontext.dumps(value)
    except TypeError:
        return jsontext.dumps(plain(value))


def json_text(value: Any) -> str:
    """The text of a value that was parsed from JSON."""
    return jsontext.dumps_parsed(value).decode()


def is_blank(text: object) -> bool:
    return not isinstance(text, str) or not text or text.isspace()
