"""The body of a chunk with references: a table of them, and the literal bytes that lie between."""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import xxhash
import zstandard

from tapehead.format.codec import decompress_exactly

Bytes = bytes | bytearray | memoryview

COUNT_MAX = 65_536
LITERAL_SIZE_MAX = 64 * 1024 * 1024

_LEAD = struct.Struct("<QI")
_REFERENCE = struct.Struct("<IIQII")


class Reference(NamedTuple):
    """The `size` raw bytes from `at` on are the literal bytes of the chunk at `chunk`, from `position` on."""

    at: int
    size: int
    chunk: int
    """0 stands for the chunk that holds the reference."""
    back: int
    """How far before `chunk` its window starts."""
    position: int


class Body(NamedTuple):
    checksum: int
    references: list[Reference]
    literal_size: int
    compressed: Bytes

    def literals(self) -> bytes | None:
        return decompress_exactly(self.compressed, self.literal_size)


def cost_max(raw: int) -> int:
    """How many bytes a chunk of `raw` bytes may ask its reader to read and decompress for its sources."""
    return LITERAL_SIZE_MAX * 2 + 16 * raw


def checksum(raw: Bytes) -> int:
    return xxhash.xxh3_64_intdigest(raw)


def gaps(references: Sequence[Reference], raw: int) -> Iterator[tuple[int, int]]:
    """The start and stop of each stretch of the raw bytes that no reference covers."""
    start = 0
    for reference in references:
        yield start, reference.at
        start = reference.at + reference.size
    yield start, raw


def without(references: Sequence[Reference], raw: memoryview) -> bytes:
    return b"".join(raw[start:stop] for start, stop in gaps(references, len(raw)))


def encode(references: Sequence[Reference], raw: memoryview, compressor: zstandard.ZstdCompressor) -> bytes:
    table = (_REFERENCE.pack(*reference) for reference in references)
    return b"".join([_LEAD.pack(checksum(raw), len(references)), *table, compressor.compress(without(references, raw))])


def decode(body: Bytes, raw: int) -> Body | None:
    """None unless the table fits a chunk of `raw` bytes. Nothing is decompressed yet."""
    if len(body) < _LEAD.size:
        return None
    expected, count = _LEAD.unpack_from(body)
    end = _LEAD.size + count * _REFERENCE.size
    if not 1 <= count <= COUNT_MAX or end > len(body):
        return None
    references = [Reference(*fields) for fields in _REFERENCE.iter_unpack(body[_LEAD.size : end])]
    sizes = [stop - start for start, stop in gaps(references, raw)]
    if min(sizes) < 0 or not 1 <= sum(sizes) <= LITERAL_SIZE_MAX:
        return None
    return Body(expected, references, sum(sizes), body[end:])
