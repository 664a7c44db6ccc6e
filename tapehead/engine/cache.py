"""The process's one cache, for reading by position.

Its callers make each key from bytes that they have just read and checked, so an entry cannot go stale.
"""

import os
import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

SIZE_MAX = 32 * 1024 * 1024
_ENTRY_SIZE = 1024  # about what Python needs to keep a key and a value


class Cache:
    """Keeps the values that were used last. Threads may share it, and reading takes no lock."""

    def __init__(self, size_max: int) -> None:
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._size, self._size_max = 0, size_max
        self.renew_lock()

    def renew_lock(self) -> None:
        self._lock = threading.RLock()  # a signal handler may read a tape in the middle of `put`

    def get(self, key: Hashable) -> Any:
        try:
            self._entries.move_to_end(key)
            return self._entries[key][0]
        except KeyError:
            return None

    def has_room_for(self, size: int) -> bool:
        """Whether a value of this size is worth keeping. A larger one would push out too many others."""
        return size <= self._size_max // 4

    def put(self, key: Hashable, value: object, size: int) -> None:
        # In this order, Ctrl-C or a fork between two steps can only leave `_size` too high, so the limit still holds.
        size += _ENTRY_SIZE
        with self._lock:
            if key in self._entries:
                return
            if not self._entries:
                self._size = 0
            self._size += size
            self._entries[key] = value, size
            while self._size > self._size_max and self._entries:
                _, (_, freed) = self._entries.popitem(last=False)
                self._size -= freed


shared = Cache(SIZE_MAX)
os.register_at_fork(after_in_child=shared.renew_lock)
