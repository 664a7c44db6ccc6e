"""Takes MessagePack apart one level at a time, and puts it together again."""

import base64
import math
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import DecodeError, Raw
from msgspec.msgpack import Decoder, Encoder, Ext

encode = Encoder().encode
decode = Decoder().decode
_split = Decoder(list[Raw]).decode
_skip = Decoder(Raw).decode


def is_array(data: bytes) -> bool:
    return 0x90 <= data[0] <= 0x9F or data[0] in (0xDC, 0xDD)


def is_map(data: bytes) -> bool:
    return 0x80 <= data[0] <= 0x8F or data[0] in (0xDE, 0xDF)


def is_ext(data: bytes) -> bool:
    return 0xC7 <= data[0] <= 0xC9 or 0xD4 <= data[0] <= 0xD8


def elements(array: bytes) -> list[bytes]:
    return list(map(bytes, _split(array)))


def pairs(mapping: bytes) -> list[tuple[bytes, bytes]]:
    """Read as an array of twice the length, since a key need not be hashable."""
    size = {0xDE: 3, 0xDF: 5}.get(mapping[0], 1)
    count = int.from_bytes(mapping[1:size]) if size > 1 else mapping[0] & 0x0F
    flat = elements(_header(0x90, 0xDC, 2 * count) + mapping[size:])
    return list(zip(flat[::2], flat[1::2], strict=True))


def ext_parts(data: bytes) -> tuple[int, bytes] | None:
    """An extension's code and content, if that is MessagePack again, as all of LangGraph's are."""
    try:
        ext = decode(data)
        return (ext.code, bytes(_skip(ext.data))) if isinstance(ext, Ext) else None
    except DecodeError:
        return None


def array_of(items: Sequence[bytes]) -> bytes:
    return b"".join([_header(0x90, 0xDC, len(items)), *items])


def scalar_node(data: bytes) -> Any:
    value = decode(data)
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if not isinstance(value, bytes):
        return value
    try:
        # Text stays readable, to people and to scrub. A control byte suggests that its length matters.
        if (text := value.decode()).replace("\n", "").replace("\r", "").replace("\t", "").isprintable():
            return {"$text": text}
    except UnicodeDecodeError:
        pass
    return {"$bytes": base64.b64encode(value).decode()}


def opaque_node(data: bytes) -> Any:
    return {"$msgpack": base64.b64encode(data).decode()}


def is_tagged(mapping: dict[str, Any]) -> bool:
    return len(mapping) == 1 and next(iter(mapping)).startswith("$")


def from_node(node: Any, load: Callable[[int], bytes]) -> bytes:
    """The MessagePack that a node stands for. `load` gives that of a frame."""

    def build(node: Any) -> Any:
        if isinstance(node, list):
            return [build(item) for item in node]
        if not isinstance(node, dict):
            return node
        if not is_tagged(node):
            return {key: build(value) for key, value in node.items()}
        match next(iter(node.items())):
            case "$ref", seq:
                return Raw(load(seq))
            case "$ext", [code, content]:
                return Ext(code, encode(build(content)))
            case "$map", items:
                flat = (encode(build(part)) for pair in items for part in pair)
                return Raw(b"".join([_header(0x80, 0xDE, len(items)), *flat]))
            case "$float", text:
                return float(text)
            case "$text", text:
                return text.encode()
            case "$bytes", text:
                return base64.b64decode(text)
            case "$msgpack", text:
                return Raw(base64.b64decode(text))
        raise ValueError(f"{next(iter(node))!r} is no tag of a stored value")

    return encode(build(node))


def _header(short: int, long: int, count: int) -> bytes:
    if count < 16:
        return bytes([short | count])
    return bytes([long]) + count.to_bytes(2) if count < 1 << 16 else bytes([long + 1]) + count.to_bytes(4)
