"""Find a new line's role, time and fault, and parse as little of it as that allows."""

from datetime import datetime

import msgspec

from tapehead.format import jsontext
from tapehead.messages import Json
from tapehead.transcripts.abridge import abridged
from tapehead.transcripts.detect import BLANK
from tapehead.transcripts.formats import CHAT, Format
from tapehead.transcripts.parts import PLAIN
from tapehead.transcripts.records import rescue

_TIME_KEYS = ("timestamp", "time", "ts", "created_at")
_ABSENT = msgspec.Raw()
_UNFINISHED = "is not JSON and has no newline, so it may still be being written"
_BARE_RETURNS = (
    "holds lines that end in CR alone. Only LF ends a frame, so turns that were taken back count as live "
    r"(tr '\r' '\n' converts them)"
)
_RETURNS_TRIED = 8
_EARLIEST, _LATEST = 1e8, 1e10  # 1973 to 2286: a number outside is a duration or a count
_Scalar = str | int | float | None  # a list in one of these places could be any size


class _Keys(msgspec.Struct, gc=False):
    """The keys that tell whether a line is ordinary, and its time. The rest is checked and skipped."""

    type: _Scalar = None
    role: _Scalar = None
    content: msgspec.Raw = _ABSENT
    timestamp: _Scalar = None
    time: _Scalar = None
    ts: _Scalar = None
    created_at: _Scalar = None


_load_keys = jsontext.loader(_Keys)


def time_of(record: Json) -> float | None:
    return next(filter(None, (_seconds(record.get(key)) for key in _TIME_KEYS)), None)


def _seconds(value: object) -> float | None:
    if type(value) is str:
        try:
            seconds = datetime.fromisoformat(value).timestamp()
        except (ValueError, OverflowError):
            return None
        return seconds if 0 <= seconds < _LATEST else None
    if type(value) is int or type(value) is float:
        for per_second in (1, 10**3, 10**6, 10**9):
            if _EARLIEST * per_second <= value < _LATEST * per_second:
                return value / per_second
    return None


def ordinary_time(data: bytes, format: Format) -> float | None:
    """The time of a sound line that has no role, or 0 if it has none; None for a line that needs `examine`.

    Nearly every line is ordinary, and this checks one without building its values.
    """
    try:
        line = _load_keys(data)
        if not data.isascii():
            data.decode()
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    if line.type in format.types_with_roles:
        return None
    if format is CHAT and not (line.content and line.role in ("user", "assistant", "tool")):
        return None
    time = line.timestamp or line.time or line.ts or line.created_at
    return _seconds(time) if time else 0


def examine(data: bytes, end: bytes, format: Format, *, leading: bool) -> tuple[str, float | None, str | None]:
    """A line's role, its own time, and its fault. `leading` says that no record comes before it."""
    found, fault = _read(data, end, format)
    role, time = "", None
    for record in found:
        own = format.role(record, leading=leading)
        # Where records share a line, a chat log's first role stands. Elsewhere the last does, unless one was "setup".
        role = (role or own) if format is CHAT or role == "setup" else (own or role)
        time = time or time_of(record)
    return role, time, fault


def _read(data: bytes, end: bytes, format: Format) -> tuple[list[Json], str | None]:
    is_text = data.isascii() or _is_utf8(data)
    data = abridged(data)
    if not is_text:
        found, clean = rescue(data)
        if found and (clean or end):
            return found, "is not UTF-8, so some characters are read as U+FFFD"
        return [], "is not UTF-8 text" if end else _UNFINISHED
    if not data.strip(BLANK):
        return [], None
    try:
        value = jsontext.loads(data)
    except (ValueError, RecursionError):
        return _read_bad(data, end)
    if isinstance(value, dict):
        return [value], None
    return [], None if format.name == PLAIN else "is not a JSON object"


def _read_bad(data: bytes, end: bytes) -> tuple[list[Json], str]:
    found, clean = rescue(data)
    unfinished = not clean and not end
    if _has_bare_returns(data):
        return [] if unfinished else found, _BARE_RETURNS
    if unfinished:
        return [], _UNFINISHED
    if len(found) > 1 and clean:
        return found, f"holds {len(found)} objects with no newline between them"
    if b"\0" in data:
        return found, "holds NUL bytes"
    return found, "is not JSON"


def _has_bare_returns(data: bytes) -> bool:
    """Whether this is several lines of JSON that each end in a carriage return. A banner may come first."""
    lines = data.strip(BLANK).split(b"\r", _RETURNS_TRIED)[:_RETURNS_TRIED]
    return len(lines) > 1 and any(map(jsontext.is_json, lines))


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        return False
    return True
