"""What every operation gives back."""

import os
import re
import time
from typing import Any, NamedTuple

from tapehead import TapeError

KINDS = ("decision", "fix", "note")
LOST = "lost"  # the kind of a handover's item that names the frames which a tape has lost


class RefusedError(TapeError, ValueError):
    """A request that cannot be met as it stands. Nothing was written."""


class Source(NamedTuple):
    tape: str
    frame: int


class Item(NamedTuple):
    """A memory, or a piece of a transcript. Only a memory has one of KINDS."""

    id: str
    kind: str
    text: str
    session: str | None
    time: float
    source: Source
    superseded_by: str | None = None
    reason: str | None = None  # why it is archived, or would be

    def to_json(self) -> dict[str, Any]:
        fields = self._asdict() | {"source": self.source._asdict()}
        return {key: value for key, value in fields.items() if value is not None or key == "session"}


def check_times(**times: object) -> None:
    for name, value in times.items():
        if value is not None and not isinstance(value, int | float):
            raise TypeError(f"{name} must be a Unix time in seconds, not {type(value).__name__}")


def memory_id(frame: int) -> str:
    return f"m{frame}"


def frame_of(id: str) -> int | None:
    return int(id[1:]) if re.fullmatch(r"m[0-9]{1,18}", id) else None


def transcript_id(source: Source, nth: int = 0) -> str:
    name = os.path.basename(source.tape).removesuffix(".tape")
    return f"{name}:{source.frame}" + (f".{nth}" if nth else "")


def utc(seconds: float) -> str:
    """An absolute time, which stays true however late it is read."""
    try:
        return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(seconds))
    except (OverflowError, OSError, ValueError):
        return f"{seconds:.0f}"
