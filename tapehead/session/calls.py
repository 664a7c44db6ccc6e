"""Reads a tape's calls, compacted and rewound ones too, without holding its messages."""

from collections.abc import Iterable, Iterator, Set
from itertools import groupby
from operator import itemgetter

from tapehead import Reader
from tapehead.engine import OnDamage
from tapehead.messages import (
    AllCalls,
    Call,
    CallKey,
    CallTable,
    Message,
    ToolCall,
    parse,
)
from tapehead.session import frames, loading
from tapehead.session.branches import Branches


def every_call(tape: Reader, at: int | None, on_damage: OnDamage | None, ids: Set[str] | None = None) -> CallTable:
    """The calls now, or just after the frame `at`, without their arguments. With `ids`, only those calls are sure."""
    stop = len(tape) if at is None else at + 1
    found = AllCalls(ids)
    spans = loading.find_live(tape, stop).spans[::-1]
    branches = Branches(tape, 0, stop)
    for seq, event in frames.forward(tape, [range(stop)], on_damage):
        if branches.is_replaced(seq):
            continue
        while spans and spans[-1].stop <= seq:
            spans.pop()
        found.apply(seq, event, is_live=bool(spans) and seq in spans[-1])
    for seq, event in frames.torn_off(tape, stop) if at is None else ():
        found.apply(seq, event, is_live=True)
    return found.finish()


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
            if isinstance(event, Message) and (found := parse(event.dialect, event.message)):
                table.note_calls(seq, event, found[0])
        yield from (call for call in table.by_key.values() if call.key in keys)
