"""A reader of the tape format, written from format.md. It shares no code with tapehead.

It holds the whole file in memory, ignores seals and prefers plainness to speed.

    python spec/reference_reader.py run.tape    # prints what the tape holds, as JSON
"""

import json
import struct
import sys
from collections import namedtuple

import xxhash
import zstandard

MAGIC = b"\x89TAPE\r\n\x1a"
DATA, SEAL, MARK, REPAIR, PARITY = 1, 2, 3, 4, 5
CODEC, STARTS_WINDOW, CLOSING, SKIPPABLE = 0x07, 0x08, 0x10, 0x20
PLAIN, ZSTD, REFERENCES = 0, 1, 2
MIB = 1 << 20
TIMES = range(-62_135_596_800 * 10**6, 253_402_300_799 * 10**6 + 1)

Header = namedtuple("Header", "offset end type flags stored raw count epoch first synced checksum")


class Refused(Exception):
    """The file cannot be read at all. The argument is "not a tape", "damaged label" or "newer"."""


def uint(data, at, size):
    return int.from_bytes(data[at : at + size], "little")


def read_label(data):
    """The label's fields, its size and the salt."""
    if data[:8] != MAGIC:
        raise Refused("not a tape")
    size = uint(data, 8, 4)
    if not 52 <= size <= min(65_536, len(data)):
        raise Refused("damaged label")
    if xxhash.xxh3_64_intdigest(data[: size - 8]) != uint(data, size - 8, 8):
        raise Refused("damaged label")
    if uint(data, 12, 2) > 1 or uint(data, 16, 2):
        raise Refused("newer")
    try:
        meta = json.loads(data[42 : size - 8].decode())
    except ValueError:
        meta = None
    if uint(data, 12, 2) == 0 or not isinstance(meta, dict):
        raise Refused("damaged label")
    created = int.from_bytes(data[34:42], "little", signed=True)
    return {"id": data[18:34].hex(), "created": created, "meta": meta}, size, uint(data, 18, 5)


def header_at(data, p, salt):
    """The valid header at p (conditions 1 to 4), or None."""
    if p + 40 > len(data) or data[p + 39] != 0xA5 or not 1 <= data[p] <= 127 or data[p + 1] >= 0x80:
        return None
    fields = [(0, 1), (1, 1), (2, 4), (6, 4), (10, 3), (13, 1), (14, 6), (20, 6), (26, 8)]
    h = Header(p, p + 41 + uint(data, p + 2, 4), *(uint(data, p + at, size) for at, size in fields))
    plain = h.flags & CODEC == PLAIN
    if h.raw > 272 * MIB or h.stored > 288 * MIB or h.synced > p or (plain and h.stored != h.raw):
        return None
    fits = {
        DATA: 1 <= h.count <= h.raw // 2,
        SEAL: plain and h.count == 0 and h.stored <= 65_536,
        MARK: plain and h.count == 0 and h.stored == 0,
        REPAIR: plain and h.count == 1 and h.synced < p,
    }.get(h.type, h.count == 0 or not h.flags & SKIPPABLE)
    digest = xxhash.xxh3_64_intdigest(data[p : p + 34] + p.to_bytes(8, "little"))
    return h if fits and (digest % 2**40) ^ salt == uint(data, p + 34, 5) else None


def headers_after(data, p, salt):
    """Every valid header after p. Each ends in A5, so only those places are tried."""
    end = p + 39
    while (end := data.find(0xA5, end + 1)) >= 0:
        if h := header_at(data, end - 39, salt):
            yield h


def body_of(data, h):
    """The stored body if conditions 6 and 7 hold, else None."""
    body = data[h.offset + 40 : h.end - 1]
    complete = h.end <= len(data) and data[h.end - 1] == 0xA5
    return body if complete and xxhash.xxh3_64_intdigest(body) == h.checksum else None


def is_clear(headers):
    """Whether the first of these consecutive headers is clear of every void."""
    r = headers[0]
    for h in headers:
        if h.epoch != r.epoch:
            break
        if h.synced >= r.offset or r.type == REPAIR:
            return True
        if h.type == REPAIR:
            break
    return False


def varint(raw, at):
    value = 0
    for i, byte in enumerate(raw[at : at + 9]):
        value |= (byte & 0x7F) << (7 * i)
        if byte < 0x80:
            return value, at + i + 1
    raise ValueError("unfinished varint")


