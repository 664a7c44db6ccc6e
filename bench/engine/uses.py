"""The three ways to read a whole store, each as its users would write it."""

from collections.abc import Callable
from pathlib import Path

import orjson

import tapehead
from bench.engine.stores import Store, Tape

Use = Callable[[Store, Path], None]


def as_bytes(store: Store, path: Path) -> None:
    with store.replay(path) as records:
        for _ in records:
            pass


def as_frames(store: Store, path: Path) -> None:
    """A peer has no frames, and gives its bytes."""
    with tapehead.open(path) if isinstance(store, Tape) else store.replay(path) as frames:
        for _ in frames:
            pass


def as_dicts(store: Store, path: Path) -> None:
    if isinstance(store, Tape):
        with tapehead.open(path) as tape:
            for frame in tape:
                frame.json()
    else:
        loads = orjson.loads
        with store.replay(path) as records:
            for record in records:
                loads(record)
