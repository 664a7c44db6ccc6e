"""Drives cext/ahead.c, which reads and checks plain chunks on a second thread that never needs the GIL."""

import os
from collections.abc import Iterator
from typing import Any

from tapehead._scan import ffi, lib
from tapehead.engine.buffers import RUN_SIZE, Decoded
from tapehead.engine.disk import File

STRETCH_SIZE: int = lib.TH_STRETCH_SIZE


def scan_ahead(file: File, cursor: Any, end: int, start: int, stop: int) -> Iterator[Decoded]:
    """Batches from `cursor` on, for as long as there are only whole plain chunks of ordinary size."""
    process, taken, ahead = os.getpid(), ffi.new("th_stretch *"), None
    try:
        ahead = lib.th_ahead_start(*file.native_read(), cursor, ffi.new("th_batch *", (end, start, stop)))
        # A forked child has no such thread.
        while ahead and os.getpid() == process and lib.th_ahead_take(ahead, cursor, taken):
            memory = memoryview(ffi.buffer(ffi.gc(taken.memory, lib.free), taken.stop))
            runs = memory[: taken.run_count * RUN_SIZE]
            yield Decoded(taken.first, cursor.number, runs, (memory[taken.start :],))
    finally:
        if ahead and os.getpid() == process:
            lib.th_ahead_stop(ahead)
