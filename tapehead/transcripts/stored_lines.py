"""Find the lines of a rewritten source that the tape already holds, so that none is stored twice."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator

from tapehead import Frame, Reader
from tapehead.format import BOM
from tapehead.transcripts import scrubbed
from tapehead.transcripts.abridge import is_whole
from tapehead.transcripts.frame_cache import FrameCache
from tapehead.transcripts.parts import PARTS, RAW, REST

_FRONT_SIZE = 48


class StoredLines:
    """Finds stored lines by their bytes, and counts those of the last version that the new one has not shown yet.

    While the new version follows the last one's order, only the lines that it skips are indexed. The index is a
    hash table in arrays, since a dict would take four times the memory for each line.
    """

    def __init__(
        self, tape: Reader, stretches: list[range], start: int, left: Iterator[tuple[int, Frame]], in_use: set[int]
    ) -> None:
        """`left` gives the last version's lines from the place `start` on. Earlier versions' lie in `stretches`."""
        self.missing = 0
        self._tape, self._frames, self._length, self._in_use = tape, FrameCache(tape), len(tape), in_use
        self._stretches, self._start, self._left = stretches, start, left
        self._followed_to = start
        self._following = True
        count_max = sum(map(len, stretches)) + self._length - start
        self._last = -1  # the frame that was found last
        self._mask = (1 << (count_max * 3 // 2).bit_length()) - 1
        self._slots = array("I", [0]) * (self._mask + 1)  # entries' numbers; 0 is a free slot
        # An entry for each distinct line: its hash, a frame that holds it, and how many copies are missing.
        self._hashes, self._seqs, self._copies = array("q", [0]), array("q", [0]), array("I", [0])
        # Scrubbed lines, by the text before the first marker, or under b"" where that is short.
        self._scrubbed: defaultdict[bytes, dict[int, tuple[bytes, bytes]]] = defaultdict(dict)

    @property
    def scrubbed_left(self) -> int:
        """The scrubbed lines that no line of the source was taken for."""
        return sum(map(len, self._scrubbed.values()))

    def finish(self) -> None:
        """Count the lines that the new version never came to."""
        self._add((frame for _, frame in self._left), missing=True)

    def _follow(self, data: bytes, kind: str) -> Frame | None:
        """Go on through the last version up to this line. If it is not there, index every stored line."""
        for place, frame in self._left:
            if frame.data == data and frame.kind == kind:
                self._followed_to, self._last = place + 1, frame.seq
                # A line that was moved before may have another line end here than in its own frame.
                return frame if place == frame.seq else self._frames[frame.seq]
            self._add((frame,), missing=True)
        self._following = False
        for stretch in (range(self._start, self._followed_to), *self._stretches):
            self._add(self._tape.replay(stretch.start, stretch.stop, kinds=list(PARTS)), missing=False)
        return None

    def _add(self, lines: Iterable[Frame], *, missing: bool) -> None:
        """`missing` says that these are lines of the last version, which count until they are found again."""
        slots, hashes, seqs, copies = self._slots, self._hashes, self._seqs, self._copies
        for frame in lines:
            data, kind = frame.data, frame.kind
            if kind in (REST, RAW) or (not missing and frame.seq in self._in_use):
                continue
            if data.find(scrubbed.MARKER) >= 0 and frame.seq not in self._in_use:
                self._add_scrubbed(frame)
            slot = self._slot(key := hash(data.removesuffix(b"\r")))
            if not (entry := slots[slot]):
                entry = slots[slot] = len(hashes)
                hashes.append(key)
                seqs.append(frame.seq)
                copies.append(0)
            # An unfinished line is no loss, and neither is a document's text between its records.
            if missing and (PARTS[kind].end or is_whole(data)):
                copies[entry] += 1
                self.missing += 1

    def _slot(self, key: int) -> int:
        """The slot that has this hash, or the free one where it belongs. The table is never full."""
        slot = key & self._mask
        while (entry := self._slots[slot]) and self._hashes[entry] != key:
            slot = (slot + 1) & self._mask
        return slot

    def _add_scrubbed(self, frame: Frame) -> None:
        # An unfinished line that ends in a marker would fit every line that starts alike.
        if PARTS[frame.kind].end or not frame.data.endswith(scrubbed.MARKER):
            core = scrubbed.unquoted(_core(frame.data))
            front, back = core.partition(scrubbed.MARKER)[0], core.rpartition(scrubbed.MARKER)[2]
            front, back = (front.removesuffix(b'"'), back.removeprefix(b'"'))  # the value may have been a number
            key = front[:_FRONT_SIZE] if len(front) >= _FRONT_SIZE else b""
            self._scrubbed[key][frame.seq] = (front[:256], back[-256:])

    def _count_found(self, bare: bytes) -> int:
        """Count one copy of the line as found, and return its entry, or 0 if it has none."""
        entry = self._slots[self._slot(hash(bare))]
        if self._copies[entry]:
            self._copies[entry] -= 1
            self.missing -= 1
        return entry

    def find(self, data: bytes, kind: str) -> tuple[Frame | None, bytes]:
        """The frame of this kind that holds the line but for a carriage return, if any, and else the bytes to store."""
        if self._following and (followed := self._follow(data, kind)) is not None:
            return followed, data
        bare = data.removesuffix(b"\r")
        if entry := self._count_found(bare):
            # The entry's frame may have the same bytes under another kind, and then the next in order may do.
            for seq in (self._seqs[entry], self._last + 1):
                if seq < self._length:
                    frame = self._frames[seq]
                    if frame.kind == kind and frame.data.removesuffix(b"\r") == bare:
                        self._last = seq
                        return frame, data
        return self._find_scrubbed(data, kind) if self._scrubbed else (None, data)

    def _find_scrubbed(self, data: bytes, kind: str) -> tuple[Frame | None, bytes]:
        """Each scrubbed line answers once, since a marker also fits lines that the tape has never seen."""
        core = _core(data)
        for group in (self._scrubbed.get(core[:_FRONT_SIZE], {}), self._scrubbed.get(b"", {})):
            for seq, (front, back) in group.items():
                if not (core.startswith(front) and core.endswith(back)):
                    continue
                frame = self._frames[seq]
                if scrubbed.covers(_core(frame.data), core):
                    del group[seq]
                    self._count_found(_without_return(frame.data))
                    masked = data.replace(core, _core(frame.data), 1)
                    same = _without_return(masked) == _without_return(frame.data) and frame.kind == kind
                    return (frame if same else None), masked
        return None, data


def _without_return(data: bytes) -> bytes:
    return data.removesuffix(b"\r")


def _core(data: bytes) -> bytes:
    """A line without what an editor may add or take away."""
    return data.removeprefix(BOM).strip()
