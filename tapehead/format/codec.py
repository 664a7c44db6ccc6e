"""zstd windows, through the zstandard package."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

import zstandard

from tapehead._scan import lib

FLUSH_MODE = zstandard.COMPRESSOBJ_FLUSH_BLOCK
LEVEL_MAX = zstandard.MAX_COMPRESSION_LEVEL

_WINDOW_LOG_MIN = 17
# Builds against a system's libzstd lack it.
_DECODES_MANY = "multi_decompress_to_buffer" in zstandard.backend_features


class _PerThread(threading.local):
    """A decompressor is slow to make, and crashes if threads share it."""

    def __init__(self) -> None:
        self.decompressor = zstandard.ZstdDecompressor()


_own = _PerThread()


def window_starter(level: int, segment_size: int) -> Callable[[], object]:
    """A callable that begins a zstd stream, abandoning the one before. For one writer."""
    # History never reaches past a segment, so a larger window would only cost memory.
    window_log = min(max((segment_size - 1).bit_length(), _WINDOW_LOG_MIN), lib.TH_WINDOW_LOG_MAX)
    parameters = zstandard.ZstdCompressionParameters(
        compression_level=level, window_log=window_log, write_content_size=False, write_checksum=False
    )
    return zstandard.ZstdCompressor(compression_params=parameters).compressobj


def decompress_all(gathered: memoryview, extents: bytes) -> tuple[Any, ...] | None:
    """The raw bytes of each window that `th_gather` joined, or None if any does not decode.

    It leaves the GIL once for all the windows, which is what lets a second thread keep ahead.
    """
    if not _DECODES_MANY or len(extents) == 16:
        windows = tuple(decompress_each(gathered, extents))
        return None if None in windows else windows
    frames: Any = zstandard.BufferWithSegments(gathered, extents)
    try:
        decoded = _own.decompressor.multi_decompress_to_buffer(frames)
    except zstandard.ZstdError:
        return None
    return tuple(decoded[i] for i in range(len(decoded)))


def decompress_each(gathered: memoryview, extents: bytes) -> Iterator[bytes | None]:
    """Window by window, with None for one that does not decode."""
    numbers = iter(memoryview(extents).cast("Q"))
    for offset, size in zip(numbers, numbers, strict=True):
        try:
            yield _own.decompressor.decompress(gathered[offset : offset + size])
        except zstandard.ZstdError:
            yield None
