"""The memory that a scan fills.

The objects that own it are hidden from the cycle collector. Otherwise it could free the memory while a finalizer in
the same garbage cycle is still reading frames.
"""

from collections.abc import Callable
from typing import Any

import msgspec

from tapehead._native import untracked
from tapehead._scan import ffi, lib
from tapehead.engine.disk import File, Readable
from tapehead.format import Place, decompress_each

_STRETCH = ffi.typeof("th_stretch *")
BYTES, RUNS = ffi.typeof("uint8_t[]"), ffi.typeof("th_run[]")
RUN_SIZE: int = ffi.sizeof("th_run")

_allocate = ffi.new_allocator(lib.th_buffer_take, lib.th_buffer_give, should_clear_after_alloc=False)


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

    @property
    def stop(self) -> int:
        last = self.runs[self.run_count - 1]
        return int(last.first + last.count)

    @property
    def chunks(self) -> memoryview:
        """The file's bytes, from the first chunk's header to the last one's end."""
        first, last = self.runs[0], self.runs[self.run_count - 1]
        return self.block[first.offset - self.base : last.offset + last.stored + lib.TH_CHUNK_OVERHEAD - self.base]

    @property
    def has_references(self) -> bool:
        return bool(self.codec == lib.TH_REFERENCES)


class Decoded(msgspec.Struct, frozen=True):
    """The frames `first` to `stop`, as the `Frames` iterator takes them."""

    first: int
    stop: int
    runs: memoryview
    sources: tuple[Any, ...]


def allocate(array: Any, count: int) -> Any:
    return untracked(_allocate(array, count))


def adopt(fill: Callable[..., bool], *arguments: object) -> Decoded | None:
    """Call `fill` with a `th_stretch` after the arguments, and take over its memory. None if it returns False."""
    stretch = ffi.new(_STRETCH)
    try:
        filled = fill(*arguments, stretch)
    finally:  # a Ctrl-C during the call is raised as it returns
        owner = untracked(ffi.gc(stretch.memory, lib.th_buffer_give))
    if not filled:
        return None
    memory = memoryview(ffi.buffer(owner, stretch.stop))
    return Decoded(stretch.first, stretch.after, memory[: stretch.run_count * RUN_SIZE], (memory[stretch.start :],))


def new_buffer(size: int) -> memoryview:
    return memoryview(ffi.buffer(allocate(BYTES, size)))


def decompress_windows(runs: Any, count: int, block: memoryview, base: int) -> list[bytes | None]:
    """The raw bytes of each window in a zstd batch, unchecked, with None for one that does not decode."""
    last = runs[count - 1]
    gathered = allocate(BYTES, last.offset + last.stored + lib.TH_CHUNK_OVERHEAD - runs[0].offset)
    extents = ffi.new("uint64_t[]", 2 * (last.source + 1))
    lib.th_gather(runs, count, ffi.from_buffer(block), base, gathered, extents)
    return list(decompress_each(memoryview(ffi.buffer(gathered)), ffi.buffer(extents)[:]))


def read_block(file: Readable, offset: int, size: int) -> bytes | memoryview:
    """`file.read`, but into a buffer that is used again if the block is large."""
    if size < lib.TH_REUSED_SIZE_MIN or not isinstance(file, File):
        return file.read(offset, size)
    block = new_buffer(size)
    return block[: file.read_into(offset, block)]
