"""A Store as an adapter uses it."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator
from typing import Literal, TypeVar

from tapehead import DamagedTapeError, NotATapeError, Reader, Store, Writer
from tapehead.adapters import lanes
from tapehead.adapters.views import V, views
from tapehead.adapters.writers import writers
from tapehead.engine import StrPath, checked

Durability = Literal["flush", "sync"]
LOCK_TIMEOUT = 30.0

T = TypeVar("T")


class Tapes:
    """Tapes by name, which is any string. Threads may share it."""

    def __init__(self, root: StrPath, durability: Durability, lock_timeout: float) -> None:
        if durability not in ("flush", "sync"):
            raise ValueError(f'durability must be "flush" or "sync", not {durability!r}')
        checked({"lock_timeout": lock_timeout})
        # Two spellings of one folder would queue for each other's locks.
        self.store = Store(os.path.realpath(Store(root).root))
        self._durability = durability
        self._lock_timeout = lock_timeout

    def __contains__(self, name: str) -> bool:
        return _key(name) in self.store

    def names(self) -> list[str]:
        return [key.removeprefix("\0") for key in self.store.keys()]  # noqa: SIM118  # a Store is no dict

    def path(self, name: str) -> str:
        return str(self.store.path(_key(name)))

    @contextlib.contextmanager
    def reader(self, name: str) -> Iterator[Reader | None]:
        """None if there is no such tape."""
        try:
            tape = self.store.open(_key(name))
        except FileNotFoundError:
            tape = None
        with tape or contextlib.nullcontext():
            yield tape

    @contextlib.contextmanager
    def writer(self, name: str) -> Iterator[Writer]:
        """Nobody else, in this process or another, appends until the block ends."""
        with (
            writers.slot(self.path(name)) as slot,
            slot.open(lambda: self.store.open(_key(name), "a", lock_timeout=self._lock_timeout)) as tape,
        ):
            yield tape
            if self._durability == "sync":
                tape.sync()

    @contextlib.contextmanager
    def reading(self, name: str, kind: type[V]) -> Iterator[tuple[V, Reader] | None]:
        # The entry comes first, or this process's writer could take the view past the reader's end.
        with views.entry(self.path(name), kind) as entry, self.reader(name) as tape:
            yield None if tape is None else (entry.current(kind, tape), tape)

    @contextlib.contextmanager
    def writing(self, name: str, kind: type[V]) -> Iterator[tuple[V, Writer]]:
        with self.writer(name) as tape, views.entry(self.path(name), kind) as entry:
            yield entry.current(kind, tape), tape

    @staticmethod
    @contextlib.contextmanager
    def passing_over_faults() -> Iterator[None]:
        """For a listing, which one bad file must not end. Reading that tape by name still raises."""
        try:
            yield
        except (NotATapeError, DamagedTapeError) as error:
            logging.getLogger("tapehead").warning("%s", error)

    def delete(self, name: str) -> None:
        with writers.slot(self.path(name)) as slot:
            slot.discard()
            self.store.delete(_key(name), lock_timeout=self._lock_timeout)

    def release(self, name: str | None = None) -> None:
        """Sync and unlock one tape, or all of this store's, without waiting for them to go idle."""
        wanted = None if name is None else self.path(name)
        for path in writers.paths():
            if os.path.dirname(path) == str(self.store.root) and wanted in (None, path):
                with writers.slot(path) as slot:
                    slot.close()

    async def in_order(self, name: str, work: Callable[[], T]) -> T:
        return await lanes.in_order(self.path(name), work)


def _key(name: str) -> str:
    """The frameworks allow an empty id, and a Store does not."""
    return "\0" + name if name[:1] in ("", "\0") else name
