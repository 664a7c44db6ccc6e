"""A writer's options."""

import operator
from typing import Any, Literal, NamedTuple, TypedDict

from tapehead.engine.disk import StrPath
from tapehead.format import LEVEL_MAX, LEVEL_MIN, SEGMENT_SIZE_MAX

DURABILITIES = ("buffered", "flush", "sync")  # in the order of the append path's constants


class WriterOptions(TypedDict, total=False):
    durability: Literal["buffered", "flush", "sync"]
    compression: Literal["zstd"] | None
    level: int
    segment_size: int
    sync_interval: float | None
    lock_timeout: float
    meta: dict[str, Any] | None
    parity: bool
    dedup: bool | None
    mirror: StrPath | None


class Options(NamedTuple):
    durability: str = "flush"
    compression: str | None = "zstd"
    level: int = 1
    segment_size: int = 256 * 1024
    sync_interval: float | None = 5.0
    lock_timeout: float = 0.0
    meta: dict[str, Any] | None = None
    parity: bool = True
    dedup: bool | None = None
    mirror: StrPath | None = None


def checked(given: WriterOptions) -> Options:
    if unknown := sorted(given.keys() - Options._fields):
        raise TypeError(f"unknown option {unknown[0]!r}; a writer takes {', '.join(Options._fields)}")
    options = Options(**given)
    if options.durability not in DURABILITIES:
        raise ValueError(f'durability must be "flush", "sync" or "buffered", not {options.durability!r}')
    if options.compression not in ("zstd", None):
        raise ValueError(f'compression must be "zstd" or None, not {options.compression!r}')
    if not isinstance(options.parity, bool):
        raise TypeError(f"parity must be True or False, not {options.parity!r}")
    if not isinstance(options.dedup, bool | None):
        raise TypeError(f"dedup must be True, False or None, not {options.dedup!r}")
    _check_integer("level", options.level, LEVEL_MIN, LEVEL_MAX)
    _check_integer("segment_size", options.segment_size, 1, SEGMENT_SIZE_MAX)
    _check_seconds("lock_timeout", options.lock_timeout)
    if options.sync_interval is not None:
        _check_seconds("sync_interval", options.sync_interval)
    return options


def _check_integer(name: str, value: int, least: int, most: int) -> None:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    if not least <= operator.index(value) <= most:
        raise ValueError(f"{name} must be from {least:,} to {most:,}, not {value:,}")


def _check_seconds(name: str, value: float) -> None:
    if not isinstance(value, int | float):
        raise TypeError(f"{name} must be a number of seconds, not {type(value).__name__}")
    if not value >= 0:
        raise ValueError(f"{name} must be 0 or more seconds, not {value}")
