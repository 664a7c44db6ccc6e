"""The memory that a scan fills."""

import functools
from typing import Any, NamedTuple

from tapehead._scan import ffi

BYTES, RUNS = ffi.typeof("uint8_t[]"), ffi.typeof("th_run[]")
RUN_SIZE: int = ffi.sizeof("th_run")

allocate = ffi.new_allocator(should_clear_after_alloc=False)


class Scanned(NamedTuple):
    """Whole chunks of one codec, as `th_scan` found them in `block`, which starts at the offset `base`."""

    codec: int
    runs: Any
    run_count: int
    block: memoryview
    base: int


class Decoded(NamedTuple):
    """The frames `first` to `stop`, as the `Frames` iterator takes them."""

    first: int
    stop: int
    runs: memoryview
    sources: tuple[Any, ...]


@functools.cache
def keep_heap_warm() -> None:
    """Have glibc reuse the large buffers that a long read frees, rather than return each to the system.

    A fresh page costs more than reading into it. glibc keeps twice the largest block that it has ever had
    back, so one block, never touched, settles that. Other allocators lose nothing by it.
    """
    allocate(BYTES, 16 * 1024 * 1024)
