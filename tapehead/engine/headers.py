"""Finds chunk headers in a file, where no length can be trusted."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from tapehead._scan import ffi, lib
from tapehead.engine.disk import Readable
from tapehead.format import Place

HEADER_SIZE: int = lib.TH_HEADER_SIZE
CHUNK_OVERHEAD: int = lib.TH_CHUNK_OVERHEAD

_READ_SIZE_MAX = 1024 * 1024


class Header(NamedTuple):
    offset: int
    end: int
    type: int
    epoch: int
    first: int
    synced: int
    checksum: int
    salt: int

    @property
    def is_repair(self) -> bool:
        return bool(self.type == lib.TH_REPAIR)

    @property
    def is_parity(self) -> bool:
        return bool(self.type == lib.TH_PARITY)

    @property
    def is_mark(self) -> bool:
        return bool(self.type == lib.TH_MARK)

    @property
    def next_epoch(self) -> int:
        return (self.epoch + self.is_repair) % 256

    @property
    def place(self) -> Place:
        return Place(self.offset, self.first)


def _header(h: Any) -> Header:
    end = h.offset + h.stored + CHUNK_OVERHEAD
    return Header(h.offset, end, h.type, h.epoch, h.first, h.synced, h.checksum, h.salt)


def blocks(file: Readable, offset: int, end: int, width: int) -> Iterator[tuple[int, bytes]]:
    """[offset, end) as offsets and bytes, overlapping so that any `width` bytes lie whole in exactly one block."""
    read_size = 1024  # what is sought is usually near
    while end - offset >= width:
        data = file.read(offset, min(read_size, end - offset))
        if len(data) < width:
            return
        yield offset, data
        offset += len(data) - width + 1
        read_size = min(read_size * 4, _READ_SIZE_MAX)


def forwards(file: Readable, salt: int | None, offset: int, end: int) -> Iterator[Header]:
    """Each valid header within [offset, end), found byte by byte. With no salt, any salt will do."""
    found = ffi.new("th_header *")
    for base, data in blocks(file, offset, end, HEADER_SIZE):
        buffer, at = ffi.from_buffer("uint8_t[]", data), 0
        while (
            lib.th_find_any_header(buffer + at, len(data) - at, base + at, found)
            if salt is None
            else lib.th_find_header(buffer + at, len(data) - at, base + at, salt, found)
        ):
            at = found.offset - base + 1
            yield _header(found)


def displacement(file: Readable, salt: int, offset: int, end: int) -> int | None:
    """How many foreign bytes precede the header that was made for `offset`. None if it is not found before `end`."""
    for base, data in blocks(file, offset, end, HEADER_SIZE):
        if (found := lib.th_find_displaced_header(data, len(data), offset, salt)) < len(data):
            return int(base + found - offset)
    return None


def parse(data: bytes, salt: int, offset: int) -> Header | None:
    found = ffi.new("th_header *")
    return _header(found) if lib.th_find_header(data, len(data), offset, salt, found) else None


def at(file: Readable, salt: int, offset: int) -> Header | None:
    return parse(file.read(offset, HEADER_SIZE), salt, offset)


def clear_seals(file: Readable, salt: int, offset: int, end: int) -> Iterator[Header]:
    """The headers of seals that are clear of every void, from `end` back to `offset`."""
    return _clear_chunks(file, salt, offset, end, lib.TH_SEAL, ffi.new("th_vouch *", {"epoch": -1}), 64 * 1024)


def last_parity(file: Readable, salt: int, offset: int, end: int, epoch: int) -> Header | None:
    """The last parity header in [offset, end) that no void covers. `end` must be in `epoch`, and in no void."""
    vouch = ffi.new("th_vouch *", {"synced": end, "epoch": epoch})
    return next(_clear_chunks(file, salt, offset, end, lib.TH_PARITY, vouch, 16 * 1024), None)


def _clear_chunks(
    file: Readable, salt: int, offset: int, end: int, sort: int, vouch: Any, read_size: int
) -> Iterator[Header]:
    found = ffi.new("th_header *")
    while end - offset >= HEADER_SIZE:
        base = max(offset, end - read_size)
        data = file.read(base, end - base)
        size = len(data)
        while lib.th_find_clear_chunk(data, size, base, salt, sort, vouch, found):
            size = found.offset - base + HEADER_SIZE - 1
            yield _header(found)
        end = base + HEADER_SIZE - 1
        read_size = min(read_size * 2, _READ_SIZE_MAX)


def seal_body(file: Readable, salt: int, offset: int) -> tuple[Place, bytes] | None:
    """The body of the seal at `offset`, if that chunk is whole."""
    found = ffi.new("th_header *")
    data = file.read(offset, 1024)
    whole = lib.th_read_chunk(data, len(data), offset, salt, found)
    if found.type != lib.TH_SEAL:
        return None
    if not whole and len(data) < found.stored + CHUNK_OVERHEAD:
        data = file.read(offset, found.stored + CHUNK_OVERHEAD)
        whole = lib.th_read_chunk(data, len(data), offset, salt, found)
    return (Place(offset, found.first), data[HEADER_SIZE : HEADER_SIZE + found.stored]) if whole else None


def infer_salt(file: Readable, end: int) -> int | None:
    """The salt that most headers agree on, for a tape whose label is lost.

    A tape inside a payload gets no votes, since its headers lie at the wrong offsets. A stale block of
    another tape gets some, which is why all of them are counted.
    """
    votes: Counter[int] = Counter()
    recent: dict[int, None] = {}
    for header in forwards(file, None, 0, end):
        if header.salt in recent or header.salt in votes:
            votes[header.salt] += 1
        elif header.first == 0 and header.synced == header.offset:
            votes[header.salt] = 0  # a tape's first chunk, which may be its only one
        if len(recent) > 65536:
            recent.clear()
        recent[header.salt] = None
    return votes.most_common(1)[0][0] if votes else None
