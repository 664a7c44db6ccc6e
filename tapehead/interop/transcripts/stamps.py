"""Give each new line its kind and time, and say what is wrong with it, parsing as little as will do."""

from datetime import datetime
from typing import Any

import msgspec

from tapehead.format import jsontext
from tapehead.interop.transcripts.detect import BLANK, CHAT
from tapehead.session.events import Json
from tapehead.session.sources import chat, claude_code, codex, pi
from tapehead.session.sources.frames import PLAIN
from tapehead.session.sources.records import rescue

_TIME_KEYS = ("timestamp", "time", "ts", "created_at")
_EARLIEST, _LATEST = 1e8, 1e10  # 1973 to 2286: a number outside is a duration or a count
_ROLE_OF = {"claude-code": claude_code.role, "codex": codex.role, "pi": pi.role}


class _Glance(msgspec.Struct, gc=False):
    """The keys that decide a line's kind and time. The rest is checked and skipped."""

    type: Any = None
    subtype: Any = None
    compactMetadata: Any = None
    timestamp: Any = None
    time: Any = None
    ts: Any = None
    created_at: Any = None


_glance = msgspec.json.Decoder(_Glance).decode


def time_of(record: Json) -> float | None:
    for key in _TIME_KEYS:
        value = record.get(key)
        if isinstance(value, str):
            try:
                seconds = datetime.fromisoformat(value).timestamp()
            except (ValueError, OverflowError):
                continue
            if 0 <= seconds < _LATEST:
                return seconds
        elif isinstance(value, int | float):
            for per_second in (1, 10**3, 10**6, 10**9):
                if _EARLIEST * per_second <= value < _LATEST * per_second:
                    return value / per_second
    return None


def stamp(data: bytes, end: bytes, format: str, *, leading: bool) -> tuple[str, float | None, str | None]:
    """A line's role, its own time, and its fault. `leading` says that no record comes before it."""
    found, fault = _read(data, end, format)
    role, time = "", None
    for record in found:
        if format == CHAT:
            role = role or chat.role(record, leading=leading)
        elif format != PLAIN and role != "setup":
            role = _ROLE_OF[format](record) or role
        time = time or time_of(record)
    return role, time, fault


def _read(data: bytes, end: bytes, format: str) -> tuple[list[Json], str | None]:
    if not data.isascii() and not _is_utf8(data):
        found, clean = rescue(data)
        if found and (clean or end):
            return found, "is not UTF-8, so some characters are read as U+FFFD"
        return [], "is not UTF-8 text" if end else _UNFINISHED
    if format != CHAT:
        try:
            return [msgspec.structs.asdict(_glance(data))], None
        except (ValueError, msgspec.DecodeError, RecursionError):
            pass
    if not data.strip(BLANK):
        return [], None
    try:
        value = jsontext.loads(data)
    except (ValueError, RecursionError):
        return _read_bad(data, end)
    if isinstance(value, dict):
        return [value], None
    return [], None if format == PLAIN else "is not a JSON object"


_UNFINISHED = "is not JSON and has no newline, so it may still be being written"


def _read_bad(data: bytes, end: bytes) -> tuple[list[Json], str]:
    found, clean = rescue(data)
    if not clean and not end:
        return [], _UNFINISHED
    if len(found) > 1 and clean:
        return found, f"holds {len(found)} objects with no newline between them"
    if b"\0" in data:
        return found, "holds NUL bytes"
    return found, "is not JSON"


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        return False
    return True
