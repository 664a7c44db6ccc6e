"""Parity chunks: what one covers, and what it restores. cext/parity.c makes their bodies."""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import xxhash

from tapehead._scan import ffi, lib
from tapehead.engine import headers
from tapehead.engine.disk import Readable
from tapehead.engine.headers import CHUNK_OVERHEAD, HEADER_SIZE, Header
from tapehead.engine.healing.overlay import Overlay, xor
from tapehead.engine.healing.survey import END_BYTE, Range, Start, Survey, body_holds, label_of, within, without
from tapehead.engine.scan import Parser
from tapehead.errors import UnsupportedVersionError
from tapehead.format import Place

REACH = 16 * 1024 * 1024
"""How far back a writer goes to cover what earlier ones left uncovered."""

_FIELDS = struct.Struct("<HHB")
_RANGE_SIZE, _HASH_SIZE = 10, 4
# With these, no chunk can ask for more memory or work than its own size justifies.
_BODY_SIZE_MAX = 16 * 1024 * 1024
_BLOCK_SIZE_MIN = 32
_ROWS_MAX = 128
_REMADE_MAX = 3  # `remake_ends` tries this many of the last faults, and this many chunks in each
# The type and flags of a parity chunk and of a closing mark, as a u16.
_LEADS = (0x2000 | lib.TH_PARITY, 0x1000 | lib.TH_MARK)


class Parity(NamedTuple):
    """The ranges' bytes, joined, are cut into blocks, and the blocks into rows. `rows_xor` is the rows' XOR."""

    block_size: int
    ranges: list[Range]
    size: int
    hashes: bytes
    rows_xor: bytes

    def places(self, start: int, size: int) -> Iterator[Range]:
        """Where some of the joined bytes lie in the file."""
        for offset, end in self.ranges:
            if max(start, 0) < min(start + size, end - offset):
                yield offset + max(start, 0), min(offset + start + size, end)
            start -= end - offset

    def read(self, file: Readable, start: int, size: int) -> bytes:
        return b"".join(file.read(at, end - at).ljust(end - at, b"\0") for at, end in self.places(start, size))

    def confirms(self, start: int, block: bytes) -> bool:
        at = start // self.block_size * _HASH_SIZE
        return xxhash.xxh3_64_digest(block)[: -_HASH_SIZE - 1 : -1] == self.hashes[at : at + _HASH_SIZE]

    def blocks(self, file: Readable) -> Iterator[tuple[int, bytes]]:
        """Each block's start among the joined bytes, and what the file has there."""
        for first in range(0, self.size, len(self.rows_xor)):
            row = self.read(file, first, len(self.rows_xor))
            for at in range(0, len(row), self.block_size):
                yield first + at, row[at : at + self.block_size]


