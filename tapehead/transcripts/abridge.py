"""A short stand-in for a line with very many values. Parsed whole, such a line takes 30 times its size."""

import re
from itertools import count, takewhile
from typing import Any

import msgspec

from tapehead.format import BOM, jsontext
from tapehead.transcripts.records import records

VALUES_MAX = 100_000

_DEPTH_MAX = 6
_ITEMS_MAX = 64
_KEYS_MAX = 256
_COUNTED_SIZE = 1 << 15
_HEAD_SIZE = 1 << 20
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_ABSENT = msgspec.Raw()

# msgspec checks and skips the items of a list that such a Struct has no field for.
_FirstItems = msgspec.defstruct(
    "_FirstItems", [(f"item{n}", msgspec.Raw, _ABSENT) for n in range(_ITEMS_MAX)], array_like=True
)
_first_items = jsontext.loader(_FirstItems)


class _Key(str):
    """A type that msgspec does not know, so that it asks a hook for each key."""


def abridged(line: bytes, values_max: int = VALUES_MAX) -> bytes:
    """The line itself, as a rule. One with too many values keeps its keys and the starts of its lists.

    That is enough to tell a record's format, role and time. A line that is not JSON is cut off instead.
    """
    if _count_values(line) <= values_max:
        return line
    return _outline(line, values_max) or line[:_HEAD_SIZE]


def is_whole(line: bytes) -> bool:
    """Whether the line holds whole objects and nothing else."""
    if _count_values(line) > VALUES_MAX:
        if not line.rstrip(b" \t\r\n\0" + BOM).endswith(b"}"):
            return False
        line = _outline(line, VALUES_MAX) or line
    return bool(records(line, whole=True))


def _count_values(data: bytes) -> int:
    """No fewer than the values in a JSON text."""
    if len(data) <= _COUNTED_SIZE:
        return data.count(b",") + data.count(b"[") + data.count(b"{")
    # Searching is many times quicker than counting, and an image has none of these.
    blocks = (data[at : at + _COUNTED_SIZE] for at in range(0, len(data), _COUNTED_SIZE))
    return sum(block.count(mark) for block in blocks for mark in (b",", b"[", b"{") if mark in block)


def _outline(line: bytes, values_max: int) -> bytes | None:
    # msgspec refuses these three, and none of them changes what kind of record this is.
    line = _SURROGATE.sub(rb"\\u00", line.removeprefix(BOM))
    if not line.isascii():
        line = line.decode("utf-8", "replace").encode()
    try:
        return _prune(jsontext.loader(msgspec.Raw)(line), values_max, _DEPTH_MAX)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None


def _prune(value: msgspec.Raw, values_max: int, depth: int) -> bytes:
    view = memoryview(value)
    opening = bytes(view[:1])
    if opening not in (b"[", b"{") or (len(view) <= _HEAD_SIZE and _count_values(bytes(view)) <= values_max):
        return bytes(view)
    if not depth or values_max <= 0:
        return b"[]" if opening == b"[" else b"{}"
    if opening == b"{":
        members = _first_members(view)
        share = values_max // max(1, len(members))
        pairs = (jsontext.dumps(key) + b":" + _prune(member, share, depth - 1) for key, member in members.items())
        return b"{" + b",".join(pairs) + b"}"
    items = []
    for item in takewhile(len, msgspec.structs.astuple(_first_items(view))):
        items.append(_prune(item, values_max, depth - 1))
        values_max -= 1 + _count_values(items[-1])
    return b"[" + b",".join(items) + b"]"


def _first_members(data: memoryview) -> dict[str, msgspec.Raw]:
    seen, spare = count(), _Key()

    def limit(_: type, key: Any) -> _Key:
        return _Key(key) if next(seen) < _KEYS_MAX else spare  # the rest overwrite one another

    members = msgspec.json.decode(data, type=dict[_Key, msgspec.Raw], dec_hook=limit)
    return {str(key): member for key, member in members.items()}
