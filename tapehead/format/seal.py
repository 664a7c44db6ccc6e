"""Reads the body of a seal. The append path writes it, in cext/segment.c."""

import struct
from typing import NamedTuple

import msgspec

_FIELDS = struct.Struct("<QQqqBBB")
_KIND = struct.Struct("<IB")
_KINDS_UNLISTED = 255


class Place(NamedTuple):
    """The offset of a chunk, and how many frames come before it."""

    offset: int
    number: int


class Seal(msgspec.Struct, frozen=True):
    place: Place
    ordinal: int
    raw: int
    time_min: int
    time_max: int
    links: tuple[Place, ...]
    """Earlier seals, nearest first."""
    entries: tuple[Place, ...]
    """Chunks within the segment at which reading can start, in order."""
    kinds: dict[bytes, int] | None


def decode_seal(body: bytes, place: Place) -> Seal | None:
    """The seal whose chunk lies at `place`, or None if the body is malformed."""
    try:
        ordinal, raw, time_min, time_max, link_count, entry_count, kind_count = _FIELDS.unpack_from(body)
        layout = f"<{2 * link_count}Q{2 * entry_count}I"
        numbers = iter(struct.unpack_from(layout, body, _FIELDS.size))
        pairs = list(zip(numbers, numbers, strict=True))
        kinds = _decode_kinds(body, _FIELDS.size + struct.calcsize(layout), kind_count)
    except struct.error:
        return None
    if not 0 < ordinal < 2**48 or link_count != (ordinal - 1).bit_count():
        return None
    links = [Place(*pair) for pair in pairs[:link_count]]
    entries = [Place(place.offset - back, place.number - fewer) for back, fewer in pairs[link_count:]]
    before = Place(0, 0)
    for after in (*reversed(links), *entries, place):
        if after.offset <= before.offset or after.number < before.number:
            return None
        before = after
    return Seal(place, ordinal, raw, time_min, time_max, tuple(links), tuple(entries), kinds)


def _decode_kinds(body: bytes, at: int, kind_count: int) -> dict[bytes, int] | None:
    if kind_count == _KINDS_UNLISTED:
        return None
    kinds = {}
    for _ in range(kind_count):
        count, size = _KIND.unpack_from(body, at)
        (name,) = struct.unpack_from(f"{size}s", body, at + _KIND.size)
        kinds[name] = count
        at += _KIND.size + size
    return kinds
