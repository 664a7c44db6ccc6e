"""zstd windows, through the zstandard package."""

import importlib
import threading
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import zstandard

from tapehead._native import untracked
from tapehead._scan import ffi, lib

FLUSH_MODE = zstandard.COMPRESSOBJ_FLUSH_BLOCK
LEVEL_MIN = -131072
LEVEL_MAX = zstandard.MAX_COMPRESSION_LEVEL

_WINDOW_LOG_MIN = 17


class _PerThread(threading.local):
    """A decompressor is slow to make, and crashes if threads share it."""

    def __init__(self) -> None:
        self.decompressor = zstandard.ZstdDecompressor()


_own = _PerThread()


class LentCompressor(NamedTuple):
    """A zstd context for the append path to call from C, and the addresses that it needs for that."""

    owner: object
    context: int
    reset: int
    compress: int


def window_starter(level: int, segment_size: int) -> LentCompressor | Callable[[], object]:
    """The compressor with which one writer begins each window.

    The C cannot call it directly if zstandard was built without cffi. It then gets a slower Python callable.
    """
    if (binding := _binding()) is None:
        return _compressor(level, segment_size, declares_size=False).compressobj
    zstd = binding.lib
    if not (made := zstd.ZSTD_createCCtx()):
        raise MemoryError
    # In a garbage cycle, the collector could otherwise free it before the Writer's last flush.
    context = untracked(binding.ffi.gc(made, zstd.ZSTD_freeCCtx))
    zstd.ZSTD_CCtx_setParameter(context, zstd.ZSTD_c_compressionLevel, level)
    zstd.ZSTD_CCtx_setParameter(context, zstd.ZSTD_c_windowLog, _window_log(segment_size))
    zstd.ZSTD_CCtx_setParameter(context, zstd.ZSTD_c_contentSizeFlag, 0)
    pointers = context, *(binding.ffi.addressof(zstd, name) for name in ("ZSTD_CCtx_reset", "ZSTD_compressStream2"))
    return LentCompressor(context, *(int(ffi.cast("uintptr_t", each)) for each in pointers))


def one_shot_compressor(level: int, segment_size: int) -> zstandard.ZstdCompressor:
    """A compressor that makes whole zstd frames, and looks as far back for repeats as a window's does."""
    return _compressor(level, segment_size, declares_size=True)


def history_size(segment_size: int) -> int:
    """How far back zstd looks. History never reaches past a segment, so more would only cost memory."""
    return 1 << _window_log(segment_size)


def _window_log(segment_size: int) -> int:
    return min(max((segment_size - 1).bit_length(), _WINDOW_LOG_MIN), int(lib.TH_WINDOW_LOG_MAX))


def _compressor(level: int, segment_size: int, declares_size: bool) -> zstandard.ZstdCompressor:
    window_log = _window_log(segment_size)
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


@cache
def _binding() -> Any:
    """The zstd library as cffi binds it, or None if zstandard was built without cffi."""
    try:
        return importlib.import_module("zstandard._cffi")
    except ImportError:
        return None


@cache
def zstd_functions() -> Any:
    """A `th_zstd`, through which the C decompresses without the GIL. NULL if zstandard was built without cffi."""
    if (binding := _binding()) is None:
        return ffi.NULL
    names = "ZSTD_createDCtx", "ZSTD_freeDCtx", "ZSTD_decompressDCtx"
    return ffi.new("th_zstd *", [ffi.cast("void *", binding.ffi.addressof(binding.lib, name)) for name in names])


def decompress_each(gathered: memoryview, extents: bytes) -> Iterator[bytes | None]:
    """The raw bytes of each window that `th_gather` joined, with None for one that does not decode."""
    numbers = iter(memoryview(extents).cast("Q"))
    for offset, size in zip(numbers, numbers, strict=True):
        try:
            yield _own.decompressor.decompress(gathered[offset : offset + size])
        except zstandard.ZstdError:
            yield None
