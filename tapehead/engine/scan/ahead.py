"""Drives cext/ahead.c, which reads and checks plain chunks on a second thread that never needs the GIL."""

import os
import threading
from collections.abc import Iterator
from typing import Any

from tapehead._scan import ffi, lib
from tapehead.engine.disk import File
from tapehead.engine.scan.buffers import RUN_SIZE, Decoded

STRETCH_SIZE: int = lib.TH_STRETCH_SIZE


def scan_ahead(file: File, cursor: Any, end: int, start: int, stop: int) -> Iterator[Decoded]:
    """Batches from `cursor` on, while there are only whole plain chunks of ordinary size and the file is open."""
    process, lock = os.getpid(), threading.RLock()
    taken, ahead, stopped = ffi.new("th_stretch *"), ffi.NULL, False

    def end_thread() -> None:
        nonlocal ahead, stopped
        if os.getpid() == process:  # a forked child has no such thread
            with lock:
                running, ahead, stopped = ahead, ffi.NULL, True
                lib.th_ahead_stop(running)

    def take() -> bool:
        with lock:
            return bool(lib.th_ahead_take(ahead, cursor, taken))

    with file.lend(end_thread) as (read, descriptor):
        wanted = ffi.new("th_batch *", (end, start, stop))
        with lock:
            if not stopped:
                ahead = lib.th_ahead_start(read, descriptor, cursor, wanted, STRETCH_SIZE)
        while not stopped and os.getpid() == process and take():
            memory = memoryview(ffi.buffer(ffi.gc(taken.memory, lib.th_buffer_give), taken.stop))
            runs = memory[: taken.run_count * RUN_SIZE]
            yield Decoded(taken.first, cursor.number, runs, (memory[taken.start :],))
