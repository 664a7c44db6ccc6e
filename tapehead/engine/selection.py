"""Which frames a replay wants."""

import math
import operator
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from tapehead.engine.scan import NUMBER_MAX
from tapehead.format import Seal

Time = float | datetime
Kinds = str | Iterable[str]

_TIME_MAX = 2**62


class Selection(NamedTuple):
    """The C iterator takes the fields in this order. Times are in microseconds, and both ranges are half-open."""

    start: int = 0
    stop: int = NUMBER_MAX
    since: int = -_TIME_MAX
    until: int = _TIME_MAX
    kinds: tuple[bytes, ...] | None = None
    internal: bool = True

    @property
    def filters(self) -> bool:
        return self.kinds is not None or self.since > -_TIME_MAX or self.until < _TIME_MAX

    def within(self, start: int | None, stop: int | None, count: int) -> "Selection":
        """This selection, limited to the slice from `start` to `stop` of a tape that has `count` frames."""
        start, stop, _ = slice(start, stop).indices(count)
        return Selection(start, stop, *self[2:])

    def may_match(self, seal: Seal) -> bool:
        if seal.time_max < self.since or seal.time_min >= self.until:
            return False
        return self.kinds is None or seal.kinds is None or not seal.kinds.keys().isdisjoint(self.kinds)


def select(kinds: Kinds | None, since: Time | None, until: Time | None, internal: bool) -> Selection:
    return Selection(
        since=-_TIME_MAX if since is None else _microseconds(since),
        until=_TIME_MAX if until is None else _microseconds(until),
        kinds=None if kinds is None else _kind_names(kinds),
        internal=internal,
    )


def only(number: int) -> tuple[int, int, int, int, None, bool]:
    """`Selection(number, number + 1)` as a plain tuple, which is several times quicker to make."""
    return number, number + 1, -_TIME_MAX, _TIME_MAX, None, True


def seconds(time: Time) -> float:
    if isinstance(time, datetime):
        if time.utcoffset() is None:
            raise ValueError(f"{time} has no time zone. Give it one, or pass Unix seconds.")
        return time.timestamp()
    if isinstance(time, float):
        return time
    try:
        return operator.index(time)
    except TypeError:
        raise TypeError(f"a time is Unix seconds or an aware datetime, not {type(time).__name__}") from None


def _microseconds(time: Time) -> int:
    value = seconds(time)
    if value != value:
        raise ValueError("a time cannot be NaN")
    value = min(max(value, -1e12), 1e12)
    # Rounded as the append path rounds, so that a frame's own time selects it.
    whole = math.floor(value)
    return whole * 1_000_000 + round((value - whole) * 1e6)


def _kind_names(kinds: Kinds) -> tuple[bytes, ...]:
    names = [kinds] if isinstance(kinds, str) else list(kinds)
    if not all(isinstance(name, str) for name in names):
        raise TypeError("kinds must be a str, or several")
    return tuple(name.encode(errors="surrogatepass") for name in names)
