"""Drives cext/ahead.c, whose second thread reads plain chunks or decompresses windows, and never needs the GIL."""

import os
import threading
from collections.abc import Iterator
from typing import Any

from tapehead._scan import ffi, lib
from tapehead.engine.disk import File
from tapehead.engine.scan.buffers import STRETCH, Decoded, Scanned, adopt
from tapehead.format import zstd_functions

STRETCH_SIZE: int = lib.TH_STRETCH_SIZE


def scan_ahead(file: File, cursor: Any, end: int, start: int, stop: int) -> Iterator[Decoded]:
    """Batches from `cursor` on, while there are only whole plain chunks of ordinary size and the file is open."""
    process, lock = os.getpid(), threading.RLock()
    taken, ahead, stopped = ffi.new(STRETCH), ffi.NULL, False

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
            yield adopt(taken, cursor.number)


class Unpacker:
    """Decompresses the batches that it is given, in order. For one thread, which must close it."""

    def __init__(self) -> None:
        self._ahead, self._process = ffi.NULL, 0

    def give(self, scanned: Scanned) -> bool:
        """Whether the batch was accepted. The first starts the thread."""
        if not self._process:
            self._process = os.getpid()
            self._ahead = lib.th_ahead_start_windows(zstd_functions())
        block = ffi.from_buffer(scanned.block)
        return bool(lib.th_ahead_give_windows(self._own(), scanned.runs, scanned.run_count, block, scanned.base))

    def take(self, scanned: Scanned) -> Decoded | None:
        """The frames of `scanned`, which must be the oldest batch accepted. None leaves it to the caller."""
        taken = ffi.new(STRETCH)
        return adopt(taken, scanned.stop) if lib.th_ahead_take_windows(self._own(), taken) else None

    def close(self) -> None:
        running, self._ahead = self._own(), ffi.NULL
        if running:
            lib.th_ahead_stop(running)

    def _own(self) -> Any:
        return self._ahead if self._ahead and os.getpid() == self._process else ffi.NULL  # a fork has no thread
