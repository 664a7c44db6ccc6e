"""The frames that a Session writes, and the events that any frame gives. spec/sessions.md fixes the bytes."""

from collections.abc import Iterator, Sequence, Set
from typing import Any

import msgspec

from tapehead import DamagedTapeError, Frame, Reader
from tapehead.format import jsontext
from tapehead.session import events as ev
from tapehead.session import sources
from tapehead.session.dialects.base import check_content
from tapehead.session.events import CallKey, CallState, Event, Json
from tapehead.session.sources.frames import OnDamage as OnDamage

CONFIG = "session.config"
MESSAGE = "session.message"
DISPATCH = "session.dispatch"
DEFER = "session.defer"
MEND = "session.mend"
COMPACT = "session.compact"
REPLACE = "session.replace"
REWIND = "session.rewind"
ABORTED = "session.aborted"
LOST = "tape.lost"

OWN_KINDS = frozenset({CONFIG, MESSAGE, DISPATCH, DEFER, MEND, COMPACT, REPLACE, REWIND, ABORTED})
KINDS = OWN_KINDS | {LOST} | sources.KINDS
REWIND_KINDS = sources.REWIND_KINDS | {REWIND}
COMPACTION_KINDS = sources.COMPACTION_KINDS | {COMPACT}
SETUP_KINDS = sources.SETUP_KINDS | {CONFIG}


class _OwnMessage(ev.Message, gc=False):
    imported: bool = False
    answers: tuple[tuple[int, int] | None, ...] = ()
    defer: tuple[str, ...] = ()
    encodable: bool = True  # the fast decoder refuses a lone surrogate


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


def decode(kind: str, seq: int, payload: Any) -> Sequence[Event]:
    """The events of one of the Session's own frames. Raises ValueError if it is not as specified."""
    if kind == MESSAGE:
        return (msgspec.convert(payload | {"encodable": False}, _OwnMessage),)
    body = msgspec.convert(payload, _Other)
    changes = [ev.Change(state, keys) for state, keys in body.states.items()]
    if kind == CONFIG:
        settings = {key: payload[key] for key in ("system", "tools") if key in payload}
        if body.system is not None:
            check_content(body.system, frozenset())
        return (ev.Configure(body.dialect, settings, payload.get("meta")),)
    if kind == COMPACT and body.message is not None and 0 <= body.keep_from < seq:
        return [ev.Compaction(body.dialect, [body.message], body.keep_from, setup=body.setup), *changes]
    if kind == REWIND and 0 <= body.to < seq:
        return [ev.Rewind(body.to, body.dialect or None), *changes]
    if kind == REPLACE:
        return (ev.Replace(body.dialect, body.target, body.message),)
    if kind == ABORTED:
        return (ev.Aborted(body.error),)
    if kind in (DISPATCH, DEFER, MEND):
        return changes
    raise ValueError(f"frame {seq} does not point at an earlier frame")


def events_of(tape: Reader, frame: Frame) -> Sequence[Event]:
    kind = frame.kind
    if kind in OWN_KINDS:
        try:
            return decode(kind, frame.seq, frame.json())
        except (ValueError, TypeError, msgspec.ValidationError):
            return (ev.Lost(),)
    if kind == LOST:
        return (ev.Lost(),)
    return sources.read(tape, frame) if kind in sources.KINDS else ()


def forward(tape: Reader, start: int, stop: int | None, on_damage: OnDamage) -> Iterator[tuple[int, Event]]:
    """Every event in a range of frames, with Lost where `on_damage` let damage pass."""
    lost: list[int] = []

    def report(error: DamagedTapeError) -> None:
        if on_damage is None:
            raise error
        on_damage(error)
        lost.append(error.lost.start)

    for frame in tape.replay(start, stop, kinds=list(KINDS), on_damage=report):
        while lost:
            yield lost.pop(0), ev.Lost()
        if frame.kind == MESSAGE:
            try:  # most frames, so straight from the bytes
                message = _decode_message(frame.data)
            except (ValueError, msgspec.DecodeError, RecursionError):
                pass
            else:
                yield frame.seq, message
                continue
        for event in events_of(tape, frame):
            yield frame.seq, event
    for seq in lost:
        yield seq, ev.Lost()


def backward(
    tape: Reader, start: int, stop: int, kinds: Set[str], on_damage: OnDamage
) -> Iterator[tuple[int, Sequence[Event]]]:
    """The events of each frame of these kinds, newest frame first."""
    for frame in tape.replay(start, stop, kinds=list(kinds), reverse=True, on_damage=on_damage):
        yield frame.seq, events_of(tape, frame)