def parse_frames(raw, h):
    """The chunk's frames as (number, time, kind, payload), or ValueError (condition 10)."""
    frames, at, time, kind = [], 0, 0, ""
    for number in range(h.first, h.first + h.count):
        prefix, at = varint(raw, at)
        step, at = varint(raw, at)
        time += -(step + 1) // 2 if step & 1 else step // 2
        if prefix & 1:
            size = uint(raw, at, 1)
            kind, at = raw[at + 1 : at + 1 + size].decode(), at + 1 + size
        if not kind or time not in TIMES or prefix // 2 > 256 * MIB:
            raise ValueError("bad frame")
        frames.append((number, time, kind, raw[at : at + prefix // 2]))
        at += prefix // 2
    if at != len(raw):
        raise ValueError("the frames do not fill the chunk")
    return frames


class Window:
    """An open zstd stream, fed a chunk at a time."""

    def __init__(self, h, body):
        if len(body) < 6 or body[:5] != b"\x28\xb5\x2f\xfd\x00" or body[5] > 0x68:
            raise ValueError("not the start of a window")
        self.offset, self.raw = h.offset, 0
        self.stream = zstandard.ZstdDecompressor().decompressobj()

    def decompress(self, h, body):
        self.raw += h.raw
        if h.offset != self.offset and max(self.raw, h.end - self.offset) > 16 * MIB:
            raise ValueError("the window is full")
        raw = bytearray()
        for at in range(0, len(body), 512):  # in small steps, so that a bomb is stopped early
            raw += self.stream.decompress(body[at : at + 512])
            if len(raw) > h.raw:
                break
        if len(raw) != h.raw or self.stream.eof:
            raise ValueError("wrong length")
        return bytes(raw)


def split_references(h, body):
    """The checksum, the references and the literal bytes in a body with references, or ValueError."""
    count = uint(body, 8, 4)
    table, frame = body[12 : 12 + 24 * count], body[12 + 24 * count :]
    if not 1 <= count <= 65_536 or not frame:
        raise ValueError("bad table")
    references, end = list(struct.iter_unpack("<IIQII", table)), 0
    for at, size, *_ in references:
        if at < end or (end := at + size) > h.raw:
            raise ValueError("references out of order")
    size = h.raw - sum(size for _, size, *_ in references)
    if not 1 <= size <= 64 * MIB or zstandard.frame_content_size(frame) != size:
        raise ValueError("wrong size of the literal bytes")
    return uint(body, 0, 8), references, zstandard.ZstdDecompressor().decompress(frame, allow_extra_data=False)


def read_source(data, salt, start, offset, before):
    """The literal bytes of the chunk at `offset`, read from `start`, and their cost. Or ValueError."""
    p, window, last = start, None, None
    while 0 < p <= offset:
        h = header_at(data, p, salt)
        body = body_of(data, h) if h and h.end <= before else None
        if body is None or (last and (h.first, h.epoch) != (last.first + last.count, last.epoch)):
            break
        codec = h.flags & CODEC if h.type == DATA else None
        if h.end - start > 64 * MIB or (h.raw > 64 * MIB and codec in (PLAIN, ZSTD)):
            break
        if p == start == offset and codec in (PLAIN, REFERENCES):
            literals = body if codec == PLAIN else split_references(h, body)[2]
            return literals, h.end - start + len(literals)
        if codec == ZSTD and bool(h.flags & STARTS_WINDOW) == (p == start):
            window = window or Window(h, body)
            literals = window.decompress(h, body)
            if p == offset:
                return literals, h.end - start + window.raw
        elif p == start or not (h.type == MARK or (h.type > REPAIR and h.flags & SKIPPABLE)):
            break
        p, last = h.end, h
    raise ValueError("no source")


def expand(data, salt, h, body):
    """The raw bytes of a chunk with references, or ValueError (condition 11)."""
    checksum, references, own = split_references(h, body)
    raw, used, sources, cost = bytearray(), 0, {}, 0
    for at, size, chunk, back, position in references:
        gap = at - len(raw)
        raw += own[used : used + gap]
        used += gap
        if chunk and (chunk, back) not in sources:
            sources[chunk, back], more = read_source(data, salt, chunk - back, chunk, h.offset)
            cost += more
        literals = sources[chunk, back] if chunk else own
        if position + size > len(literals) or cost > 128 * MIB + 16 * h.raw:
            raise ValueError("bad reference")
        raw += literals[position : position + size]
    raw += own[used:]
    if xxhash.xxh3_64_intdigest(raw) != checksum:
        raise ValueError("not the bytes that were written")
    return bytes(raw)


class Tape:
    """Everything in a file, read from the front. `length` counts lost frames too."""

    def __init__(self, data):
        self.data = data
        self.label, p, self.salt = read_label(data)
        self.frames, self.damage, self.torn = [], [], None
        self.length, self.epoch, self.window, self.closed = 0, 0, None, False
        self.merging = False  # whether no frame or void has come since the last damage
        while p < len(data) and not self.torn:
            h = header_at(data, p, self.salt)
            body = body_of(data, h) if h and (h.first, h.epoch) == (self.length, self.epoch) else None
            p = self.judge(p) if body is None else self.take(h, body)
        self.status = "damaged" if self.damage else "torn" if self.torn else "intact"

    def take(self, h, body):
        """Read a whole chunk, and return its end."""
        unknown = h.type > REPAIR and not h.flags & SKIPPABLE
        if unknown or (h.type == DATA and h.flags & CODEC > REFERENCES):
            raise Refused("newer")
        if h.type == SEAL:
            self.window = None
        if h.count:
            try:
                self.frames += parse_frames(self.decode(h, body), h)
                self.merging = False
            except (ValueError, zstandard.ZstdError):
                self.lose(h.offset, h.end, h.first + h.count)
        self.length = h.first + h.count
        self.epoch = (h.epoch + (h.type == REPAIR)) % 256
        self.closed = h.type == MARK and bool(h.flags & CLOSING)
        return h.end

    def decode(self, h, body):
        if h.flags & CODEC == PLAIN:
            self.window = None
            return body
        if h.flags & CODEC == REFERENCES:
            self.window = None
            return expand(self.data, self.salt, h, body)
        if h.flags & STARTS_WINDOW:
            self.window = Window(h, body)
        if not self.window:
            raise ValueError("no open window")
        return self.window.decompress(h, body)

    def lose(self, offset, end, stop):
        """Note damage that costs the frames from the next number up to `stop`."""
        start = self.length
        if self.merging:
            offset, _, start, _ = self.damage.pop()
        self.length, self.window, self.merging = max(stop, self.length), None, True
        self.damage.append((offset, end, start, self.length))

    def judge(self, p):
        """No whole chunk starts at p: apply the table, and return where to go on."""
        self.window, self.closed = None, False
        later = list(headers_after(self.data, p, self.salt))
        r = next((h for i, h in enumerate(later) if is_clear(later[i:])), None)
        if r:
            if r.type == REPAIR and (r.synced, r.first) == (p, self.length):
                self.merging = False  # a void
            else:
                self.lose(p, r.offset, r.first)
            self.epoch = r.epoch
            return r.offset
        s = max([p] + [h.synced for h in later])
        if s > p:
            self.lose(p, s, next(h.first for h in later if h.offset >= s))
        inside = [h for h in headers_after(self.data, s - 1, self.salt) if body_of(self.data, h) is not None]
        self.torn = (s, len(self.data), sum(h.count for h in inside))
        return s


class Parity:
    """The body of the parity chunk `h`, or ValueError. Reading a tape needs none of this."""

    def __init__(self, h, body):
        self.block, self.columns, count = uint(body, 0, 2), uint(body, 2, 2), uint(body, 4, 1)
        starts = range(5, 5 + 10 * count, 10)
        self.ranges = [(uint(body, at, 6), uint(body, at, 6) + uint(body, at + 6, 4)) for at in starts]
        bounds = [bound for pair in self.ranges for bound in pair] + [h.offset]
        blocks = -(-sum(end - offset for offset, end in self.ranges) // max(1, self.block))
        if bounds != sorted(bounds) or self.block < 32 or not 1 <= blocks <= 128 * self.columns:
            raise ValueError("bad parity")
        if not len(body) == starts.stop + 4 * blocks + self.columns * self.block <= 16 * MIB:
            raise ValueError("bad parity")
        self.hashes = [uint(body, starts.stop + 4 * i, 4) for i in range(blocks)]
        self.sums = body[starts.stop + 4 * blocks :]

    def restore(self, data):
        """The right bytes for each bad block, by its number. ValueError if there is more damage than it can undo."""
        joined = b"".join(data[offset:end] for offset, end in self.ranges)
        blocks = [joined[at : at + self.block] for at in range(0, len(joined), self.block)]
        changes = [uint(self.sums, column * self.block, self.block) for column in range(self.columns)]
        for i, block in enumerate(blocks):
            changes[i % self.columns] ^= int.from_bytes(block, "little")
        restored = {}
        for i, block in enumerate(blocks):
            if xxhash.xxh3_64_intdigest(block) % 2**32 != self.hashes[i]:
                right = int.from_bytes(block, "little") ^ changes[i % self.columns]
                restored[i] = right.to_bytes(self.block, "little")[: len(block)]
                if xxhash.xxh3_64_intdigest(restored[i]) % 2**32 != self.hashes[i]:
                    raise ValueError("too much damage")
        if any(changes) and not restored:
            raise ValueError("the parity does not fit its hashes")
        return restored


def describe(data):
    """What a file holds, in the form of the JSON files in golden/engine/."""
    try:
        tape = Tape(data)
    except Refused as refusal:
        return {"status": refusal.args[0]}
    return {
        "status": tape.status,
        "label": tape.label,
        "length": tape.length,
        "closed": tape.closed,
        "damage": [dict(zip(("offset", "end", "start", "stop"), d, strict=True)) for d in tape.damage],
        "torn": tape.torn and dict(zip(("offset", "end", "frames"), tape.torn, strict=True)),
        "frames": [[number, time, kind, payload.hex()] for number, time, kind, payload in tape.frames],
    }


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as file:
        print(json.dumps(describe(file.read())))
