"""The states of calls across compactions and rewinds, which the live context alone cannot tell."""

import json
from collections.abc import Iterable, Set

from tapehead.messages.calls import PENDING, RUNNABLE, CallTable, ToolCall, closed, detach, is_answered
from tapehead.messages.context import Conversation, parse
from tapehead.messages.dialects import NOTHING, Found
from tapehead.messages.events import CallKey, CallState, Change, Event, Lost, Message, Restart, Rewind


class AllCalls:
    """Every call in the events that it is given, without its arguments. With `ids`, it may leave out other calls."""

    def __init__(self, ids: Set[str] | None) -> None:
        self._ids = ids
        self._table = CallTable()  # of every frame in order, with no regard to rewinds
        self._live = Conversation()
        self._in_source: list[tuple[ToolCall, int]] = []  # imported calls, each with a hash of its arguments
        self._gone: dict[tuple[str, int], list[ToolCall]] = {}  # those that a rewritten source may bring again

    def apply(self, seq: int, event: Event, *, is_live: bool) -> None:
        """Take in the next event. `is_live` says that no later rewind or compaction has put it out of the context."""
        if not isinstance(event, Message):
            self._note(event)
            if is_live:
                self._live.apply(seq, event)
        elif (found := parse(event.dialect, event.message)) and self._is_wanted(found):
            self._add(seq, event, found)
            if is_live:
                found = parse(event.dialect, event.message) or NOTHING  # each table fills in calls of its own
                detach(*found)
                self._live.add(seq, event, found)
        self._live.drop_messages()

    def finish(self) -> CallTable:
        """The calls in their last states. For a call that a rewind led back to, that is its state in the context."""
        live = self._live.calls
        for call in self._table.by_key.values():
            if (now := live.by_key.get(call.key)) is not None:
                call.take_state(now)
            elif call.key in live.strays:
                self._table.change(live.strays[call.key], [call.key])
            elif call.state in PENDING:
                call.state = closed(call.state)
        return self._table

    def _is_wanted(self, found: Found) -> bool:
        return any(self._ids is None or each.id in self._ids for part in found for each in part)

    def _add(self, seq: int, event: Message, found: Found) -> None:
        calls, results = found
        for call in calls if event.imported else ():
            digest = hash(json.dumps(call.raw, sort_keys=True))
            self._in_source.append((call, digest))
            if same := self._gone.get((call.id, digest)):
                del self._table.by_key[same.pop().key]
        detach(calls, results)
        self._table.note_calls(seq, event, calls)
        self._table.note_results(seq, event, results)

    def _note(self, event: Event) -> None:
        if isinstance(event, Change):
            self._table.change(event.state, event.calls)
        elif isinstance(event, Lost):
            self._table.distrust()
        elif isinstance(event, Rewind | Restart):
            kept = event.to if isinstance(event, Rewind) else -1
            while event.cut and self._in_source and self._in_source[-1][0].seq > kept:
                call, digest = self._in_source.pop()
                self._gone.setdefault((call.id, digest), []).append(call)
            if isinstance(event, Restart):
                self._table.restart()


def states_on_return(then: CallTable, since: Iterable[tuple[int, Event]]) -> dict[CallKey, CallState]:
    """The calls of an earlier moment that may have run `since`, and so are unknown to a session that goes back."""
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
