"""Hands the scanner a file's bytes in large blocks, reading ahead where the way is long."""

from collections.abc import Generator
from functools import partial

from tapehead.engine import ahead
from tapehead.engine.disk import Source

BLOCK_SIZE_FIRST = 384 * 1024
BLOCK_SIZE_MAX = 2 * 1024 * 1024
_AHEAD_DEPTH = 3


class Blocks:
    """For offsets that never go back."""

    def __init__(self, file: Source, end: int) -> None:
        self._file, self._end = file, end
        self._base, self._block = 0, b""
        self._block_size = BLOCK_SIZE_FIRST
        self._ahead: Generator[bytes, None, None] | None = None

    def view(self, offset: int, need: int) -> memoryview:
        """The bytes from `offset` on: at least `need`, unless they end first."""
        need = min(need, self._end - offset)
        while self._ahead and self._base + len(self._block) <= offset and (block := next(self._ahead, b"")):
            self._base, self._block = self._base + len(self._block), block
        if offset + need > self._base + len(self._block):
            if self._ahead:
                return memoryview(self._file.read(offset, need))  # it lies across two blocks
            self._block = b""  # let it go before the next is read
            size = min(max(need, self._block_size), self._end - offset)
            self._base, self._block = offset, self._file.read(offset, size)
            self._block_size = min(self._block_size * 2, BLOCK_SIZE_MAX)
        return memoryview(self._block)[offset - self._base :]

    def read_ahead(self) -> None:
        """Start the second thread, if enough has been read and enough is left."""
        start = self._base + len(self._block)
        if self._ahead or self._block_size < BLOCK_SIZE_MAX or self._end - start < 2 * BLOCK_SIZE_MAX:
            return
        offsets = range(start, self._end, BLOCK_SIZE_MAX)
        read, end = self._file.read, self._end
        reads = (partial(read, offset, min(BLOCK_SIZE_MAX, end - offset)) for offset in offsets)
        self._ahead = ahead.in_order(reads, _AHEAD_DEPTH)

    def close(self) -> None:
        if self._ahead:
            self._ahead.close()
