"""Takes the other cores away from a read, or its helper thread."""

import ctypes
import platform
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from bench.engine.timing import Turn
from tapehead.query.parallel import cores

CAN_REFUSE_THREADS = platform.libc_ver()[0] == "glibc"
# It ends with its parent, even if that is killed.
_SPIN = """
import os
parent = os.getppid()
print(flush=True)
while os.getppid() == parent:
    sum(range(1_000_000))
"""


@contextmanager
def other_cores_busy() -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(cores() - 1):
            spinner = stack.enter_context(subprocess.Popen([sys.executable, "-c", _SPIN], stdout=subprocess.PIPE))
            stack.callback(spinner.kill)
            spinner.stdout.readline()
        yield


def without_threads(turn: Turn) -> float:
    """Makes the default stack too large for any thread to start, in Python or in C. The engine then reads alone."""
    libc = ctypes.CDLL(None)
    usual, huge = ctypes.create_string_buffer(128), ctypes.create_string_buffer(128)
    libc.pthread_getattr_default_np(usual)
    libc.pthread_attr_init(huge)
    libc.pthread_attr_setstacksize(huge, ctypes.c_size_t(1 << 60))
    libc.pthread_setattr_default_np(huge)
    try:
        try:
            threading.Thread().start()
        except RuntimeError:
            return turn()
        raise SystemExit("Threads still start, so reading without one cannot be measured here.")
    finally:
        libc.pthread_setattr_default_np(usual)
