"""Turns a fuzzer's bytes into tapes whose checksums hold, so that it gets behind them."""

import struct

import xxhash

from tests.safety import forge
from tests.safety.forge import CHUNK_OVERHEAD, HEADER_SIZE, Forge

STEPS_MAX = 48
FIELD_SIZES = {"stored": 4, "raw": 4, "count": 3, "epoch": 1, "first": 6, "synced": 6}


class Input:
    def __init__(self, data):
        self._data, self._at = data, 0

    def __bool__(self):
        return self._at < len(self._data)

    def bytes(self, size):
        self._at += size
        return self._data[self._at - size : self._at]

    def number(self, size=1):
        return int.from_bytes(self.bytes(size), "little")

    def piece(self):
        return self.bytes(self.number())

    def pick(self, choices):
        return choices[self.number() % len(choices)]


def mend_label(data):
    size = int.from_bytes(data[8:12], "little")
    return forge.checksummed(data[: size - 8]) + data[size:] if 22 <= size <= len(data) else data


def mend(data):
    """Recompute the checksums of the label and of everything that resembles a header."""
    tape = bytearray(mend_label(data))
    salt, at = int.from_bytes(tape[18:23], "little"), int.from_bytes(tape[8:12], "little")
    while (at := tape.find(forge.END, at + HEADER_SIZE - 1) - HEADER_SIZE + 1) >= 0:
        (stored,) = struct.unpack_from("<I", tape, at + 2)
        if not 0 < tape[at] < 0x80 or stored > forge.STORED_SIZE_MAX:
            at += 1
            continue
        body = tape[at + HEADER_SIZE : at + HEADER_SIZE + stored]
        struct.pack_into("<Q", tape, at + 26, xxhash.xxh3_64_intdigest(body))
        tape[at + 34 : at + 39] = forge.header_checksum(tape[at : at + 34], at, salt)
        at += CHUNK_OVERHEAD + stored if len(body) == stored else HEADER_SIZE
    return bytes(tape)


class Cook:
    """Reads the input as steps. Each adds a chunk or a fault, and a chunk may have one field wrong."""

    def __init__(self, data):
        self._in, self._tape = Input(data), Forge()
        self._places = [(len(self._tape), 0)]

    def tape(self, steps):
        for _ in range(STEPS_MAX):
            if self._in:
                self._in.pick(steps)(self)
                self._places.append((len(self._tape), self._tape.number))
        return bytes(self._tape.bytes)

    def _odd(self):
        choice = self._in.number()
        if choice < 128:
            return {}
        if choice < 192:
            return {"synced": self._in.pick(self._places)[0]}
        name = self._in.pick(list(FIELD_SIZES))
        return {name: self._in.number(1 if choice < 224 else FIELD_SIZES[name])}

    def _payloads(self):
        return [self._in.bytes(self._in.number() % 16) for _ in range(1 + self._in.number() % 3)]

    def plain(self):
        self._tape.plain(*self._payloads(), **self._odd())

    def zstd(self):
        self._tape.zstd(*self._payloads(), starts=self._in.pick([True, False]), **self._odd())

    def any_frames(self):
        """Any raw bytes, compressed soundly."""
        raw, starts, count = self._in.piece(), self._in.pick([True, False]), self._in.number() % 8
        self._tape.chunk(
            flags=forge.ZSTD | forge.STARTS_WINDOW * starts,
            body=self._tape.compress(raw, starts),
            raw=len(raw),
            count=count,
        )

    def any_blocks(self):
        """Any compressed bytes."""
        starts = self._in.pick([True, False])
        self._tape.chunk(
            flags=forge.ZSTD | forge.STARTS_WINDOW * starts,
            body=forge.ZSTD_START * starts + self._in.piece(),
            raw=self._in.number(self._in.pick([1, 2])),
            count=1 + self._in.number() % 4,
        )

    def references(self):
        """A frame that repeats a part of some earlier place, rightly if that is a plain chunk, or nearly."""
        window, chunk = sorted(self._in.pick(self._places)[0] for _ in range(2))
        position, size = self._in.number() % 16, self._in.number() % 16
        piece = bytes(self._tape.bytes[chunk + HEADER_SIZE + position :][:size])
        raw = forge.frame(piece)
        row = [len(raw) - len(piece), len(piece), chunk, self._in.pick([0, chunk - window]), position]
        if (field := self._in.number() % 16) < len(row):
            row[field] = self._in.number(self._in.pick([1, 3]))
        frame = self._in.piece() if field == len(row) else None
        self._tape.references([row], raw[: len(raw) - len(piece)], raw, frame=frame, **self._odd())

    def any_chunk(self):
        type, flags, count = self._in.number() % 8, self._in.number(), self._in.number() % 4
        self._tape.chunk(type, flags, body=self._in.piece(), **{"count": count, **self._odd()})

    def seal(self):
        entries = {self._in.pick(self._places) for _ in range(self._in.number() % 4)}
        self._tape.seal(sorted(entries), **self._odd())

    def mark(self):
        self._tape.chunk(forge.MARK, self._in.pick([0, forge.CLOSING]), **self._odd())

    def repair(self):
        offset, self._tape.number = self._in.pick(self._places)
        fields = {"synced": offset, "count": 1, **self._odd()}
        self._tape.chunk(forge.REPAIR, body=forge.frame(b"{}", b"tape.repair"), **fields)

    def junk(self):
        self._tape.bytes += self._in.piece()

    def displace(self):
        """Another program's bytes, or a second tape, push the later chunks from their places."""
        offset, _ = self._in.pick(self._places)
        self._tape.bytes[offset:offset] = self._in.pick([self._in.piece(), bytes(self._tape.bytes[:1024])])

    def cut(self):
        del self._tape.bytes[max(len(self._tape) - self._in.number(), 1) :]

    def flip(self):
        self._tape.bytes[-1 - self._in.number(2) % len(self._tape)] ^= 1


WINDOW_STEPS = [Cook.zstd, Cook.any_frames, Cook.any_blocks, Cook.plain, Cook.mark, Cook.seal, Cook.references]
ALL_STEPS = [*WINDOW_STEPS, Cook.any_chunk, Cook.repair, Cook.junk, Cook.cut, Cook.flip, Cook.displace]
