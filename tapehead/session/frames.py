"""The frames that a Session writes, and the events that any frame gives. spec/sessions.md fixes the bytes."""

from collections import deque
from collections.abc import Iterator, Sequence, Set
from itertools import chain, takewhile
from typing import Any

import msgspec

from tapehead import DamagedTapeError, Frame, Reader, transcripts
from tapehead.engine import OnDamage
from tapehead.format import jsontext
from tapehead.format.kinds import LOST, REPAIR, read_repair
from tapehead.messages import (
    Aborted,
    CallKey,
    CallState,
    Change,
    Compaction,
    Configure,
    Event,
    Json,
    Lost,
    Message,
    Replace,
    Rewind,
    check_content,
)
from tapehead.session.errors import SessionError
from tapehead.session.incoming import MARKER
from tapehead.transcripts import FrameCache

CONFIG = "session.config"
MESSAGE = "session.message"
DISPATCH = "session.dispatch"
DEFER = "session.defer"
MEND = "session.mend"
COMPACT = "session.compact"
REPLACE = "session.replace"
REWIND = "session.rewind"
ABORTED = "session.aborted"

OWN_KINDS = frozenset({CONFIG, MESSAGE, DISPATCH, DEFER, MEND, COMPACT, REPLACE, REWIND, ABORTED})
REWIND_KINDS = transcripts.REWIND_KINDS | {REWIND}

# Starting a read costs a whole window, so up to this many unwanted frames are read and passed over.
_GAP_MAX = 1000


class _OwnMessage(Message, gc=False):
    imported: bool = False
    answers: tuple[tuple[int, int] | None, ...] = ()
    defer: tuple[str, ...] = ()
    encodable: bool = True  # the fast decoder refuses a lone surrogate
    unmarked: bool = True  # until `events_in` finds a marker


_decode_message = jsontext.loader(_OwnMessage)


class _Other(msgspec.Struct):
    dialect: str = ""
    message: Json | None = None
    system: Any = None
    tools: list[Any] | None = None
    keep_from: int = -1
    setup: tuple[int, ...] = ()
    to: int = -1
    target: int = -1
    error: str = ""
    states: dict[CallState, list[CallKey]] = {}


def session_kinds() -> frozenset[str]:
    """Every kind that may give events. A format that is registered later adds to them."""
    return OWN_KINDS | {LOST, REPAIR} | transcripts.KINDS


def decode(kind: str, seq: int, payload: Any) -> Sequence[Event]:
    """The events of one of the Session's own frames. Raises ValueError if it is not as specified."""
    if kind == MESSAGE:
        return (msgspec.convert(payload | {"encodable": False, "unmarked": False}, _OwnMessage),)
    body = msgspec.convert(payload, _Other)
    changes = [Change(state, keys) for state, keys in body.states.items()]
    if kind == CONFIG:
        settings = {key: payload[key] for key in ("system", "tools") if key in payload}
        if body.system is not None:
            check_content(body.system, frozenset())
        return (Configure(body.dialect, settings, payload.get("meta")),)
    if kind == COMPACT and body.message is not None and 0 <= body.keep_from < seq:
        return [Compaction(body.dialect, [body.message], body.keep_from, setup=body.setup), *changes]
    if kind == REWIND and 0 <= body.to < seq:
        return [Rewind(body.to, body.dialect or None), *changes]
    if kind == REPLACE:
        return (Replace(body.dialect, body.target, body.message),)
    if kind == ABORTED:
        return (Aborted(body.error),)
    if kind in (DISPATCH, DEFER, MEND):
        return changes
    raise ValueError(f"frame {seq} does not point at an earlier frame")


def events_of(tape: Reader, frame: Frame, lines: FrameCache | None = None) -> Sequence[Event]:
    """A caller that reads many frames passes `lines`, to look up those that an import has only pointed at."""
    try:
        return transcripts.read(tape, frame, lines) if frame.kind in transcripts.KINDS else _own_events(tape, frame)
    except MemoryError:
        pass  # leaving this block frees what was parsed
    problem = f"frame {frame.seq} ({len(frame.data):,} bytes) does not fit in memory once it is parsed."
    raise SessionError(problem, tape.path, hint='Raise the memory limit, or print it with "tapehead cat --raw".')


