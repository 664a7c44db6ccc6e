"""The frames of the memory tape. spec/memory.md fixes the bytes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal, TypeAlias

import msgspec

import tapehead
from tapehead import Frame, Writer
from tapehead.engine import prepare_store
from tapehead.format import encodable, jsontext
from tapehead.memory.home import MEMORIES

LOCK_SECONDS = 60.0

_Number = Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]


class Remember(msgspec.Struct, omit_defaults=True):
    kind: Literal["decision", "fix", "note"]
    text: str
    session: str | None = None
    supersedes: _Number | None = None


class Archive(msgspec.Struct):
    memory: _Number
    reason: str


class Restore(msgspec.Struct):
    memory: _Number


class Link(msgspec.Struct):
    """The harness's id for a transcript, where the transcript gives another or none."""

    tape: str
    session: str


class Model(msgspec.Struct):
    """The embedding model of the store; None turns embeddings off."""

    model: str | None


Record: TypeAlias = Remember | Archive | Restore | Link | Model

TYPES: dict[str, type[Record]] = {
    "memory.remember": Remember,
    "memory.archive": Archive,
    "memory.restore": Restore,
    "memory.link": Link,
    "memory.model": Model,
}
_KIND_OF = {record: kind for kind, record in TYPES.items()}


def decode(frame: Frame) -> Record | None:
    """None for a frame of another kind. Raises ValueError for one that is not as specified."""
    if frame.kind not in TYPES:
        return None
    fields = frame.json()
    if isinstance(fields, dict):
        fields = {key: encodable(value) if isinstance(value, str) else value for key, value in fields.items()}
    try:
        record: Record = msgspec.convert(fields, TYPES[frame.kind])
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None
    return record


@contextmanager
def without_lock_options() -> Iterator[None]:
    """Give a locked tape's error another hint. The engine's suggests lock_timeout, which `Memory` does not take."""
    try:
        yield
    except tapehead.TapeLockedError as error:
        raise tapehead.TapeLockedError(
            error.problem, error.path, hint="Wait for it to finish, and try again."
        ) from None


@without_lock_options()
def writing(home: str, lock_timeout: float | None = None) -> Writer:
    """The memory tape, under its lock. Closing it syncs."""
    prepare_store(home)
    folder, name = os.path.split(os.path.join(home, MEMORIES))
    store = tapehead.Store(folder)
    return store.open(name.removesuffix(".tape"), "a", durability="buffered", lock_timeout=lock_timeout or LOCK_SECONDS)


def append(tape: Writer, record: Record, time: float | None = None) -> int:
    return tape.append(jsontext.dumps(msgspec.to_builtins(record)), kind=_KIND_OF[type(record)], time=time)
