"""Turns the frames of an imported transcript into session events."""

import warnings
from collections.abc import Sequence

from tapehead import Frame, Reader, TapeWarning
from tapehead.format import jsontext
from tapehead.messages import Event, Message, Restart, Rewind
from tapehead.transcripts import parts as frames
from tapehead.transcripts.formats import claude_code, codex, pi
from tapehead.transcripts.formats import openai_chat as chat
from tapehead.transcripts.parts import AGAIN, CUT, DIALECTS, PARTS
from tapehead.transcripts.records import as_dict, as_text, records


def _kinds(*roles: str) -> frozenset[str]:
    return frozenset(kind for kind, part in PARTS.items() if part.format in DIALECTS and part.role in roles)


# Kinds that give a Compaction. One in a frame of another kind works too, but saves no reading.
COMPACTION_KINDS = _kinds("compact")
# Every kind that may give a Restart or a Configure.
SETUP_KINDS = _kinds("setup", "tools", "run") | {AGAIN, CUT}
# Every kind that may give a Rewind.
REWIND_KINDS = frozenset({CUT})
# Every kind of frame for which `read` may give events. The sets above are parts of it: opening walks
# back through those kinds alone, so it costs what the live context costs.
KINDS = _kinds("") | COMPACTION_KINDS | SETUP_KINDS

_EVENTS = {"claude-code": claude_code.events, "codex": codex.events, "pi": pi.events}


def read(tape: Reader, frame: Frame) -> Sequence[Event]:
    """The events of a frame whose kind is in KINDS; none for a line that is bad or holds no message.

    Frames are read in any order and more than once, so the answer depends only on this frame and on
    earlier ones, which may be looked up in `tape`.
    """
    if frame.kind == CUT:
        return _cut(frame)
    if frame.kind != AGAIN:
        return _line(tape, frame, frame.seq)
    line = frames.line_of(tape, frame, frames.skip_damage)
    if line is None:
        return []
    events = _line(tape, line, frame.seq)
    for event in events:
        if isinstance(event, Message):
            event.again = True
    return events


def dialect_of(tape: Reader, stop: int) -> str | None:
    """The dialect of a transcript, for one that has no message before the frame `stop`."""
    lines = tape.replay(stop=stop, kinds=list(KINDS - {AGAIN, CUT}), on_damage=frames.skip_damage)
    if (line := next(lines, None)) is not None:
        return DIALECTS[PARTS[line.kind].format]
    return DIALECTS.get(as_text(as_dict(tape.label.meta.get("import")).get("format")))


def _line(tape: Reader, line: Frame, seq: int) -> list[Event]:
    try:
        return _events(tape, line, seq)
    except (jsontext.NestingError, RecursionError):
        problem = f'frame {seq} is nested too deeply to read, so it is left out. "tapehead cat --raw" prints it.'
        warnings.warn(f"{tape.path}: {problem}", TapeWarning, stacklevel=1)
        return []


def _events(tape: Reader, line: Frame, seq: int) -> list[Event]:
    part = PARTS[line.kind]
    if part.format not in DIALECTS:
        return []
    if part.role == "tools":
        return chat.tools(_value(line))
    # An unfinished line is stored again when it is whole, and must not count twice.
    found = records(line.data, whole=part.end != b"\n")
    if not found:
        _value(line)  # raises if its depth is the reason
    if part.format == "openai-chat":
        return chat.events(found, part.role)
    return [event for record in found for event in _EVENTS[part.format](record, tape, seq)]


def _value(line: Frame) -> object:
    """The line's JSON, or None if it is something else. Raises NestingError."""
    try:
        return jsontext.loads(line.data)
    except jsontext.NestingError:
        raise
    except ValueError:
        return None


def _cut(frame: Frame) -> list[Event]:
    start = frames.number_in(frame, "from")
    if start is None or (dialect := DIALECTS.get(str(frame.json().get("format")))) is None:
        return []
    return [Rewind(start - 1, cut=True) if start else Restart(dialect, cut=True)]
