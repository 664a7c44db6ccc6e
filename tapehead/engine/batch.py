"""Frames that land together or not at all."""

from typing import TYPE_CHECKING, Self

from tapehead._native import Appender
from tapehead.engine.selection import Time
from tapehead.format import FRAME_SIZE_MAX, jsontext

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class Batch:
    """Gathers frames in a `with` block, and appends them as one chunk when it ends without an exception.

    Other threads go on appending meanwhile. A Batch is for one thread, and one use.
    """

    def __init__(self, writer: Appender) -> None:
        self._writer = writer
        self._items: list[tuple[bytes, str, Time | None]] | None = None
        self._size = 0
        self._used = False
        self.seqs = range(0)
        """The frames' numbers, once the block has ended."""

    def __enter__(self) -> Self:
        if self._used:
            raise ValueError("a batch is used once. Call batch() again.")
        self._items, self._used = [], True
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        items, self._items = self._items, None
        if failure is None:
            count = self._writer._count
            self.seqs = self._writer._append_batch(tuple(items)) if items else range(count, count)

    def append(self, data: "ReadableBuffer", *, kind: str = "event", time: Time | None = None) -> None:
        if self._items is None:
            raise ValueError("a batch takes frames only inside its with block")
        payload = self._writer._checked(data, kind, time)
        if self._size + len(payload) > FRAME_SIZE_MAX:
            raise self._writer._too_large("batch", self._size + len(payload))
        self._size += len(payload)
        self._items.append((payload, kind, time))

    def append_json(self, value: object, *, kind: str = "event", time: Time | None = None) -> None:
        self.append(jsontext.dumps(value), kind=kind, time=time)
