"""Turns the frames of an imported transcript into session events."""

import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import msgspec

from tapehead import Frame, Reader, TapeWarning
from tapehead.format import jsontext
from tapehead.messages import Event, Json, Message, Restart, Rewind, SideFile, clean
from tapehead.transcripts import parts, side_files
from tapehead.transcripts.formats import Format, Link, SessionInfo, format_named, format_of, tools_events
from tapehead.transcripts.frame_cache import FrameCache
from tapehead.transcripts.origin import first_origin
from tapehead.transcripts.parts import AGAIN, CUT, FILE, KINDS, PARTS
from tapehead.transcripts.records import as_dict, as_text, head_records, records

_HEAD_FRAMES = 40  # in which a transcript names its session
_OPENING_SIZE = len('{"timestamp"')


def read(tape: Reader, frame: Frame, lines: FrameCache | None = None) -> Sequence[Event]:
    """The events of a frame whose kind is in KINDS; none for a line that is bad or holds no message.

    Frames are read in any order and more than once, so the answer depends only on this frame and on
    earlier ones, which may be looked up in `tape`.
    """
    if frame.kind == CUT:
        return _cut(frame)
    if frame.kind == FILE:
        name, data = side_files.read(frame) or ("", b"")
        return [SideFile(name, data if isinstance(data, str) else data.decode(errors="replace"))] if name else []
    if frame.kind != AGAIN:
        return _line(tape, frame, frame.seq)
    line = parts.line_of(lines or tape, frame, parts.skip_damage)
    if line is None:
        return []
    events = _line(tape, line, frame.seq)
    for event in events:
        if isinstance(event, Message):
            event.again = True
    return events


def links(lines: FrameCache, frame: Frame) -> tuple[int, list[Link]]:
    """For a frame whose kind is in LINK_KINDS: the frame that holds its line, and the links of the records there."""
    line = parts.line_of(lines, frame, parts.skip_damage)
    if line is None or line.kind not in parts.LINK_KINDS:
        return frame.seq, []
    format, load = _link_reader(line.kind)
    if format.unlinked and _is_only(format.unlinked, line.data):
        return line.seq, []
    try:
        link = format.link(load(line.data))
    except (ValueError, msgspec.DecodeError, RecursionError):
        found = records(line.data, whole=line.kind in PARTS and PARTS[line.kind].end != b"\n")
        return line.seq, [link for record in found if (link := format.link(record))]
    return line.seq, [link] if link else []


def _is_only(start: re.Pattern[bytes], line: bytes) -> bool:
    """Whether the line has such a record, and no other. A second one would begin as the first does."""
    return start.match(line) is not None and line.find(line[:_OPENING_SIZE], 1) < 0


@cache
def _link_reader(kind: str) -> tuple[Format, Callable[[bytes], Any]]:
    format = format_of(kind)
    return format, jsontext.loader(format.link_keys or dict)


def dialect_of(tape: Reader, stop: int) -> str | None:
    """The dialect of a transcript, for one that has no message before the frame `stop`."""
    lines = tape.replay(stop=stop, kinds=list(KINDS - {AGAIN, CUT, FILE}), on_damage=parts.skip_damage)
    if (line := next(lines, None)) is not None:
        return format_of(line.kind).dialect
    return format_named(as_text(as_dict(tape.label.meta.get("import")).get("format"))).dialect or None


def session_of(tape: Reader, key: str) -> SessionInfo:
    """What an imported transcript says of its session, and where that began. `key` is the tape's, in its store."""
    return session_in(_first_records(tape), key, first.source if (first := first_origin(tape)) else "")


def _first_records(tape: Reader) -> Iterable[tuple[Format, Json]]:
    # Where an import has corrected the format, the lines are stored again from there on.
    format, corrected = (first := first_origin(tape)) and first.format, 0
    for frame in tape.replay(kinds=parts.SOURCE, on_damage=parts.skip_damage):
        if format != (format := as_dict(_value(frame)).get("format")):
            corrected = frame.seq
    kinds = list(KINDS - {AGAIN, CUT, FILE})
    for at in dict.fromkeys((corrected, 0)):
        for frame in tape.replay(at, at + _HEAD_FRAMES, kinds=kinds, on_damage=parts.skip_damage):
            for record in head_records(frame.data):
                yield format_of(frame.kind), record


def session_in(first_records: Iterable[tuple[Format, Json]], key: str, source: str) -> SessionInfo:
    info = SessionInfo()
    for format, record in first_records:
        found = format.session(record, key)
        if found.id and not info.id:
            info.id, info.subagent, info.own = clean(found.id), found.subagent, clean(found.own)
            if parent := format.started_by(source):
                info.id, info.subagent, info.own = parent, True, info.id
        if found.folder and not info.folder:
            info.folder, info.branch = clean(found.folder), clean(found.branch)
        info.forked_from = info.forked_from or clean(found.forked_from)
        if info.id and info.folder:
            break
    return info


def format_at(tape: Reader | FrameCache, frame: Frame) -> Format:
    """As `format_of`, but it also knows a frame that only points at a line."""
    return format_of((parts.line_of(tape, frame, parts.skip_damage) or frame).kind)


def _line(tape: Reader, line: Frame, seq: int) -> list[Event]:
    try:
        return _events(tape, line, seq)
    except (jsontext.NestingError, RecursionError):
        problem = f'frame {seq} is nested too deeply to read, so it is left out. "tapehead cat --raw" prints it.'
        warnings.warn(f"{tape.path}: {problem}", TapeWarning, stacklevel=1)
        return []


def _events(tape: Reader, line: Frame, seq: int) -> list[Event]:
    part, format = parts.part_of(line.kind), format_of(line.kind)
    if part is None or not format.dialect or (format.eventless and _is_only(format.eventless, line.data)):
        return []
    if part.role == "tools":
        return tools_events(_value(line))
    # An unfinished line is stored again when it is whole, and must not count twice.
    found = records(line.data, whole=part.end != b"\n")
    if not found:
        _value(line)  # raises if its depth is the reason
    return format.line_events(found, part.role, tape, seq)


def _value(line: Frame) -> object:
    """The line's JSON, or None if it is something else. Raises NestingError."""
    try:
        return jsontext.loads(line.data)
    except jsontext.NestingError:
        raise
    except ValueError:
        return None


def _cut(frame: Frame) -> list[Event]:
    start = parts.number_in(frame, "from")
    if start is None or not (dialect := format_named(str(frame.json().get("format"))).dialect):
        return []
    return [Rewind(start - 1, cut=True) if start else Restart(dialect, cut=True)]
