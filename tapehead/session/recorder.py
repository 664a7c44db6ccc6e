"""A tape and the Conversation that it adds up to, kept in step."""

from collections.abc import Iterator
from typing import Any, Self

from tapehead import Bookmark, Reader, Writer
from tapehead.engine import OnDamage
from tapehead.format import jsontext
from tapehead.messages import (
    DIALECTS,
    RUNNABLE,
    Call,
    CallKey,
    CallState,
    Conversation,
    Dialect,
    Event,
    Json,
    Malformed,
    ToolCall,
    encode_states,
)
from tapehead.session import calls, frames, incoming, loading
from tapehead.session.errors import CallStateError, MessageError, SessionError, UnknownCallError
from tapehead.session.live import Audience


class Recorder:
    """Writes a Session's frames and keeps its Conversation up to date. The Session's lock guards every call."""

    def __init__(self, tape: Reader, dialect: str | None, on_damage: OnDamage | None) -> None:
        self.tape = tape
        self.on_damage = None if on_damage is None else loading.once_each(on_damage)
        self.audience = Audience(tape, self.on_damage)
        self.state = Conversation()
        self._applied: int | None = None  # the count of frames in `state`; None while it must be loaded
        self._torn: list[tuple[int, Event]] = []  # what `state` has taken in from the torn tail
        self._bookmark: Bookmark | None = None
        self._readonly = not isinstance(tape, Writer)
        self._asked_dialect = dialect
        self._found_dialect: str | None = None
        self._checked: dict[int, loading.Live] = {}  # by the count of frames: what `check` found, for the first load

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        """Name the tape in a dialect's complaint about a message."""
        if isinstance(error, Malformed):
            raise MessageError(f"not valid in the {self.dialect} dialect: {error}.", self.tape.path) from None

    @property
    def dialect(self) -> str | None:
        return self.state.dialect or self._found_dialect or self._asked_dialect

    def check(self) -> str | None:
        """Report any damage in the live context, and return the tape's dialect. Only a writer loads the messages."""
        if not self._readonly:
            return self.current().dialect
        count = self._refresh()
        live = loading.find_live(self.tape, count)
        self._found_dialect, self._checked = loading.check(self.tape, count, self.on_damage, live), {count: live}
        return self._found_dialect

    def count(self) -> int:
        """How many frames the tape has now. It loads no messages."""
        if self.dialect is None:
            self.check()
        return self._refresh()

    def _refresh(self) -> int:
        if self.tape.closed:
            raise self.error("the session is closed.", "Open it again.")
        if not self._readonly:
            return len(self.tape)  # a Writer holds the lock, and fails if anything else changes its file
        self.tape.refresh()
        self._bookmark = loading.move_bookmark(self.tape, self._bookmark)
        return self._bookmark.frames

    def current(self) -> Conversation:
        tape, count = self.tape, self._refresh()
        torn = frames.torn_off(tape, count) if self._readonly else []
        if count != self._applied or torn != self._torn:
            applied, self._applied = self._applied, None
            if applied is None or self._torn:  # what looked torn may have become whole
                self.state = loading.load(tape, count, self.on_damage, self._checked.pop(count, None))
            else:
                self.state = loading.advance(self.state, tape, applied, count, self.on_damage)
            for seq, event in torn:
                self.state.apply(seq, event)
            self._applied, self._torn = count, torn
        return self.state

    def state_at(self, seq: int) -> Conversation:
        self.frame_number(seq)
        earlier = None if self._applied is None else self.current().back_at(seq)
        return earlier or loading.load(self.tape, seq + 1, self.on_damage)

    def events_after(self, seq: int) -> Iterator[tuple[int, Event]]:
        """The events of every later frame, rewound ones too."""
        if self._applied is not None and (known := self.current().events_after(seq)) is not None:
            yield from known
        else:
            count = len(self.tape)
            yield from frames.forward(self.tape, [range(seq + 1, count)], self.on_damage)
            yield from frames.torn_off(self.tape, count)

    def frame_number(self, seq: int) -> int:
        count = self.count()
        if type(seq) is not int or not 0 <= seq < count:
            has = f"Its frames are 0 to {count - 1}." if count else "It is empty."
            raise self.error(f"there is no frame {seq!r}.", has)
        return seq

    def writable(self) -> tuple[Conversation, Dialect]:
        if self._readonly:
            raise self.error("the session is read-only.", "Open it without readonly=True to write.")
        state = self.current()
        return state, DIALECTS[self.dialect or ""]

    def writer(self) -> Writer:
        assert isinstance(self.tape, Writer)
        return self.tape

    def call(self, which: str | Call) -> ToolCall:
        """The call that an id or a Call names. Only one that has left the context makes it read the tape."""
        call = self.writable()[0].calls.find(which)
        if call is None or (call.state == "returned" and isinstance(which, str)):
            older = calls.every_call(self.tape, None, self.on_damage).find(which)
            call = next(calls.with_arguments(self.tape, [older], self.on_damage)) if older else call
        if call is None:
            name = which.id if isinstance(which, Call) else which
            raise UnknownCallError(f"no call has the id {name!r}.", self.tape.path, hint="calls() lists them.")
        return call

    def idle(self, which: str | Call, verb: str) -> ToolCall:
        """The call, if it is known not to have run."""
        call = self.call(which)
        if call.state not in RUNNABLE:
            advice = "Use its result." if call.state == "returned" else "Record what came of it with result()."
            problem = f"call {call.id!r} is {call.state}: it may have run, so it cannot be {verb}."
            raise CallStateError(problem, self.tape.path, hint=advice)
        if call.withheld and verb != "refused":
            problem = f"call {call.id!r} is from a response that was cut short or refused, so it cannot be {verb}."
            raise CallStateError(problem, self.tape.path, hint="Tell the model with refuse().")
        return call

    def change(self, kind: str, states: dict[CallKey, CallState]) -> int:
        return self.write(kind, {"states": encode_states(states)})

    def write(self, kind: str, payload: Json, state: Conversation | None = None) -> int:
        data = jsontext.dumps(payload)
        applied, self._applied = self._applied, None  # Ctrl-C from here on makes the next call read the tape
        seq = self.writer().append(data, kind=kind)
        self.state = state or self.state
        for event in frames.decode(kind, seq, payload):
            self.state.apply(seq, event)
        self._wrote(applied, seq, 1)
        return seq

    def write_result(self, call: ToolCall, output: Any, *, error: bool, refused: bool) -> int:
        dialect = DIALECTS[self.dialect or ""]
        batch = incoming.take(dialect, dialect.result(call, incoming.output(output), error))
        event = batch[0].event
        event.answers, event.error, event.refused = [(call.seq, call.nth)], error, refused
        return self.write_messages(batch)

    def write_messages(self, batch: list[incoming.Incoming]) -> int:
        state = self.state
        state.note_marks(self._applied or 0, [each.event for each in batch])
        parts = [(each.payload(), frames.MESSAGE) for each in batch]
        prompt = None if state.entries or state.setting("system") else batch[0].as_system_prompt()
        if prompt is not None:
            parts[0] = (jsontext.dumps(prompt), frames.CONFIG)
        applied, self._applied = self._applied, None
        if len(parts) == 1:
            first = self.writer().append(parts[0][0], kind=parts[0][1])
        else:
            with self.writer().batch() as together:
                for data, kind in parts:
                    together.append(data, kind=kind)
            first = together.seqs[0]
        for seq, each in enumerate(batch, first):
            if prompt is not None and seq == first:
                state.apply(seq, *frames.decode(frames.CONFIG, seq, prompt))
            else:
                state.add(seq, each.event, each.found)
        self._wrote(applied, first, len(batch))
        return first + len(batch) - 1

    def _wrote(self, applied: int | None, first: int, count: int) -> None:
        if first == applied:  # else another thread appended through .tape in between
            self._applied = first + count
        if self.audience.listeners:
            self.audience.wake()

    def error(self, problem: str, hint: str = "") -> SessionError:
        return SessionError(problem, self.tape.path, hint=hint)
