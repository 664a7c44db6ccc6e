"""A file as it would be with some bytes put in, so that healing can be tried before anything is written."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple, Protocol

from tapehead.engine.disk import Readable

STEP_SIZE = 1024 * 1024


class Sized(Readable, Protocol):
    def size(self) -> int: ...


class _Bytes(NamedTuple):
    offset: int
    data: bytes

    def read(self, offset: int, size: int) -> bytes:
        return self.data[offset - self.offset : offset - self.offset + size]


class Patch(NamedTuple):
    """The bytes from `offset` to `end` are those that `source` has there."""

    offset: int
    end: int
    source: Readable | _Bytes


_OFFSET, _END = attrgetter("offset"), attrgetter("end")


class Overlay:
    """The first `size` bytes of a file, with patches laid over them. It can be read as a Source."""

    def __init__(self, file: Readable, size: int) -> None:
        self.path, self._file, self._size = file.path, file, size
        self.patches: list[Patch] = []
        self.changes = 0

    def copy(self) -> "Overlay":
        other = Overlay(self._file, self._size)
        other.patches, other.changes = self.patches[:], self.changes
        return other

    def put(self, offset: int, end: int, source: Readable | _Bytes) -> None:
        """A patch may lengthen the file, but must start within it or at its end."""
        first, stop = self._touching(offset, end)
        old, new = self.patches[first:stop], [Patch(offset, end, source)]
        if old and old[0].offset < offset:
            new.insert(0, old[0]._replace(end=offset))
        if old and old[-1].end > end:
            new.append(old[-1]._replace(offset=end))
        self.patches[first:stop] = new
        self._size, self.changes = max(self._size, end), self.changes + 1

    def put_bytes(self, offset: int, data: bytes) -> None:
        if self.read(offset, len(data)) != data:
            self.hold(offset, data)

    def hold(self, offset: int, data: bytes) -> None:
        """Give these bytes from now on, whatever the file has."""
        self.put(offset, offset + len(data), _Bytes(offset, data))

    def read(self, offset: int, size: int) -> bytes:
        parts, end = [], min(offset + size, self._size)
        if offset >= end:
            return b""
        for patch in self.patches[slice(*self._touching(offset, end))]:
            if offset < patch.offset:
                parts.append(self._file.read(offset, patch.offset - offset))
            start, offset = max(offset, patch.offset), min(end, patch.end)
            parts.append(patch.source.read(start, offset - start))
        if offset < end:
            parts.append(self._file.read(offset, end - offset))
        return b"".join(parts)

    def _touching(self, offset: int, end: int) -> tuple[int, int]:
        return bisect_right(self.patches, offset, key=_END), bisect_left(self.patches, end, key=_OFFSET)

    def size(self) -> int:
        return self._size

    def stamp(self) -> object:
        return self.changes

    def is_named(self) -> bool:
        return True

    def is_locked(self) -> bool:
        return False

    def close(self) -> None:
        """The file belongs to the caller, who closes it."""


def steps(offset: int, end: int) -> Iterator[tuple[int, int]]:
    """The offsets and sizes of reads that take in [offset, end) a little at a time."""
    return ((at, min(STEP_SIZE, end - at)) for at in range(offset, end, STEP_SIZE))


def xor(one: bytes, other: bytes) -> bytes:
    return (int.from_bytes(one, "little") ^ int.from_bytes(other, "little")).to_bytes(len(one), "little")
