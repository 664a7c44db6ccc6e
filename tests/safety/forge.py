"""Builds tapes byte by byte from spec/format.md, with valid checksums around whatever it is given."""

import struct

import xxhash
import zstandard

DATA, SEAL, MARK, REPAIR, PARITY = 1, 2, 3, 4, 5
ZSTD, REFERENCES, STARTS_WINDOW, CLOSING, SKIPPABLE = 0x01, 0x02, 0x08, 0x10, 0x20
HEADER_SIZE, CHUNK_OVERHEAD, END = 40, 41, b"\xa5"
MIB = 1 << 20
RAW_SIZE_MAX, STORED_SIZE_MAX, WINDOW_SIZE_MAX = 272 * MIB, 288 * MIB, 16 * MIB
TIME_MIN, TIME_MAX = -62_135_596_800 * 10**6, 253_402_300_799 * 10**6
ZSTD_START = b"\x28\xb5\x2f\xfd\x00\x68"

TAPE_ID = bytes(range(16, 32))
SALT = int.from_bytes(TAPE_ID[:5], "little")

_SMALL_AND_QUICK = zstandard.ZstdCompressionParameters(
    window_log=10, hash_log=8, chain_log=8, strategy=zstandard.STRATEGY_FAST, write_content_size=False
)


def checksummed(covered):
    return covered + struct.pack("<Q", xxhash.xxh3_64_intdigest(covered))


def label(meta=b"{}"):
    return checksummed(struct.pack("<8sIHHH16sq", b"\x89TAPE\r\n\x1a", 50 + len(meta), 1, 0, 0, TAPE_ID, 0) + meta)


def varint(value):
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def frame(payload=b"", kind=b"event", step=0):
    """With `kind` None, the frame has the kind of the one before."""
    start = varint(len(payload) * 2 + (kind is not None)) + varint(2 * step if step >= 0 else -2 * step - 1)
    return start + (b"" if kind is None else bytes([len(kind)]) + kind) + payload


def header_checksum(fields, offset, salt=SALT):
    digest = xxhash.xxh3_64_intdigest(bytes(fields) + struct.pack("<Q", offset))
    return ((digest ^ salt) % 2**40).to_bytes(5, "little")


def seal_body(ordinal=1, links=(), entries=()):
    """A seal that lists no kinds, and lets no filter skip its segment."""
    fields = struct.pack("<QQqqBBB", ordinal, 0, TIME_MIN, TIME_MAX, len(links), len(entries), 255)
    pairs = [struct.pack("<QQ", *link) for link in links] + [struct.pack("<II", *entry) for entry in entries]
    return fields + b"".join(pairs)


def zstd_blocks(literal=b"", zeros=0):
    """Blocks that decompress to `literal` and then `zeros` zeros, at 4 bytes for each 128 KiB of those."""
    block = 128 * 1024
    out = [(len(literal) << 3).to_bytes(3, "little") + literal] if literal else []
    out += [(min(block, zeros - at) << 3 | 2).to_bytes(3, "little") + b"\0" for at in range(0, zeros, block)]
    return b"".join(out)


class Forge:
    """A tape in the making. Each field of a header is right unless it is given."""

    def __init__(self):
        self.bytes = bytearray(label())
        self.number = self.epoch = 0
        self._seals = []
        self._stream = None

    def __len__(self):
        return len(self.bytes)

    def header(self, type=DATA, flags=0, *, body=b"", count=0, salt=SALT, end=END, **given):
        offset = len(self)
        stored = given.pop("stored", len(body))
        fields = {
            "type": (type, 1),
            "flags": (flags, 1),
            "stored": (stored, 4),
            "raw": (stored, 4),
            "count": (count, 3),
            "epoch": (self.epoch, 1),
            "first": (self.number, 6),
            "synced": (offset, 6),
            "checksum": (xxhash.xxh3_64_intdigest(body), 8),
        }
        packed = b"".join(
            (given.pop(name, value) % 256**size).to_bytes(size, "little") for name, (value, size) in fields.items()
        )
        self.bytes += packed + header_checksum(packed, given.pop("offset", offset), salt) + end
        assert not given, given
        self.number += count
        self.epoch += type == REPAIR
        return offset

    def chunk(self, type=DATA, flags=0, *, body=b"", last=END, **given):
        offset = self.header(type, flags, body=body, **given)
        self.bytes += body + last
        return offset

    def plain(self, *payloads, **given):
        return self.chunk(body=b"".join(map(frame, payloads)), **{"count": len(payloads), **given})

    def compress(self, raw, starts):
        if starts or self._stream is None:
            self._stream = zstandard.ZstdCompressor(compression_params=_SMALL_AND_QUICK).compressobj()
        return self._stream.compress(raw) + self._stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)

    def zstd(self, *payloads, starts=True, **given):
        raw = b"".join(map(frame, payloads))
        fields = {"body": self.compress(raw, starts), "raw": len(raw), "count": len(payloads), **given}
        return self.chunk(DATA, ZSTD | STARTS_WINDOW * starts, **fields)

    def references(self, table, literals, expansion=b"", *, frame=None, **given):
        """`table` has (at, size, chunk, back, position) rows. `frame` takes the place of the compressed literals."""
        body = struct.pack("<QI", xxhash.xxh3_64_intdigest(expansion), len(table))
        body += b"".join(struct.pack("<IIQII", *row) for row in table) + (frame or zstandard.compress(literals))
        raw = len(literals) + sum(row[1] for row in table)
        return self.chunk(DATA, REFERENCES, body=body, **{"raw": raw, "count": 1, **given})

    def seal(self, entries=(), **given):
        """`entries` are (offset, number) pairs."""
        links, before = [], len(self._seals)
        while before:
            links.append(self._seals[before - 1])
            before &= before - 1
        back = [((len(self) - offset) % 2**32, (self.number - number) % 2**32) for offset, number in entries]
        self._seals.append((len(self), self.number))
        return self.chunk(SEAL, body=seal_body(len(self._seals), links, back), **given)

    def close(self):
        self.chunk(MARK, CLOSING)
        return self

    def save(self, path):
        path.write_bytes(self.bytes)
        return path
