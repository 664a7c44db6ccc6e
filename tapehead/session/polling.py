"""One thread looks, for all the listeners of a process, for frames that no Session of it has announced."""

import threading
import time
from typing import Protocol
from weakref import WeakSet

POLL_SECONDS = 0.05
_CORE_SHARE_MAX = 0.015  # with very many sessions it looks less often


class Polled(Protocol):
    def poll(self) -> None: ...


_lock = threading.Lock()
_polled: WeakSet[Polled] = WeakSet()
_thread: threading.Thread | None = None


def add(polled: Polled) -> None:
    global _thread
    with _lock:
        _polled.add(polled)
        if _thread is None or not _thread.is_alive():  # a forked child has no such thread
            _thread = threading.Thread(target=_run, name="tapehead-poll", daemon=True)
            _thread.start()


def remove(polled: Polled) -> None:
    with _lock:
        _polled.discard(polled)


def _run() -> None:
    pause = POLL_SECONDS
    while True:
        time.sleep(pause)
        began = time.thread_time()
        if not _poll_all():
            return
        pause = max(POLL_SECONDS, (time.thread_time() - began) / _CORE_SHARE_MAX)


def _poll_all() -> bool:
    global _thread
    with _lock:
        if not (everyone := list(_polled)):
            _thread = None
    for polled in everyone:
        polled.poll()
    return bool(everyone)
