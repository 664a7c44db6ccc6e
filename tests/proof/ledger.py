"""What was written to one tape and what was promised of it, kept apart from the engine's own view."""

import json
import struct
from collections import Counter
from typing import NamedTuple

from spec import reference_reader as reference

REPAIR_KIND = "tape.repair"


class Chunk(NamedTuple):
    header: reference.Header
    data: bytes
    era: int
    """How many repairs were begun before it."""
    window: int
    """The offset of the first chunk that it needs to be decoded."""


class Ledger:
    """Frames are (microseconds, kind, payload). `frames[n]` is the only one that number n may give."""

    def __init__(self, inode, frames=()):
        self.inode = inode
        self.frames = list(frames)
        self.batches = []
        self.flushed = self.safe = 0  # frames that must outlast a kill, and a power loss
        self.never_promised = set()  # unacknowledged numbers that a writer found used up by damage
        self.chunks, self.homes = [], {}
        self.unsynced_repairs = []
        _, self.origin, self.salt = reference.read_label(bytes(inode.written))
        self._seen, self._era, self._window = 1, 0, 0

    def promise(self, flushed, safe):
        self.safe = max(self.safe, safe)
        self.flushed = max(self.flushed, flushed, safe)

    def promised(self, start=0):
        return set(range(start, self.flushed)) - self.never_promised

    def cut(self, length):
        """The frames from `length` on are gone, and their numbers are free."""
        del self.frames[length:]
        self.never_promised = {number for number in self.never_promised if number < length}
        for batch in self.batches:
            # Damage can use up numbers that a batch had, though none of the batch is in the file.
            is_there = batch.start in self.homes and self.is_whole(self.homes[batch.start])
            assert not (is_there and length in batch[1:]), f"batch {batch} was cut at {length}"
        self.batches = [batch for batch in self.batches if batch.stop <= length]

    def reopened(self, length, synced):
        assert length >= self.flushed, f"{self.flushed} frames were acknowledged, and reopening found {length}"
        self._apply_repairs(self.inode.cache)
        for repair, _ in self.unsynced_repairs:
            # What a failed repair meant to void may be whole again: healed, or with the repair's byte as its end byte.
            for chunk in self.chunks:
                h = chunk.header
                is_displaced = h.count and h.end <= repair.header.offset + 1 and self.homes[h.first] is repair
                if is_displaced and h.offset >= repair.header.synced and self.is_whole(chunk):
                    self.homes.update(dict.fromkeys(range(h.first, h.first + h.count), chunk))
        self.unsynced_repairs = []
        self.cut(length)
        self.frames += [None] * (length - len(self.frames))
        for number in range(self.flushed, length):
            if not self.is_whole(self.homes[number]):
                self.never_promised.add(number)
        self.promise(length, synced)

    def is_whole(self, chunk):
        return self.inode.cache[chunk.header.offset : chunk.header.end] == chunk.data

    def catch_up(self):
        """Take in the writes since the last call."""
        for offset, data in self.inode.attempts[self._seen :]:
            padded = bytes(offset) + data
            while offset < len(padded):
                header = reference.header_at(padded, offset, self.salt)
                assert header, f"the write at {offset} is no chunk for the end of the file"
                self._add(header, padded[offset : header.end])
                offset = header.end
        self._seen = len(self.inode.attempts)
        if self.unsynced_repairs:
            self._apply_repairs(self.inode.platter[: self.inode.durable])

    def _apply_repairs(self, image):
        for entry in list(self.unsynced_repairs):
            (h, data, *_), frame = entry
            if image[h.offset : h.end] == data:
                self.unsynced_repairs.remove(entry)
                self.cut(h.first)
                self.frames += [None] * (h.first - len(self.frames)) + [frame]

    def _add(self, h, data):
        continues = h.flags & reference.CODEC == reference.ZSTD and not h.flags & reference.STARTS_WINDOW
        if h.count and not continues:
            self._window = h.offset
        chunk = Chunk(h, data, self._era, self._window)
        if h.type == reference.REPAIR:
            self._add_repair(chunk)
        self.chunks.append(chunk)
        self.homes.update(dict.fromkeys(range(h.first, h.first + h.count), chunk))

    def _add_repair(self, chunk):
        h = chunk.header
        for number in self.promised(h.first):
            assert not self.must_count(number) and not self.must_read(number), f"frame {number} was voided"
        self.flushed, self.safe = min(self.flushed, h.first), min(self.safe, h.first)
        ((_, *frame),) = reference.parse_frames(chunk.data[40:-1], h)
        told = json.loads(frame[2])
        assert (frame[1], told["offset"], told["end"]) == (REPAIR_KIND, h.synced, h.offset)
        self.unsynced_repairs.append((chunk, tuple(frame)))
        self._era += 1

    def allows(self, number, frame):
        if number < len(self.frames) and self.frames[number] == frame:
            return True
        return any((chunk.header.first, repair) == (number, frame) for chunk, repair in self.unsynced_repairs)

    def is_rotten(self, offset, end):
        return any(start < end and offset < stop for start, stop in self.inode.rot)

    def explains(self, damage):
        """Whether rot has hit the damaged bytes, or the window before them, or used up the numbers and was healed."""
        if damage.lost and self.never_promised.issuperset(damage.lost) and self.inode.rot:
            return True
        window = min([damage.offset] + [self.homes[number].window for number in damage.lost[:1]])
        return self.is_rotten(window, damage.end)

    def surviving(self):
        """The chunks whose headers are in the file."""
        cache = self.inode.cache
        return [c for c in self.chunks if cache[c.header.offset : c.header.offset + 40] == c.data[:40]]

    def must_count(self, number):
        """Whether a surviving header vouches for the frame, so that rot in it is damage and never a torn tail."""
        home = self.homes[number].header
        return any(chunk.header.synced > home.offset for chunk in self.surviving())

    def must_read(self, number):
        """Whether rot has spared the frame's window, and the way to it from a header that is vouched for."""
        home, surviving = self.homes[number], self.surviving()
        anchors = [
            c.header.offset
            for c in surviving
            if c.header.offset <= home.header.offset
            and (
                c.header.type == reference.REPAIR
                or any(v.era == c.era and v.header.synced >= c.header.offset for v in surviving)
            )
        ]
        return not self.is_rotten(min(max(anchors, default=0), home.window), home.header.end)

    def has_lost_repair(self):
        """Whether rot has hit the header of a repair."""
        repairs = (c.header for c in self.chunks if c.header.type == reference.REPAIR)
        return any(self.is_rotten(h.offset, h.offset + 40) for h in repairs)

    def check_seals(self, chunks):
        """Each seal among `chunks` tells the truth about its segment."""
        for chunk in chunks:
            if chunk.header.type == reference.SEAL:
                self._check_seal(chunk.header, chunk.data[40:-1])

    def _check_seal(self, h, body):
        ordinal, raw, least, greatest, link_count, entry_count, kind_count = struct.unpack_from("<QQqqBBB", body)
        seals = {(c.header.offset, c.header.first): c for c in self.chunks if c.header.type == reference.SEAL}
        links = list(struct.iter_unpack("<QQ", body[35 : 35 + 16 * link_count]))
        linked = ordinal - 1
        for link in links:
            assert reference.uint(seals[link].data, 40, 8) == linked, f"seal at {h.offset}: wrong link"
            linked &= linked - 1
        assert linked == 0, f"seal at {h.offset}: a link is missing"
        first, at = links[0][1] if links else 0, 35 + 16 * link_count
        for back, fewer in struct.iter_unpack("<II", body[at : at + 8 * entry_count]):
            home = self.homes[h.first - fewer]
            assert (home.window, home.header.first) == (h.offset - back, h.first - fewer) and fewer <= h.first - first
        frames, at, kinds = self.frames[first : h.first], at + 8 * entry_count, {}
        times = [frame[0] for frame in frames if frame]
        if kind_count == 255:
            assert self.inode.rot or len({frame[1] for frame in frames}) > 32
            assert all(least <= time <= greatest for time in times), f"seal at {h.offset}: wrong times"
            return
        for _ in range(kind_count):
            count, size = struct.unpack_from("<IB", body, at)
            kinds[body[at + 5 : at + 5 + size].decode()], at = count, at + 5 + size
        assert kinds == Counter(frame[1] for frame in frames), f"seal at {h.offset}: wrong kinds"
        assert (least, greatest) == (min(times), max(times)), f"seal at {h.offset}: wrong times"
        homes = {self.homes[number].header for number in range(first, h.first)}
        assert raw == sum(home.raw for home in homes), f"seal at {h.offset}: wrong size"
