"""Tool calls: which result answers which call, and the state that each call is in."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from tapehead.format import jsontext
from tapehead.messages.events import CallKey, CallState, Json, Message
from tapehead.messages.values import clean

PENDING: frozenset[CallState] = frozenset({"requested", "deferred", "dispatched"})
RUNNABLE: frozenset[CallState] = frozenset({"requested", "deferred", "not_run"})

_decode_strictly = jsontext.loader(object)  # it refuses a lone surrogate, so what it gives is clean


@dataclass(frozen=True, slots=True)
class Call:
    """A tool call as it stood when it was asked for."""

    id: str
    name: str
    arguments: Any  # parsed, or the model's own text where that is not JSON
    seq: int
    result_seq: int | None
    error: bool
    state: CallState
    nth: int = 0  # tells apart the calls of one frame that share an id
    freeform: bool = False  # the tool takes text, not a JSON object


class ToolCall(msgspec.Struct, eq=False, gc=False):
    """A call inside a message. The dialect finds it, and a CallTable fills in the rest."""

    id: str
    name: str
    raw: Any
    part: Json  # the block or item that holds it
    encoded: bool = False  # `raw` is JSON text
    seq: int = -1
    nth: int = 0
    state: CallState = "requested"
    result_seq: int | None = None
    error: bool = False
    namespace: str = ""  # the group of tools that `name` is one of
    withheld: bool = False  # its response was not whole, so it must never run
    since: int = -1  # the last frame that changed what stands as its result

    @property
    def full_name(self) -> str:
        return f"{self.namespace}.{self.name}" if self.namespace else self.name

    @property
    def key(self) -> CallKey:
        return CallKey(self.seq, self.id, self.nth)

    def take_state(self, other: "ToolCall") -> None:
        self.state, self.result_seq, self.error = other.state, other.result_seq, other.error

    def arguments(self) -> Any:
        if not self.encoded:
            return clean(self.raw)
        try:
            return _decode_strictly(self.raw.encode())
        except (ValueError, msgspec.DecodeError, RecursionError):
            pass
        try:
            return clean(jsontext.loads(clean(self.raw).strip().encode() or b"{}"))
        except (ValueError, RecursionError):
            return clean(self.raw)

    def snapshot(self) -> Call:
        freeform = not self.encoded and isinstance(self.raw, str)
        where = (self.seq, self.result_seq)
        return Call(self.id, self.full_name, self.arguments(), *where, self.error, self.state, self.nth, freeform)


class ToolResult(msgspec.Struct, eq=False, gc=False):
    """A result inside a message. The dialect finds it, and a CallTable fills in the rest."""

    id: str
    part: Json
    error: bool = False
    seq: int = -1
    call: ToolCall | None = None


class CallTable:
    """Pairs the calls and results of the frames that it is given, in order, and keeps each call's state."""

    def __init__(self) -> None:
        self.by_key: dict[tuple[int, str, int], ToolCall] = {}
        # Pending calls whose own frames the table lacks, as after a compaction.
        self.strays: dict[CallKey, CallState] = {}
        self._by_id: dict[str, list[ToolCall]] = {}
        self._early: dict[str, ToolResult] = {}  # results that a transcript has before their calls
        self._distrusted = True  # nothing has changed since `distrust`, so a long run of lost frames is cheap

    def note_calls(self, seq: int, event: Message, calls: Sequence[ToolCall]) -> None:
        for call in calls:
            self._distrusted = False
            call.seq = seq
            if (same := self._by_id.get(call.id)) is None:
                self._by_id[call.id] = [call]
            else:
                call.nth = same[-1].nth + 1 if same[-1].seq == seq else 0
                same.append(call)
            self.by_key[seq, call.id, call.nth] = call
            if event.imported:
                call.state = "unknown"
                if (result := self._early.pop(call.id, None)) is not None:
                    _pair(call, result)
            elif event.withheld:
                call.withheld = True
            elif event.defer and call.id in event.defer:
                call.state = "deferred"

    def note_results(self, seq: int, event: Message, results: Sequence[ToolResult]) -> None:
        answers = iter(event.answers)
        for result in results:
            result.seq = seq
            if event.error:
                result.error = True
            named = next(answers, None)
            call = self.by_key.get((named[0], result.id, named[1])) if named else self.newest_open(result.id)
            if call is not None:
                _pair(call, result)
            elif stray := self._stray(result, named):
                del self.strays[stray]
            elif event.imported and result.id not in self._by_id:
                # Only in a transcript: elsewhere it would pass for the result of a call that has yet to run.
                self._early.setdefault(result.id, result)

    def _stray(self, result: ToolResult, named: tuple[int, int] | None) -> CallKey | None:
        return max((key for key in self.strays if is_answered(key, result, named)), default=None)

    def newest_open(self, call_id: str, taken: Sequence[ToolCall] = ()) -> ToolCall | None:
        """The call that a result with this id answers: the first open one in the newest frame that has any."""
        found = None
        for call in reversed(self._by_id.get(call_id, ())):
            if found is not None and call.seq != found.seq:
                break
            if call.state != "returned" and call not in taken:
                found = call
        return found

    def find(self, which: str | Call) -> ToolCall | None:
        """For an id, its newest open call, or else the newest of all."""
        if isinstance(which, Call):
            return self.by_key.get((which.seq, which.id, which.nth))
        same = self._by_id.get(which) if isinstance(which, str) else None
        return (self.newest_open(which) or same[-1]) if same else None

    def change(self, state: CallState, keys: Iterable[CallKey], seq: int = -1) -> None:
        self._distrusted = False
        for key in keys:
            if (call := self.by_key.get(key)) is not None:
                # Release 1 mended a call to `not_run` even when a void may have taken its dispatch.
                if call.state != "unknown" or state not in RUNNABLE:
                    if call.state == "returned" or (call.state in RUNNABLE) != (state in RUNNABLE):
                        call.since = seq
                    call.state, call.result_seq, call.error = state, None, False
            elif state in PENDING:
                self.strays[key] = state
            else:
                self.strays.pop(key, None)

    def distrust(self, seq: int = -1) -> None:
        """After lost frames, no call is known not to have run."""
        if not self._distrusted:
            self.change("unknown", [call.key for call in self.by_key.values() if call.state in RUNNABLE], seq)
            self.strays.clear()
            self._distrusted = True

    def pending(self) -> dict[CallKey, CallState]:
        return self.strays | {call.key: call.state for call in self.by_key.values() if call.state in PENDING}

    def forget(self, before: int, *, keep_open: bool = False) -> None:
        """Let go of the calls and results in earlier frames, or with `keep_open` of those that are paired."""
        self.by_key = {
            key: call
            for key, call in self.by_key.items()
            if call.seq >= before or (keep_open and call.state != "returned")
        }
        if not keep_open:
            self._early = {call_id: result for call_id, result in self._early.items() if result.seq >= before}
        kept = ([call for call in same if call.key in self.by_key] for same in self._by_id.values())
        self._by_id = {same[0].id: same for same in kept if same}

    def restart(self) -> None:
        """A new run's results answer only its own calls."""
        self._by_id, self._early = {}, {}


def detach(calls: Iterable[ToolCall], results: Iterable[ToolResult]) -> None:
    """Cut calls and results loose from their message, so that a table does not keep it in memory."""
    for call in calls:
        call.raw, call.part = None, {}
    for result in results:
        result.part = {}


def closed(state: CallState) -> CallState:
    """What a pending call becomes when nobody is going to finish it."""
    return "unknown" if state == "dispatched" else "not_run"


def is_answered(key: CallKey, result: ToolResult, named: tuple[int, int] | None) -> bool:
    return key.id == result.id and named in (None, (key.seq, key.nth))


def _pair(call: ToolCall, result: ToolResult) -> None:
    call.state, call.result_seq, call.error = "returned", result.seq, result.error
    result.call, call.since = call, result.seq


def encode_states(states: dict[CallKey, CallState]) -> Json:
    grouped: Json = {}
    for key, state in sorted(states.items()):
        grouped.setdefault(state, []).append(list(key))
    return grouped
