"""Copies of JSON values: from callers' objects on the way in, and fit to send on the way out."""

import os
from collections.abc import Mapping, Sequence, Set, ValuesView
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec

from tapehead.format import encodable, jsontext

# What the SDKs' parsing helpers add to a response. The providers refuse it in a request.
_SDK_ONLY = frozenset({"parsed", "parsed_arguments", "parsed_output"})


def clean(value: Any) -> Any:
    """A deep copy in which lone surrogates, which UTF-8 cannot carry, are U+FFFD."""
    if type(value) is str:
        return value if value.isascii() else encodable(value)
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
    if isinstance(value, datetime):  # such as when a response's container expires
        return value.isoformat()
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


def plain_output(output: Any) -> Any:
    """A tool's output as JSON's own types. Raises TypeError for what has no such form."""
    if isinstance(output, str | set | frozenset):  # text needs nothing, and a set alone is refused as in release 1
        return output
    converted = msgspec.to_builtins(output, str_keys=True, builtin_types=(bytes, bytearray), enc_hook=_plain_object)
    return json_text(converted) if isinstance(converted, str) else converted  # a date is JSON, and not prose


def rough_text(output: Any) -> str:
    """For an output that `plain_output` refuses: JSON in which each value that has no form there is its own text."""
    import json

    def rough(value: Any) -> Any:
        try:
            return _plain_object(value)
        except TypeError:
            return list(value) if isinstance(value, Set | Sequence | ValuesView) else str(value)

    with suppress(TypeError, ValueError, RecursionError):
        made = msgspec.to_builtins(output, str_keys=True, builtin_types=(bytes, bytearray), enc_hook=rough)
        if isinstance(made, dict | list | tuple) and not isinstance(output, set | frozenset):
            return json.dumps(made, default=str, ensure_ascii=False, separators=(",", ":"))
    return str(output)


def _plain_object(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        is_sdks = type(value).__module__.partition(".")[0] in ("anthropic", "openai")
        return plain(value) if is_sdks else value.model_dump(mode="json", by_alias=True, warnings=False)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    for base in (str, int, float):
        if isinstance(value, base):
            return base(value)
    raise TypeError(f"{type(value).__name__} has no form in JSON")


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
