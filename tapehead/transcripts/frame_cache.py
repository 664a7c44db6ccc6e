"""Look up many frames by number, without paying the engine's price for each."""

from collections import Counter
from contextlib import suppress

from tapehead import DamagedTapeError, Frame, Reader

_BLOCK_FRAMES = 1024
_BLOCK_SIZE_MAX = 4 << 20
_SIZE_MAX = 48 << 20
_FRAME_OVERHEAD = 100  # bytes that Python takes beside the payload
# Reading a block costs about as much as this many single frames, so one that is seldom asked for is never read.
_MISSES_BEFORE_READING = 16


class FrameCache:
    """`cache[seq]` is `tape[seq]`. Blocks of neighbouring frames are kept, and the oldest goes first."""

    def __init__(self, tape: Reader) -> None:
        self._tape = tape
        self._blocks: dict[int, list[Frame]] = {}
        self._sizes: dict[int, int] = {}
        self._misses: Counter[int] = Counter()

    def __getitem__(self, seq: int) -> Frame:
        try:
            return self._blocks[seq // _BLOCK_FRAMES][seq % _BLOCK_FRAMES]
        except KeyError:
            self._miss(seq // _BLOCK_FRAMES)
        except IndexError:
            pass  # the block stops short, at damage or because its frames are large
        return self._tape[seq]

    def _miss(self, number: int) -> None:
        self._misses[number] += 1
        if self._misses[number] < _MISSES_BEFORE_READING:
            return
        del self._misses[number]
        block, size = [], 0
        with suppress(DamagedTapeError):
            for frame in self._tape.replay(number * _BLOCK_FRAMES, (number + 1) * _BLOCK_FRAMES, internal=True):
                size += len(frame.data) + _FRAME_OVERHEAD
                if size > _BLOCK_SIZE_MAX:
                    size = _BLOCK_SIZE_MAX
                    break
                block.append(frame)
        self._blocks[number], self._sizes[number] = block, size
        while sum(self._sizes.values()) > _SIZE_MAX:
            oldest = next(iter(self._blocks))
            del self._blocks[oldest], self._sizes[oldest]