def read_parity(file: Readable, header: Header) -> Parity | None:
    """What a parity chunk says, if it is whole and well formed."""
    stored = header.end - header.offset - CHUNK_OVERHEAD
    if not _FIELDS.size <= stored <= _BODY_SIZE_MAX or not body_holds(file, header):
        return None
    body = file.read(header.offset + HEADER_SIZE, stored)
    block_size, columns, range_count = _FIELDS.unpack_from(body)
    ranges, end, hashes_at = [], 0, _FIELDS.size + range_count * _RANGE_SIZE
    for at in range(_FIELDS.size, hashes_at, _RANGE_SIZE):
        if (offset := int.from_bytes(body[at : at + 6], "little")) < end:
            return None
        ranges.append((offset, end := offset + int.from_bytes(body[at + 6 : at + _RANGE_SIZE], "little")))
    size, row_size = sum(stop - start for start, stop in ranges), block_size * columns
    if end > header.offset or block_size < _BLOCK_SIZE_MIN or not 0 < size <= _ROWS_MAX * row_size:
        return None
    xor_at = hashes_at + -(-size // block_size) * _HASH_SIZE
    if stored != xor_at + row_size:
        return None
    return Parity(block_size, ranges, size, body[hashes_at:xor_at], body[xor_at:])


def uncovered(
    file: Readable, salt: int, end: int, epoch: int, size: int, reach: int = REACH
) -> tuple[bytes, list[Range]]:
    """The bytes that a parity chunk at `end` should cover, and their ranges: all that is sound since the last one.

    They are read once and checked in memory, so that parity is made from the very bytes that were checked.
    Faults are judged by the file's first `size` bytes.
    """
    lowest = max(0, end - reach)
    first = headers.last_parity(file, salt, lowest, end, epoch)
    if lowest and not (first := first or min(headers.clear_seals(file, salt, lowest, end), default=None)):
        return b"", []
    offset, view = first.offset if first else 0, Overlay(file, size)
    view.hold(offset, file.read(offset, end - offset))
    if first:
        start = Start(first.place, first.epoch)
    else:
        label = label_of(view)
        start = Start(Place(label.size if label else 0, 0))
    parser = Parser(view, salt, start.place, size, end, epoch=start.epoch)
    try:
        holes = [(each.offset, each.end) for each in parser.skim()]
    except UnsupportedVersionError:
        return b"", []
    ranges = without(offset, min(end, parser.result().end.offset), holes)[1 - lib.TH_RANGES_MAX :]
    return b"".join(view.read(at, stop - at) for at, stop in ranges), ranges


def covering(survey: Survey) -> Iterator[Parity]:
    """The parity that covers faults, last first, since each chunk may first have to restore the one before it."""
    waiting, view = survey.parity[:], survey.view
    while waiting:
        header = waiting.pop()
        if survey.is_outside_voids(header) and (parity := read_parity(view, header)):
            if any(any(within(survey.faults, *each)) for each in parity.ranges):
                yield parity
            earlier = headers.at(view, survey.salt, parity.ranges[0][0])
            if earlier and earlier.is_parity and not (waiting and waiting[-1].offset >= earlier.offset):
                waiting.append(earlier)
        while waiting and waiting[-1].end > header.offset:  # no whole chunk has a header inside
            waiting.pop()


def restore_blocks(survey: Survey, parity: Parity, copies: Sequence[Readable]) -> None:
    """Put in each bad block that a copy has, or that is the only bad one in its column."""
    view, row_size = survey.view, len(parity.rows_xor)
    # One bad block for each column. If a column has several, the block that is worked out fails its hash below.
    bad: dict[int, tuple[int, bytes]] = {}
    for start, block in parity.blocks(view):
        if parity.confirms(start, block):
            continue
        offered = (parity.read(copy, start, len(block)) for copy in copies)
        if found := next((each for each in offered if parity.confirms(start, each)), None):
            _put(survey, parity, start, found)
        else:
            bad[start % row_size] = start, block
    changes = parity.rows_xor
    for first in range(0, parity.size if bad else 0, row_size):
        changes = xor(changes, parity.read(view, first, row_size))
    for column, (start, block) in bad.items():
        if parity.confirms(start, restored := xor(block, changes[column : column + len(block)])):
            _put(survey, parity, start, restored)


def _put(survey: Survey, parity: Parity, start: int, block: bytes) -> None:
    for offset, end in parity.places(start, len(block)):
        for at, stop in within(survey.faults, offset, end):
            survey.view.put_bytes(at, block[at - offset : stop - offset])
        block = block[end - offset :]


def remake_ends(survey: Survey) -> None:
    """Restore the last parity chunk and the closing mark. No parity covers them, but they can be worked out again."""
    view = survey.view
    for offset, end in survey.faults[-_REMADE_MAX:]:
        for _ in range(_REMADE_MAX):
            if not (found := _nearly_valid(view, survey.salt, offset)):
                break
            header, data = found
            if header.end > end or not survey.is_outside_voids(header):
                break
            view.put_bytes(offset, data)
            # A chunk that a crash cut short must not be completed, since a repair may lie where its end would be.
            # If a chunk of the same epoch follows it, it was not cut.
            last, after = view.read(header.end - 1, 1), headers.at(view, survey.salt, header.end)
            is_followed = after is not None and after.epoch == header.epoch
            if header.is_parity and (is_followed or header.end == view.size()) and not body_holds(view, header):
                _remake_body(survey, header)
            if xor(last, END_BYTE)[0].bit_count() == 1 or is_followed:
                view.put_bytes(header.end - 1, END_BYTE)
            offset = header.end


def _nearly_valid(file: Readable, salt: int, offset: int) -> tuple[Header, bytes] | None:
    """The header of a parity chunk or a closing mark, if it is valid but for one bit at most."""
    data = file.read(offset, HEADER_SIZE)
    value = int.from_bytes(data, "little")
    if len(data) == HEADER_SIZE and any((value & 0xFFFF ^ lead).bit_count() <= 1 for lead in _LEADS):
        for flip in (0, *(1 << bit for bit in range(8 * HEADER_SIZE))):
            data = (value ^ flip).to_bytes(HEADER_SIZE, "little")
            if (value ^ flip) & 0xFFFF in _LEADS and (header := headers.parse(data, salt, offset)):
                return header, data
    return None


def _remake_body(survey: Survey, header: Header) -> None:
    view, stored = survey.view, header.end - header.offset - CHUNK_OVERHEAD
    reach = min(2 * REACH, _ROWS_MAX * stored)
    data, ranges = uncovered(view, survey.salt, header.offset, header.epoch, view.size(), reach)
    if data and lib.th_parity_size(len(data), len(ranges)) == stored:
        body, sizes = ffi.new("uint8_t[]", stored), [(offset, end - offset) for offset, end in ranges]
        lib.th_parity_write(body, sizes, len(sizes), data, len(data), b"", 0)
        if xxhash.xxh3_64_intdigest(made := bytes(ffi.buffer(body))) == header.checksum:
            view.put_bytes(header.offset + HEADER_SIZE, made)
