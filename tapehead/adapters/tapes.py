"""A Store as an adapter uses it."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Literal, TypeVar

from tapehead import DamagedTapeError, NotATapeError, Reader, Store, Writer
from tapehead.adapters import threads
from tapehead.adapters.states import S, states
from tapehead.adapters.writers import Slot, writers
from tapehead.engine import StrPath, checked, disk

Durability = Literal["flush", "sync"]
LOCK_TIMEOUT = 30.0

T = TypeVar("T")


class Tapes:
    """Tapes by name, which is any string. Threads may share it."""

    def __init__(self, root: StrPath, durability: Durability, lock_timeout: float, mirror: StrPath | None) -> None:
        if durability not in ("flush", "sync"):
            raise ValueError(f'durability must be "flush" or "sync", not {durability!r}')
        checked({"lock_timeout": lock_timeout})
        # Two spellings of one folder would queue for each other's locks.
        self.store = Store(disk.real_path(Store(root).root), mirror=mirror)
        self._durability = durability
        self._lock_timeout = lock_timeout

    def __contains__(self, name: str) -> bool:
        return _key(name) in self.store

    def names(self) -> list[str]:
        return [key.removeprefix("\0") for key in self.store.keys()]  # noqa: SIM118  # a Store is no dict

    def path(self, name: str) -> str:
        return _path(self.store, name)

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
        with writers.slot(self.path(name)) as slot:
            yield (tape := self._open(slot, name))
            slot.bookmark = tape.bookmark()
            self._sync(tape)

    @contextlib.contextmanager
    def reading(self, name: str, kind: type[S]) -> Iterator[tuple[S, Reader] | None]:
        """As `reader`, with the tape's cached state."""
        # Lock the state first, or this process's writer could take it past the reader's end.
        with states.locked(self.path(name), kind) as cached, self.reader(name) as tape:
            yield None if tape is None else (cached.current(kind, tape), tape)

    @contextlib.contextmanager
    def writing(self, name: str, kind: type[S]) -> Iterator[tuple[S, Writer]]:
        """As `writer`, with the tape's cached state. Append only with that state's `commit`."""
        with writers.slot(self.path(name)) as slot:
            tape = self._open(slot, name)
            with states.locked(slot.path, kind) as cached:
                yield cached.current(kind, tape, slot.bookmark), tape
                # Taking a bookmark and checking one both read the file, so the two share it.
                slot.bookmark = cached.bookmark = tape.bookmark()
            self._sync(tape)

    def _open(self, slot: Slot, name: str) -> Writer:
        return slot.open(lambda: self.store.open(_key(name), "a", lock_timeout=self._lock_timeout))

    def _sync(self, tape: Writer) -> None:
        if self._durability == "sync":
            tape.sync()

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
        return await threads.in_order(self.path(name), work)


@lru_cache(256)
def _path(store: Store, name: str) -> str:
    """Cached, since every append asks for it twice."""
    return str(store.path(_key(name)))


def _key(name: str) -> str:
    """The frameworks allow an empty id, and a Store does not."""
    return "\0" + name if name[:1] in ("", "\0") else name
