"""What a tape holds and what state it is in, without reading it all."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from tapehead import DamagedTapeError, Reader, TapeError, Torn
from tapehead.engine import OnDamage, StrPath, find_tapes
from tapehead.query import parallel


class _Overview(msgspec.Struct):
    path: str
    id: str
    created: float
    frames: int
    size: int
    state: str
    """One of "closed", "unclosed", "writing", "torn" and "damaged"."""
    torn: Torn | None

    def to_json(self) -> dict[str, Any]:
        torn = self.torn and {"offset": self.torn.offset, "end": self.torn.end, "frames": self.torn.frames}
        return msgspec.structs.asdict(self) | {"torn": torn}


class Listed(_Overview):
    last_time: float | None = None


class Info(_Overview):
    kinds: dict[str, int] = {}
    """How many frames there are of each kind, the commonest first."""
    time_min: float | None = None
    time_max: float | None = None
    raw_size: int = 0
    segments: int = 0
    version: int = 0
    meta: dict[str, Any] = {}


def info(path: StrPath, *, on_damage: OnDamage | None = None) -> Info:
    """A tape's totals, from its seals and its last segment. Damage there raises, or goes to `on_damage`."""

    def damaged(error: DamagedTapeError) -> None:
        if on_damage is None:
            raise error
        result.state = "damaged"
        on_damage(error)

    kinds: Counter[str] = Counter()
    times: list[float] = []
    with Reader(path) as tape:
        result = Info(*_overview(tape), version=tape.label.version, meta=tape.label.meta)
        for segment in tape.segments():
            result.segments += 1
            if segment.kinds is not None:
                kinds.update(segment.kinds)
                result.raw_size += segment.raw or 0
                times += (time for time in (segment.time_min, segment.time_max) if time is not None)
            else:
                for frame in tape.replay(segment.first, segment.stop, internal=True, on_damage=damaged):
                    kinds[frame.kind] += 1
                    result.raw_size += len(frame.data)
                    times = [min([frame.time, *times]), max([frame.time, *times])]
    result.kinds = dict(kinds.most_common())
    result.time_min, result.time_max = min(times, default=None), max(times, default=None)
    return result


def list_tapes(
    paths: StrPath | list[str], *, processes: bool = False
) -> Iterator[tuple[str, Listed | None, Exception | None]]:
    """Each tape's path, what its two ends say, and the error in reading them. A damaged last frame gives both."""
    return parallel.each(_listed, find_tapes(paths), whole=False, processes=processes)


def _listed(path: str) -> tuple[str, Listed | None, Exception | None]:
    try:
        with Reader(path) as tape:
            listed = Listed(*_overview(tape))
            try:
                listed.last_time = tape[-1].time if len(tape) else None
            except DamagedTapeError as error:
                listed.state = "damaged"
                return path, listed, error
            return path, listed, None
    except (TapeError, OSError) as error:
        return path, None, error


def _overview(tape: Reader) -> tuple[str, str, float, int, int, str, Torn | None]:
    writing, torn = tape.writing, tape.torn
    state = "torn" if torn else "writing" if writing else "closed" if tape.was_closed else "unclosed"
    return tape.path, tape.label.id, tape.label.created, len(tape), tape.size, state, torn
