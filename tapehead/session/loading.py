"""Reads a session from its tape: the live context from the end backwards, and the calls from the front."""

from collections.abc import Callable, Iterable

from tapehead import DamagedTapeError, Reader
from tapehead.session import events as ev
from tapehead.session import frames, sources
from tapehead.session.events import CallKey, CallState, Event
from tapehead.session.frames import OnDamage
from tapehead.session.ledger import PENDING, RUNNABLE, Call, Ledger, Request, closed, is_answered
from tapehead.session.state import State, parse


def load(tape: Reader, stop: int, on_damage: OnDamage) -> State:
    """The state after the first `stop` frames. It reads only what the last compaction kept."""
    spans, compaction = _live_spans(tape, stop)
    state = State()
    if compaction is not None:
        for seq, event in _setup(tape, spans[0].start, compaction, on_damage):
            state.apply(seq, event)
    for span in spans:
        for seq, event in frames.forward(tape, span.start, span.stop, on_damage):
            if isinstance(event, ev.Message):
                state.add(seq, event)
            else:
                state.apply(seq, event)
    state.dialect = state.dialect or sources.dialect_of(tape, stop)
    return state


def advance(state: State, tape: Reader, start: int, stop: int, on_damage: OnDamage) -> State:
    """Bring a state that has seen `start` frames up to `stop`."""
    for seq, event in frames.forward(tape, start, stop, on_damage):
        if isinstance(event, ev.Rewind):
            return load(tape, stop, on_damage)
        state.apply(seq, event)
    state.dialect = state.dialect or sources.dialect_of(tape, stop)
    return state


def _live_spans(tape: Reader, stop: int) -> tuple[list[range], ev.Compaction | None]:
    """The runs of frames that no rewind has undone, from where the last compaction keeps; and its setup."""
    spans: list[range] = []
    compaction = None
    floor, cursor = 0, stop
    while True:
        kinds = frames.REWIND_KINDS if compaction else frames.REWIND_KINDS | frames.COMPACTION_KINDS
        seq, event = _last_turning(tape, floor, cursor, kinds)
        if isinstance(event, ev.Rewind):
            spans.append(range(seq, stop))
            stop = cursor = min(event.to + 1, seq)
            floor = min(floor, stop)
        elif event is None:
            spans.append(range(floor, stop))
            return spans[::-1], compaction
        else:
            cursor = seq
            if compaction is None:
                floor = seq if event.keep_from is None else min(event.keep_from, seq)
                compaction = ev.Compaction(event.dialect, setup=event.setup)


def _last_turning(
    tape: Reader, start: int, stop: int, kinds: frozenset[str]
) -> tuple[int, ev.Rewind | ev.Compaction | None]:
    # Damage that matters lies in the spans, and reading those reports it.
    for seq, events in frames.backward(tape, start, stop, kinds, _pass_over):
        for event in events:
            if isinstance(event, ev.Rewind | ev.Compaction):
                return seq, event
    return start, None


def _pass_over(error: DamagedTapeError) -> None:
    pass


def _setup(tape: Reader, stop: int, compaction: ev.Compaction, on_damage: OnDamage) -> list[tuple[int, Event]]:
    """The events that set the system prompt and the tools, from frames before `stop`."""
    if compaction.setup is None:
        return _search_setup(tape, stop, on_damage)
    return [
        (seq, event)
        for at in sorted(compaction.setup)
        if 0 <= at < stop
        for seq, event in frames.forward(tape, at, at + 1, on_damage)
        if isinstance(event, ev.Configure)
    ]


def _search_setup(tape: Reader, stop: int, on_damage: OnDamage) -> list[tuple[int, Event]]:
    found: list[tuple[int, Event]] = []
    missing = {"system", "tools"}
    while stop and missing:
        frames_back = frames.backward(tape, 0, stop, frames.SETUP_KINDS | frames.REWIND_KINDS, on_damage)
        stop = 0
        for seq, events in frames_back:
            for event in reversed(events):
                if isinstance(event, ev.Configure) and missing & event.settings.keys():
                    found.append((seq, event))
                    missing -= event.settings.keys()
                elif isinstance(event, ev.Restart):
                    missing = set()
                elif isinstance(event, ev.Rewind):
                    stop = min(event.to + 1, seq)
            if stop or not missing:
                break
    return found[::-1]


