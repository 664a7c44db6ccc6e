"""zstd windows, through the zstandard package."""

import importlib
import threading
from collections.abc import Callable, Iterator
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

import zstandard

from tapehead._scan import lib

Windows = tuple[Any, ...] | None

FLUSH_MODE = zstandard.COMPRESSOBJ_FLUSH_BLOCK
LEVEL_MIN = -131072
LEVEL_MAX = zstandard.MAX_COMPRESSION_LEVEL

_WINDOW_LOG_MIN = 17
_SMALL_WINDOW_SIZE = 512 * 1024


class _PerThread(threading.local):
    """A decompressor is slow to make, and crashes if threads share it."""

    def __init__(self) -> None:
        self.decompressor = zstandard.ZstdDecompressor()
        self.context: Any = None


_own = _PerThread()


def window_starter(level: int, segment_size: int) -> Callable[[], object]:
    """A callable that begins a zstd stream, abandoning the one before. For one writer."""
    return _compressor(level, segment_size, declares_size=False).compressobj


def one_shot_compressor(level: int, segment_size: int) -> zstandard.ZstdCompressor:
    """Makes whole zstd frames, and looks as far back as a window does."""
    return _compressor(level, segment_size, declares_size=True)


def history_size(segment_size: int) -> int:
    """How far back zstd looks. History never reaches past a segment, so more would only cost memory."""
    return 1 << min(max((segment_size - 1).bit_length(), _WINDOW_LOG_MIN), int(lib.TH_WINDOW_LOG_MAX))


def _compressor(level: int, segment_size: int, declares_size: bool) -> zstandard.ZstdCompressor:
    window_log = history_size(segment_size).bit_length() - 1
    parameters = zstandard.ZstdCompressionParameters(
        compression_level=level, window_log=window_log, write_content_size=declares_size, write_checksum=False
    )
    return zstandard.ZstdCompressor(compression_params=parameters)


def decompress_exactly(frame: bytes | bytearray | memoryview, size: int) -> bytes | None:
    """The content of one whole zstd frame that declares this `size`, or else None."""
    try:
        if zstandard.frame_content_size(frame) == size:
            return _own.decompressor.decompress(frame, allow_extra_data=False)
    except zstandard.ZstdError:
        pass
    return None


def decompression(gathered: memoryview, extents: bytes, allocate: Callable[[int], memoryview]) -> Callable[[], Windows]:
    """A job that gives the raw bytes of each window that `th_gather` joined, or None if any does not decode.

    The job leaves the GIL once for all the windows, which is what lets a second thread keep ahead.
    """
    windows = _split(gathered, extents)
    try:
        sizes = [zstandard.frame_content_size(window) for window in windows]
    except zstandard.ZstdError:
        return lambda: None
    if (len(sizes) == 1 and sizes[0] < _SMALL_WINDOW_SIZE) or not (binding := _binding()):
        return lambda: None if None in (raws := tuple(decompress_each(gathered, extents))) else raws
    ffi, zstd = binding.ffi, binding.lib
    # One call decodes them all, so no window may end early and pass off the rest of its bytes as the next.
    if any(zstd.ZSTD_findFrameCompressedSize(ffi.from_buffer(each), len(each)) != len(each) for each in windows):
        return lambda: None
    raw, stored = allocate(sum(sizes)), sum(map(len, windows))

    def decompress() -> Windows:
        _own.context = _own.context or ffi.gc(zstd.ZSTD_createDCtx(), zstd.ZSTD_freeDCtx)
        if not _own.context:
            raise MemoryError
        size = zstd.ZSTD_decompressDCtx(_own.context, ffi.from_buffer(raw), len(raw), ffi.from_buffer(gathered), stored)
        return tuple(raw[at:end] for at, end in pairwise([0, *accumulate(sizes)])) if size == len(raw) else None

    return decompress


@cache
def _binding() -> Any:
    """zstandard's cffi binding, if this build has it. Nothing else there fills a given buffer in one call."""
    try:
        return importlib.import_module("zstandard._cffi")
    except ImportError:
        return None


def _split(gathered: memoryview, extents: bytes) -> list[memoryview]:
    numbers = iter(memoryview(extents).cast("Q"))
    return [gathered[offset : offset + size] for offset, size in zip(numbers, numbers, strict=True)]


def decompress_each(gathered: memoryview, extents: bytes) -> Iterator[bytes | None]:
    """Window by window, with None for one that does not decode."""
    for window in _split(gathered, extents):
        try:
            yield _own.decompressor.decompress(window)
        except zstandard.ZstdError:
            yield None
