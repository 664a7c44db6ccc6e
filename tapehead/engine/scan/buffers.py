"""The memory that a scan fills."""

from collections.abc import Callable
from typing import Any

import msgspec

from tapehead._scan import ffi, lib
from tapehead.engine.disk import File, Readable
from tapehead.format import Place

BYTES, RUNS = ffi.typeof("uint8_t[]"), ffi.typeof("th_run[]")
RUN_SIZE: int = ffi.sizeof("th_run")

allocate = ffi.new_allocator(lib.th_buffer_take, lib.th_buffer_give, should_clear_after_alloc=False)


class Scanned(msgspec.Struct, frozen=True):
    """Whole chunks of one codec, as `th_scan` found them in `block`, which starts at the offset `base`."""

    codec: int
    runs: Any
    run_count: int
    block: memoryview
    base: int
    expand: Callable[[memoryview, int, int], memoryview | None]
    """Gives the raw bytes of a chunk with references, from its body, offset and raw size."""

    @property
    def place(self) -> Place:
        return Place(self.runs[0].offset, self.runs[0].first)


class Decoded(msgspec.Struct, frozen=True):
    """The frames `first` to `stop`, as the `Frames` iterator takes them."""

    first: int
    stop: int
    runs: memoryview
    sources: tuple[Any, ...]


def new_buffer(size: int) -> memoryview:
    return memoryview(ffi.buffer(allocate(BYTES, size)))


def read_block(file: Readable, offset: int, size: int) -> bytes | memoryview:
    """`file.read`, but into a buffer that is used again if the block is large."""
    if size < lib.TH_REUSED_SIZE_MIN or not isinstance(file, File):
        return file.read(offset, size)
    block = new_buffer(size)
    return block[: file.read_into(offset, block)]