def _own_events(tape: Reader, frame: Frame) -> Sequence[Event]:
    kind = frame.kind
    if kind in OWN_KINDS:
        try:
            return decode(kind, frame.seq, frame.json())
        except (ValueError, TypeError, msgspec.ValidationError):
            return (Lost(range(frame.seq, frame.seq + 1)),)
    if kind == LOST:
        return (Lost(range(frame.seq, frame.seq + 1)),)
    if kind == REPAIR and tape.may_have_lost(frame):
        repair = read_repair(frame.data)
        return (Lost(range(frame.seq, frame.seq), repair.frames if repair else 0),)
    return ()


def torn_off(tape: Reader, count: int) -> list[tuple[int, Event]]:
    """The event, if any, that a repair of the torn tail would give as the frame `count`."""
    if (torn := tape.torn) is None or not tape.may_have_lost():
        return []
    return [(count, Lost(range(count, count), torn.frames))]


def within(tape: Reader, spans: Sequence[range], on_damage: OnDamage | None) -> Iterator[Frame | range]:
    """A session's frames in some ascending spans, and the numbers of those that `on_damage` let pass as lost."""
    if len(spans) == 1 and on_damage is None:  # nothing to pass over
        return tape.replay(spans[0].start, spans[0].stop, kinds=list(session_kinds()))
    return chain.from_iterable(_read_through(tape, group, on_damage) for group in _close_together(spans))


def _close_together(spans: Sequence[range]) -> list[deque[range]]:
    groups: list[deque[range]] = []
    for span in filter(None, spans):
        if not groups or span.start - groups[-1][-1].stop > _GAP_MAX:
            groups.append(deque())
        groups[-1].append(span)
    return groups


def _read_through(tape: Reader, spans: deque[range], on_damage: OnDamage | None) -> Iterator[Frame | range]:
    lost: list[range] = []

    def report(error: DamagedTapeError) -> None:
        reached = takewhile(lambda span: span.start < error.lost.stop, spans)
        parts = [range(max(span.start, error.lost.start), min(span.stop, error.lost.stop)) for span in reached]
        if any(parts):
            if on_damage is None:
                raise error
            on_damage(error)
            lost.extend(filter(None, parts))

    start, stop = spans[0].start, spans[0].stop
    for frame in tape.replay(start, spans[-1].stop, kinds=list(session_kinds()), on_damage=report):
        if lost:
            yield from lost
            lost.clear()
        seq = frame.seq
        while seq >= stop:
            spans.popleft()
            start, stop = spans[0].start, spans[0].stop
        if seq >= start:
            yield frame
    yield from lost


def forward(tape: Reader, spans: Sequence[range], on_damage: OnDamage | None) -> Iterator[tuple[int, Event]]:
    """Every event in some ascending spans of frames, with Lost where `on_damage` let damage pass."""
    return events_in(tape, within(tape, spans, on_damage))


def events_in(tape: Reader, found: Iterator[Frame | range]) -> Iterator[tuple[int, Event]]:
    """The events of what `within` gives."""
    lines = FrameCache(tape)
    for frame in found:
        if type(frame) is range:
            yield frame.start, Lost(frame)
            continue
        if frame.kind == MESSAGE:
            try:  # most frames, so straight from the bytes
                message = _decode_message(frame.data)
            except (ValueError, msgspec.DecodeError, RecursionError, MemoryError):
                pass
            else:
                # Only signed thinking minds the marker, so other dialects are spared the search.
                if message.dialect == "anthropic" and frame.data.find(MARKER) >= 0:
                    message.unmarked = False
                yield frame.seq, message
                continue
        for event in events_of(tape, frame, lines):
            yield frame.seq, event


def backward(
    tape: Reader, start: int, stop: int, kinds: Set[str], on_damage: OnDamage | None
) -> Iterator[tuple[int, Event]]:
    """The events of rewinds and of frames of these kinds, newest first, less those that the rewinds undid."""

    def report(error: DamagedTapeError) -> None:
        if error.lost.start < stop:
            if on_damage is None:
                raise error
            on_damage(error)

    lines = FrameCache(tape)
    while start < stop:
        for frame in tape.replay(start, stop, kinds=[*kinds, *REWIND_KINDS], reverse=True, on_damage=report):
            if frame.seq >= stop:
                continue
            stop = frame.seq
            for event in reversed(events_of(tape, frame, lines)):
                yield frame.seq, event
                if isinstance(event, Rewind):
                    stop = event.to + 1
            if frame.seq - stop > _GAP_MAX:
                break
        else:
            return
