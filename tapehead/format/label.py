"""The label that starts every tape."""

import struct
from typing import Any

import msgspec
import xxhash

from tapehead.format import jsontext
from tapehead.format.limits import LABEL_SIZE_MAX

MAGIC = b"\x89TAPE\r\n\x1a"
VERSION = 1
ID_SIZE = 16

# Every version keeps the magic, the size, the version and the closing checksum where they are, so that
# a newer tape can be told from a damaged one.
_LEAD = struct.Struct("<8sIH")
_FIELDS = struct.Struct("<8sIHHH16sq")
_CHECKSUM_SIZE = 8
LEAD_SIZE = _LEAD.size


class BadLabelError(ValueError):
    """The bytes are no label."""


class NewerLabelError(ValueError):
    """The label is sound, and asks for something that this release lacks."""


class Label(msgspec.Struct, frozen=True):
    """A tape's id and metadata. `size` is the label's length, and so the offset of the first chunk."""

    id: str
    created: float
    meta: dict[str, Any]
    version: int
    size: int

    @property
    def salt(self) -> int:
        return int.from_bytes(bytes.fromhex(self.id[:10]), "little")


def encode_label(tape_id: bytes, created: float, meta: dict[str, Any]) -> bytes:
    if not isinstance(meta, dict):
        raise TypeError(f"meta must be a dict, not {type(meta).__name__}")
    text = jsontext.dumps(meta)
    size = _FIELDS.size + len(text) + _CHECKSUM_SIZE
    if size > LABEL_SIZE_MAX:
        raise ValueError(
            f"meta makes a label of {size:,} bytes, and the limit is {LABEL_SIZE_MAX:,}. Put it in a frame."
        )
    covered = _FIELDS.pack(MAGIC, size, VERSION, 0, 0, tape_id, round(created * 1e6)) + text
    return covered + _checksum(covered)


def declared_label_size(start: bytes) -> int:
    """How many bytes `decode_label` will want, given the file's first few."""
    return min(_LEAD.unpack_from(start)[1], LABEL_SIZE_MAX) if len(start) >= _LEAD.size else 0


def resembles_label(start: bytes) -> bool:
    """Whether the file starts with the magic, give or take a byte."""
    return sum(a == b for a, b in zip(start, MAGIC, strict=False)) >= len(MAGIC) - 1


def decode_label(start: bytes) -> Label:
    if len(start) < _LEAD.size:
        raise BadLabelError
    magic, size, version = _LEAD.unpack_from(start)
    if magic != MAGIC or not _LEAD.size + _CHECKSUM_SIZE <= size <= min(len(start), LABEL_SIZE_MAX):
        raise BadLabelError
    covered = start[: size - _CHECKSUM_SIZE]
    if _checksum(covered) != start[len(covered) : size]:
        raise BadLabelError
    if version > VERSION:
        raise NewerLabelError(f"format version {version}")
    if version < 1 or len(covered) < _FIELDS.size:
        raise BadLabelError
    *_, incompatible, tape_id, created = _FIELDS.unpack_from(covered)
    if incompatible:
        raise NewerLabelError(f"the incompatible flags {incompatible:#06x}")
    try:
        meta = jsontext.loads(covered[_FIELDS.size :])
    except ValueError:
        raise BadLabelError from None
    if not isinstance(meta, dict):
        raise BadLabelError
    return Label(tape_id.hex(), created / 1e6, meta, version, size)


def _checksum(covered: bytes) -> bytes:
    return xxhash.xxh3_64_intdigest(covered).to_bytes(_CHECKSUM_SIZE, "little")
