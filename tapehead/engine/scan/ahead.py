"""Drives cext/ahead.c, whose second thread reads plain chunks or decompresses windows, and never needs the GIL.

Once the interpreter is exiting, the thread is left to end with the process. This module's names may be gone by then,
and a daemon thread may have been stopped with a lock in hand.
"""

import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

from tapehead._scan import ffi, lib
from tapehead.engine.disk import File
from tapehead.engine.scan.buffers import Decoded, Scanned, adopt
from tapehead.format import zstd_functions

STRETCH_SIZE: int = lib.TH_STRETCH_SIZE

_AHEAD = ffi.typeof("th_ahead **")


def scan_ahead(file: File, cursor: Any, end: int, start: int, stop: int) -> Iterator[Decoded]:
    """Batches from `cursor` on, while there are only whole plain chunks of ordinary size and the file is open."""
    process, lock = os.getpid(), threading.RLock()
    ahead, stopped, is_exiting = ffi.new(_AHEAD), False, sys.is_finalizing

    def end_thread() -> None:
        nonlocal stopped
        if not is_exiting() and os.getpid() == process:  # a forked child has no such thread
            with lock:
                running, ahead[0], stopped = ahead[0], ffi.NULL, True
                lib.th_ahead_stop(running)

    def take(taken: Any) -> bool:
        with lock:
            return bool(lib.th_ahead_take(ahead[0], cursor, taken))

    with file.lend(end_thread) as (read, descriptor):
        wanted = ffi.new("th_batch *", (end, start, stop))
        with lock:
            if not stopped:
                lib.th_ahead_start(read, descriptor, cursor, wanted, STRETCH_SIZE, ahead)
        while not stopped and os.getpid() == process and (batch := adopt(take)):
            yield batch
            del batch  # so that its buffer is free for the next


class Unpacker:
    """Decompresses the batches that it is given, in order. For one thread, which must close it."""

    _is_exiting = staticmethod(sys.is_finalizing)

    def __init__(self) -> None:
        self._ahead, self._process = ffi.new(_AHEAD), 0

    def give(self, scanned: Scanned) -> bool:
        """Whether the batch was accepted. The first starts the thread."""
        if not self._process:
            self._process = os.getpid()
            lib.th_ahead_start_windows(zstd_functions(), self._ahead)
        block = ffi.from_buffer(scanned.block)
        return bool(lib.th_ahead_give_windows(self._own(), scanned.runs, scanned.run_count, block, scanned.base))

    def take(self) -> Decoded | None:
        """The frames of the oldest batch accepted. None leaves it to the caller."""
        return adopt(lib.th_ahead_take_windows, self._own())

    def close(self) -> None:
        if not self._is_exiting() and (running := self._own()):
            self._ahead[0] = ffi.NULL
            lib.th_ahead_stop(running)

    def _own(self) -> Any:
        return self._ahead[0] if self._ahead[0] and os.getpid() == self._process else ffi.NULL  # a fork has no thread
