"""Let a command remove its temporary files when it is told to stop."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOPPING = (signal.SIGTERM, signal.SIGHUP)
_CLEANUP_SECONDS_MAX = 5


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """SIGTERM and SIGHUP unwind the block as Ctrl-C does. Then the process dies of the signal, as its sender expects.

    A signal that is ignored, as under nohup, or that the calling program handles, is left alone.
    """
    is_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in STOPPING if is_main and signal.getsignal(number) == signal.SIG_DFL]
    received: int | None = None

    def release(*_: object) -> None:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
        if received is not None:
            signal.raise_signal(received)
            os._exit(128 + received)  # a container's first process does not die of its own signals

    def stop(number: int, _: object) -> None:
        nonlocal received
        if received is not None:
            return  # a closing terminal sends SIGHUP twice, and the second must not cut the cleanup short
        received = number
        signal.signal(signal.SIGALRM, release)
        signal.alarm(_CLEANUP_SECONDS_MAX)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # a last flush into a full pipe would block
        raise KeyboardInterrupt(f"stopped by {signal.Signals(number).name}")

    try:
        for number in taken:
            signal.signal(number, stop)
        yield
    finally:
        release()
