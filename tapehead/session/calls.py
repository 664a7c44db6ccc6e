"""Reads a tape's calls, compacted and rewound ones too, without holding its messages."""

import json
from collections.abc import Iterable, Iterator, Set
from itertools import groupby
from operator import itemgetter

from tapehead import Reader
from tapehead.engine import OnDamage
from tapehead.messages import (
    NOTHING,
    PENDING,
    RUNNABLE,
    Call,
    CallKey,
    CallState,
    CallTable,
    Change,
    Conversation,
    Event,
    Found,
    Lost,
    Message,
    Restart,
    Rewind,
    ToolCall,
    closed,
    is_answered,
    parse,
)
from tapehead.session import frames, loading


def every_call(tape: Reader, at: int | None, on_damage: OnDamage | None, ids: Set[str] | None = None) -> CallTable:
    """The calls now, or just after the frame `at`, without their arguments. With `ids`, only those calls are sure."""
    stop = len(tape) if at is None else at + 1
    torn = frames.torn_off(tape, stop) if at is None else []
    whole, live = _WholeTape(), Conversation()
    spans = loading.live_spans(tape, stop)[0][::-1]
    for seq, event in frames.forward(tape, [range(stop)], on_damage):
        while spans and spans[-1].stop <= seq:
            spans.pop()
        is_live = bool(spans) and seq in spans[-1]
        if not isinstance(event, Message):
            whole.apply(event)
            if is_live:
                live.apply(seq, event)
        elif (found := parse(event.dialect, event.message)) and _has_any(found, ids):
            whole.add(seq, event, found)
            if is_live:
                live.add(seq, event, _bare(parse(event.dialect, event.message) or NOTHING))
        live.drop_messages()
    if torn:
        whole.calls.distrust()
        live.calls.distrust()
    # A rewind can also lead back into frames that an earlier one undid; the live context knows.
    for call in whole.calls.by_key.values():
        if (now := live.calls.by_key.get(call.key)) is not None:
            call.take_state(now)
        elif call.key in live.calls.strays:
            whole.calls.change(live.calls.strays[call.key], [call.key])
        elif call.state in PENDING:
            call.state = closed(call.state)
    return whole.calls


def _has_any(found: Found, ids: Set[str] | None) -> bool:
    return any(ids is None or each.id in ids for part in found for each in part)


def _bare(found: Found) -> Found:
    """Cut calls and results loose from their message, so that it can be freed."""
    for call in found[0]:
        call.raw, call.part = None, {}
    for result in found[1]:
        result.part = {}
    return found


class _WholeTape:
    """The calls of every frame in order, with no regard to rewinds."""

    def __init__(self) -> None:
        self.calls = CallTable()
        self._in_source: list[tuple[ToolCall, int]] = []  # imported calls, each with a hash of its arguments
        self._gone: dict[tuple[str, int], list[ToolCall]] = {}  # those that a rewritten source may bring again

    def add(self, seq: int, event: Message, found: Found) -> None:
        for call in found[0] if event.imported else ():
            digest = hash(json.dumps(call.raw, sort_keys=True))
            self._in_source.append((call, digest))
            if same := self._gone.get((call.id, digest)):
                del self.calls.by_key[same.pop().key]
        calls, results = _bare(found)
        self.calls.note_calls(seq, event, calls)
        self.calls.note_results(seq, event, results)

    def apply(self, event: Event) -> None:
        if isinstance(event, Change):
            self.calls.change(event.state, event.calls)
        elif isinstance(event, Lost):
            self.calls.distrust()
        elif isinstance(event, Rewind | Restart):
            kept = event.to if isinstance(event, Rewind) else -1
            while event.cut and self._in_source and self._in_source[-1][0].seq > kept:
                call, digest = self._in_source.pop()
                self._gone.setdefault((call.id, digest), []).append(call)
            if isinstance(event, Restart):
                self.calls.restart()


def with_arguments(tape: Reader, calls: Iterable[ToolCall], on_damage: OnDamage | None) -> Iterator[ToolCall]:
    """These calls in the order of their frames, each read again in full."""
    wanted = {call.key: call for call in calls}
    for call in _read(tape, wanted.keys(), on_damage):
        call.take_state(wanted[call.key])
        yield call


def strays(tape: Reader, table: CallTable, on_damage: OnDamage | None) -> list[Call]:
    """The pending calls whose own frames have left the context."""
    found = []
    for call in _read(tape, table.strays.keys(), on_damage):
        call.state = table.strays[call.key]
        found.append(call.snapshot())
    return found


def _read(tape: Reader, keys: Set[CallKey], on_damage: OnDamage | None) -> Iterator[ToolCall]:
    spans = [range(seq, seq + 1) for seq in sorted({key.seq for key in keys}) if seq >= 0]
    for seq, events in groupby(frames.forward(tape, spans, on_damage), itemgetter(0)):
        table = CallTable()  # it numbers the calls that share an id
        for _, event in events:
            if isinstance(event, Message):
                table.note_calls(seq, event, (parse(event.dialect, event.message) or NOTHING)[0])
        yield from (call for call in table.by_key.values() if call.key in keys)


def states_on_return(then: CallTable, since: Iterable[tuple[int, Event]]) -> dict[CallKey, CallState]:
    """Which of the calls, as they stood `then`, become unknown when a session goes back there."""
    pending = then.pending()
    ran = {key for key, state in pending.items() if state == "dispatched"}
    idle = ({call.key for call in then.by_key.values() if call.state in RUNNABLE} | pending.keys()) - ran
    for _, event in since if idle else ():
        found = set(_may_have_run(event, idle))
        ran |= found
        idle -= found
        if not idle:
            break
    return dict.fromkeys(ran, "unknown")


def _may_have_run(event: Event, idle: set[CallKey]) -> Iterable[CallKey]:
    if isinstance(event, Lost):
        yield from idle
    elif isinstance(event, Change) and event.state not in RUNNABLE:
        yield from idle.intersection(event.calls)
    elif isinstance(event, Message) and not event.refused:
        _, results = parse(event.dialect, event.message) or NOTHING
        for index, result in enumerate(results):
            named = event.answers[index] if index < len(event.answers) else None
            yield from (key for key in idle if is_answered(key, result, named))
