"""The lines that a tape holds outside the part that still matches its source, so that none is stored twice."""

from collections import defaultdict
from collections.abc import Iterable

from tapehead import Frame, Reader
from tapehead.interop.transcripts import scrubbed
from tapehead.session.sources.frames import PARTS, Part

_ENTRIES_MAX = 200_000
_FRONT_SIZE = 48
_BOM = b"\xef\xbb\xbf"


class Shelf:
    """Past _ENTRIES_MAX lines it knows only a sample, and finds the lines after each by their order."""

    def __init__(self, tape: Reader, stretches: Iterable[range], in_use: set[int]) -> None:
        self._tape = tape
        self._by_hash: dict[int, int] = {}
        self._mask = 0
        self._next: int | None = None
        # Scrubbed lines, by the text before the first marker, or under b"" where that is short.
        self._scrubbed: defaultdict[bytes, dict[int, tuple[bytes, bytes]]] = defaultdict(dict)
        for stretch in stretches:
            for frame in tape.replay(stretch.start, stretch.stop):
                if frame.kind in PARTS and frame.seq not in in_use:
                    self._add(frame)

    @property
    def scrubbed_left(self) -> int:
        """The scrubbed lines that no line of the source was taken for."""
        return sum(map(len, self._scrubbed.values()))

    def _add(self, frame: Frame) -> None:
        data = frame.data
        # An unfinished line that ends in a marker would fit every line that starts alike.
        if scrubbed.MARKER in data and (PARTS[frame.kind].end or not data.endswith(scrubbed.MARKER)):
            core = scrubbed.unquoted(_core(data))
            front, back = core.partition(scrubbed.MARKER)[0], core.rpartition(scrubbed.MARKER)[2]
            front, back = (front.removesuffix(b'"'), back.removeprefix(b'"'))  # the value may have been a number
            key = front[:_FRONT_SIZE] if len(front) >= _FRONT_SIZE else b""
            self._scrubbed[key][frame.seq] = (front[:256], back[-256:])
        key_hash = hash(_bare(data))
        if not key_hash & self._mask:
            self._by_hash.setdefault(key_hash, frame.seq)
        if len(self._by_hash) > _ENTRIES_MAX:
            self._mask = self._mask * 2 + 1
            self._by_hash = {key: seq for key, seq in self._by_hash.items() if not key & self._mask}

    def find(self, data: bytes, part: Part) -> tuple[int | None, bytes]:
        """The frame that holds this line but for a carriage return, if any, and else the bytes to store."""
        bare = _bare(data)
        for seq in (self._next, self._by_hash.get(hash(bare))):
            if seq is not None and seq < len(self._tape):
                frame = self._tape[seq]
                if _bare(frame.data) == bare and PARTS.get(frame.kind) == part:
                    self._next = seq + 1
                    return seq, data
        return self._find_scrubbed(data, part) if self._scrubbed else (None, data)

    def _find_scrubbed(self, data: bytes, part: Part) -> tuple[int | None, bytes]:
        """Each scrubbed line answers once, since a marker also fits lines that the tape has never seen."""
        core = _core(data)
        for group in (self._scrubbed.get(core[:_FRONT_SIZE], {}), self._scrubbed.get(b"", {})):
            for seq, (front, back) in group.items():
                if not (core.startswith(front) and core.endswith(back)):
                    continue
                frame = self._tape[seq]
                if scrubbed.covers(_core(frame.data), core):
                    del group[seq]
                    masked = data.replace(core, _core(frame.data), 1)
                    same = _bare(masked) == _bare(frame.data) and PARTS[frame.kind] == part
                    return (seq if same else None), masked
        return None, data


def _bare(data: bytes) -> bytes:
    return data.removesuffix(b"\r")


def _core(data: bytes) -> bytes:
    """A line without what an editor may add or take away."""
    return data.removeprefix(_BOM).strip()