def _ledger(tape: Reader, start: int, stop: int, on_damage: OnDamage) -> Ledger:
    ledger = Ledger()
    in_source: list[Request] = []
    gone: dict[str, list[Request]] = {}  # the calls that a rewritten source has lost, and may bring again
    for seq, event in frames.forward(tape, start, stop, on_damage):
        if isinstance(event, ev.Message):
            calls, results = parse(event.dialect, event.message) or ((), ())
            for call in calls if event.imported else ():
                in_source.append(call)
                if old := next((old for old in reversed(gone.get(call.id, ())) if old.raw == call.raw), None):
                    gone[call.id].remove(old)
                    del ledger.calls[old.key]
            ledger.note_calls(seq, event, calls)
            ledger.note_results(seq, event, results)
        elif isinstance(event, ev.Change):
            ledger.change(event.state, event.calls)
        elif isinstance(event, ev.Lost):
            ledger.distrust()
        elif isinstance(event, ev.Rewind | ev.Restart):
            kept = event.to if isinstance(event, ev.Rewind) else -1
            while event.cut and in_source and in_source[-1].seq > kept:
                gone.setdefault(in_source[-1].id, []).append(in_source.pop())
            if isinstance(event, ev.Restart):
                ledger.restart()
    return ledger


def every_call(tape: Reader, stop: int, live: Ledger, on_damage: OnDamage) -> Ledger:
    """All the calls in the first `stop` frames, compacted and rewound ones too."""
    ledger = _ledger(tape, 0, stop, on_damage)
    # A rewind can also lead back into frames that an earlier one undid; the live context knows.
    for call in ledger.calls.values():
        if (now := live.calls.get(call.key)) is not None:
            call.state, call.result_seq, call.error = now.state, now.result_seq, now.error
        elif call.key in live.strays:
            ledger.change(live.strays[call.key], [call.key])
        elif call.state in PENDING:
            call.state = closed(call.state)
    return ledger


def strays(tape: Reader, ledger: Ledger, on_damage: OnDamage) -> list[Call]:
    """The pending calls whose own frames have left the context."""
    found = []
    for seq in {key.seq for key in ledger.strays}:
        for call in _ledger(tape, seq, seq + 1, on_damage).calls.values():
            if call.key in ledger.strays:
                call.state = ledger.strays[call.key]
                found.append(call.snapshot())
    return found


def once_each(on_damage: Callable[[DamagedTapeError], object]) -> OnDamage:
    """A session reads some frames many times, but tells of each piece of damage once."""
    told: set[int] = set()

    def report(error: DamagedTapeError) -> None:
        if error.offset not in told:
            on_damage(error)
            told.add(error.offset)

    return report


def states_on_return(tape: Reader, to: int, stop: int, then: Ledger, on_damage: OnDamage) -> dict[CallKey, CallState]:
    """Which of the calls, as they stood at the frame `to`, become unknown when a session goes back there."""
    pending = then.pending()
    ran = {key for key, state in pending.items() if state == "dispatched"}
    idle = ({call.key for call in then.calls.values() if call.state in RUNNABLE} | pending.keys()) - ran
    if idle:
        for _, event in frames.forward(tape, to + 1, stop, on_damage):
            ran.update(_may_have_run(event, idle))
    return dict.fromkeys(ran, "unknown")


def _may_have_run(event: Event, idle: set[CallKey]) -> Iterable[CallKey]:
    if isinstance(event, ev.Lost):
        yield from idle
    elif isinstance(event, ev.Change) and event.state not in RUNNABLE:
        yield from idle.intersection(event.calls)
    elif isinstance(event, ev.Message) and not event.refused:
        _, results = parse(event.dialect, event.message) or ((), ())
        for index, result in enumerate(results):
            named = event.answers[index] if index < len(event.answers) else None
            yield from (key for key in idle if is_answered(key, result, named))
