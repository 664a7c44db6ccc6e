"""Session: a conversation on a tape."""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import EllipsisType, TracebackType
from typing import Any, Self

import tapehead
from tapehead import Reader, TapeError, Writer
from tapehead.format import jsontext
from tapehead.session import events as ev
from tapehead.session import forking, frames, intake, loading
from tapehead.session.dialects import DIALECTS
from tapehead.session.dialects.base import Dialect, Malformed
from tapehead.session.errors import CallStateError, MessageError, SessionError, UnknownCallError
from tapehead.session.events import CallKey, CallState, Json
from tapehead.session.frames import OnDamage
from tapehead.session.ledger import PENDING, RUNNABLE, Call, Request, encode_states
from tapehead.session.live import Audience, Listener, Stream
from tapehead.session.state import Context, State, substitute
from tapehead.session.values import clean

_DIALECT_CHOICE = ", ".join(map(repr, DIALECTS))


class Session:
    """A conversation on a tape. Opening it for writing locks the tape and mends what a crash left open.

    Threads may share a Session. A read-only one takes no lock, and sees what a writer adds.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        dialect: str | None = None,
        *,
        readonly: bool = False,
        on_damage: OnDamage = None,
        **writer_options: Any,
    ) -> None:
        if dialect is not None and dialect not in DIALECTS:
            raise SessionError(
                f"{dialect!r} is not a dialect. Choose from {_DIALECT_CHOICE}.", os.fspath(path)
            )
        if dialect is None and not readonly and not os.path.exists(path):
            raise SessionError(f"a new session needs dialect=, one of {_DIALECT_CHOICE}.", os.fspath(path))
        self.readonly = readonly
        self.tape: Reader = tapehead.open(path, "r" if readonly else "a", **writer_options)
        self._on_damage = None if on_damage is None else loading.once_each(on_damage)
        self._lock = threading.RLock()
        self._audience = Audience(self.tape, self._on_damage)
        self._state = State()
        self._seen = -1  # the count of frames in _state; -1 while that is in doubt
        self._asked_dialect = dialect
        try:
            self._begin(dialect)
        except BaseException:
            self.tape.close()
            raise

    def _begin(self, dialect: str | None) -> None:
        found = self._current().dialect
        if found is not None and found not in DIALECTS:
            raise self._error(f"this version does not know its dialect, {found!r}. Upgrade tapehead.")
        if found is not None and dialect not in (None, found):
            raise self._error(f"its dialect is {found!r}, not {dialect!r}. Leave dialect= out.")
        if self.readonly:
            return
        if found is None:
            if dialect is None:
                raise self._error(f"it holds no session yet, so it needs dialect=, one of {_DIALECT_CHOICE}.")
            self._write(frames.CONFIG, {"dialect": dialect})
        self.mend()
        self._writer().flush()

    @property
    def dialect(self) -> str | None:
        """None only for a read-only tape that holds no session yet."""
        return self._state.dialect or self._asked_dialect

    def close(self) -> None:
        with self._lock:
            try:
                self._audience.end()
            finally:
                self.tape.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Session {str(self.tape.path)!r} {self.dialect}{' readonly' * self.readonly}>"

    # Reading

    def context(self, at: int | None = None) -> Context:
        """The request for the model: now, or as it was just after the frame `at`."""
        with self._lock:
            state = self._current() if at is None else self._state_at(at)
            draft = state.draft()
            pending = [call.snapshot() for call in state.ledger.calls.values() if call.state in PENDING]
            return Context(
                clean(state.setting("system")),
                clean(state.setting("tools") or []),
                clean(draft.messages),
                draft.seqs,
                loading.strays(self.tape, state.ledger, self._on_damage) + pending,
                state.dialect or self._asked_dialect,
            )

    def calls(self, open: bool = False) -> list[Call]:
        """Every call on the tape, or with `open` those that have no real result. It reads the whole tape."""
        with self._lock:
            live = self._current().ledger
            listed = loading.every_call(self.tape, self._seen, live, self._on_damage).calls.values()
            return [call.snapshot() for call in listed if not (open and call.state == "returned")]

    def cuts(self) -> list[int]:
        """The frames at which the context may start, for `compact`."""
        with self._lock:
            return self._current().cuts()

    def meta(self, seq: int) -> Json | None:
        """What was stored beside a frame's message, such as usage and the stop reason."""
        with self._lock:
            self._current()
            frame = self.tape[self._frame_number(seq)]
            events = frames.events_of(self.tape, frame)
            metas = [event.meta for event in events if isinstance(event, ev.Message | ev.Configure)]
            return metas[-1] if metas else None

    def listen(self, start: int | None = None) -> Listener:
        """Deltas and frames as they come, after the frames from `start` on."""
        with self._lock:
            self._current()
            if start is None:
                start = self._seen
            return self._audience.join(max(0, start + self._seen) if start < 0 else start)

    def fork(self, path: str | os.PathLike[str], at: int | None = None) -> Path:
        """Copy the frames up to and including `at` to a new tape, under the same numbers."""
        with self._lock:
            self._current()
            at = self._seen - 1 if at is None and self._seen else self._frame_number(at or 0)
            states = loading.states_on_return(self.tape, at, self._seen, self._state_at(at), self._on_damage)
            forking.fork(self.tape, path, at, states, self._on_damage)
            return Path(path)

    # Writing

    def configure(self, system: Any = ..., tools: Sequence[Json] | EllipsisType | None = ...) -> int | None:
        """Set the system prompt, the tools or both; None removes one. Returns None if nothing changed."""
        with self._lock, self._refusing():
            state, dialect = self._writable()
            given = intake.settings(system, tools)
            changed = {name: value for name, value in given.items() if value != state.setting(name)}
            return self._write(frames.CONFIG, {"dialect": dialect.name, **changed}) if changed else None

    def add(
        self, message: Any, defer: Iterable[str] = (), error: bool = False, meta: Json | None = None
    ) -> int:
        """Add a dict, an SDK's object, or a list of them as one batch. Returns the last frame's number."""
        with self._lock:
            state, dialect = self._writable()
            try:
                batch = intake.take(dialect, message, meta)
                if error:
                    intake.mark_failed(batch)
                if defer and (strange := intake.mark_deferred(batch, defer)):
                    problem = f"defer names {strange[0]!r}, but the message has no such call."
                    raise UnknownCallError(problem, self.tape.path)
                intake.name_answers(batch, state.ledger)
                return self._write_messages(batch)
            except Malformed as problem:
                raise self._malformed(problem) from None

    def result(self, call_id: str | Call, output: Any, error: bool = False) -> int:
        """Add the result of a call. An output other than text or the provider's blocks is sent as JSON."""
        return self._result(call_id, output, error, refused=False)

    def _result(self, call_id: str | Call, output: Any, error: bool, *, refused: bool) -> int:
        with self._lock, self._refusing():
            _, dialect = self._writable()
            call = self._call(call_id)
            if call.state == "returned":
                problem = f"call {call.id!r} already has its result, in frame {call.result_seq}."
                raise CallStateError(f"{problem} replace() changes what the model sees.", self.tape.path)
            batch = intake.take(dialect, dialect.result(call, intake.copied(output, "a result"), error))
            event = batch[0].event
            event.answers, event.error, event.refused = [(call.seq, call.nth)], bool(error), refused
            return self._write_messages(batch)

    def dispatch(self, call_id: str | Call) -> int:
        """Record, on the disk, that a tool is about to run. Raises if it may have run already."""
        with self._lock:
            seq = self._change(frames.DISPATCH, {self._idle(call_id, "dispatched").key: "dispatched"})
            self._writer().sync()
            return seq

    def defer(self, call_id: str | Call) -> int | None:
        """Record that a call waits for a person. Returns None if it already does."""
        with self._lock:
            call = self._idle(call_id, "deferred")
            return None if call.state == "deferred" else self._change(frames.DEFER, {call.key: "deferred"})

    def mend(self) -> int | None:
        """Close the calls that nobody is going to finish. Returns None if there are none."""
        with self._lock:
            pending = self._writable()[0].ledger.pending()
            states = {key: _closed(state) for key, state in pending.items() if state != "deferred"}
            return self._change(frames.MEND, states) if states else None

    def compact(self, summary: Any, keep_from: int) -> int:
        """Show the model `summary` in place of all that comes before `keep_from`, which is one of cuts()."""
        with self._lock, self._refusing():
            state, dialect = self._writable()
            message = intake.one(dialect, summary)
            if any(message.found):
                raise Malformed("a summary cannot hold a call or a result")
            if type(keep_from) is not int or keep_from not in state.cuts():
                raise self._error(
                    f"the context cannot start at frame {keep_from!r}. Choose from cuts(), which keeps each "
                    "call with its result and its reasoning, and keeps pending calls."
                )
            payload = {
                "dialect": dialect.name,
                "message": message.event.message,
                "keep_from": keep_from,
                "setup": sorted({seq for seq, _ in state.settings.values()}),
                "states": encode_states(state.ledger.strays),
            }
            return self._write(frames.COMPACT, {k: v for k, v in payload.items() if v != {}})

    def replace(self, seq: int, message: Any) -> int:
        """Show the model another message in place of a frame's; None brings the original back."""
        with self._lock, self._refusing():
            state, dialect = self._writable()
            if not (originals := state.at(self._frame_number(seq))):
                raise self._error(f"frame {seq} is not a message of the context. Choose from context().seqs.")
            if message is not None:
                message = intake.one(dialect, message).event.message
                if substitute(dialect.name, originals, message, {}) is None:
                    raise Malformed(f"it has a call or a result that frame {seq} lacks")
            return self._write(frames.REPLACE, {"dialect": dialect.name, "target": seq, "message": message})

    def rewind(self, seq: int) -> int:
        """Go back to the context just after a frame. Calls that have run since then become unknown."""
        with self._lock:
            now, dialect = self._writable()
            then = self._state_at(seq)
            still_there = then.ledger.calls.keys() | then.ledger.strays.keys()
            states = {k: _closed(state) for k, state in now.ledger.pending().items() if k not in still_there}
            states |= loading.states_on_return(self.tape, seq, self._seen, then, self._on_damage)
            payload = {"dialect": dialect.name, "to": seq, "states": encode_states(states)}
            return self._write(frames.REWIND, payload, then)

    @contextmanager
    def streaming(self) -> Iterator[Stream]:
        """Pass a response's deltas to listeners, then commit it. An exception is recorded, and goes on."""
        with self._lock:
            self._writable()
        stream = Stream(self._audience, self.add)
        try:
            yield stream
        except BaseException as error:
            if stream.seq is None:
                with self._lock, suppress(TapeError, OSError):  # the caller's error matters more
                    self._writable()
                    self._write(frames.ABORTED, {"error": describe_error(error)})
            raise

    # For the loop

    def _turn(self) -> list[Call]:
        with self._lock:
            state, dialect = self._writable()
            return [call.snapshot() for call in state.last_turn(dialect)]

    def _interrupted(self, call: Call) -> None:
        with self._lock, suppress(TapeError, OSError):
            self._writable()
            if (found := self._call(call)).state == "dispatched":
                self._change(frames.MEND, {found.key: "unknown"})

    # The state, and the tape beneath it

    def _current(self) -> State:
        tape = self.tape
        if tape.closed:
            raise self._error("the session is closed. Open it again.")
        count = tape.refresh() if self.readonly else len(tape)
        if count != self._seen:
            seen, self._seen = self._seen, -1
            if seen < 0:
                self._state = loading.load(tape, count, self._on_damage)
            else:
                self._state = loading.advance(self._state, tape, seen, count, self._on_damage)
            self._seen = count
        return self._state

    def _state_at(self, seq: int) -> State:
        self._current()
        return loading.load(self.tape, self._frame_number(seq) + 1, self._on_damage)

    def _frame_number(self, seq: int) -> int:
        if type(seq) is not int or not 0 <= seq < self._seen:
            has = f"Its frames are 0 to {self._seen - 1}." if self._seen else "It is empty."
            raise self._error(f"there is no frame {seq!r}. {has}")
        return seq

    def _writable(self) -> tuple[State, Dialect]:
        if self.readonly:
            raise self._error("the session is read-only. Open it without readonly=True to write.")
        state = self._current()
        return state, DIALECTS[state.dialect or self._asked_dialect or ""]

    def _writer(self) -> Writer:
        assert isinstance(self.tape, Writer)
        return self.tape

    def _call(self, which: str | Call) -> Request:
        """The call that an id or a Call names. Only one that has left the context makes it read the tape."""
        live = self._state.ledger
        call = live.find(which)
        if call is None or (call.state == "returned" and isinstance(which, str)):
            older = loading.every_call(self.tape, self._seen, live, self._on_damage).find(which)
            call = older or call
        if call is None:
            name = which.id if isinstance(which, Call) else which
            raise UnknownCallError(f"no call has the id {name!r}. calls() lists them.", self.tape.path)
        return call

    def _idle(self, which: str | Call, verb: str) -> Request:
        self._writable()
        call = self._call(which)
        if call.state not in RUNNABLE:
            advice = (
                "Use its result." if call.state == "returned" else "Record what came of it with result()."
            )
            problem = f"call {call.id!r} is {call.state}: it may have run, so it cannot be {verb}."
            raise CallStateError(f"{problem} {advice}", self.tape.path)
        return call

    def _change(self, kind: str, states: dict[CallKey, CallState]) -> int:
        return self._write(kind, {"states": encode_states(states)})

    def _write(self, kind: str, payload: Json, state: State | None = None) -> int:
        data = jsontext.dumps(payload)
        seen, self._seen = self._seen, -1  # Ctrl-C from here on makes the next call read the tape
        seq = self._writer().append(data, kind=kind)
        self._state = state or self._state
        for event in frames.decode(kind, seq, payload):
            self._state.apply(seq, event)
        self._wrote(seen, seq, 1)
        return seq

    def _write_messages(self, batch: list[intake.Incoming]) -> int:
        state = self._state
        parts = [(incoming.payload(), frames.MESSAGE) for incoming in batch]
        prompt = None if state.entries or state.setting("system") else batch[0].as_system_prompt()
        if prompt is not None:
            parts[0] = (jsontext.dumps(prompt), frames.CONFIG)
        seen, self._seen = self._seen, -1
        if len(parts) == 1:
            first = self._writer().append(parts[0][0], kind=parts[0][1])
        else:
            with self._writer().batch() as together:
                for data, kind in parts:
                    together.append(data, kind=kind)
            first = together.seqs[0]
        for seq, incoming in enumerate(batch, first):
            if prompt is not None and seq == first:
                state.apply(seq, *frames.decode(frames.CONFIG, seq, prompt))
            else:
                state.add(seq, incoming.event, incoming.found)
        self._wrote(seen, first, len(batch))
        return first + len(batch) - 1

    def _wrote(self, seen: int, first: int, count: int) -> None:
        if first == seen:  # else another thread appended through .tape in between
            self._seen = first + count
        if self._audience.listeners:
            self._audience.wake()

    def _error(self, problem: str) -> SessionError:
        return SessionError(problem, self.tape.path)

    def _malformed(self, problem: Malformed) -> MessageError:
        return MessageError(f"not valid in the {self.dialect} dialect: {problem}.", self.tape.path)

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except Malformed as problem:
            raise self._malformed(problem) from None


def _closed(state: CallState) -> CallState:
    return "unknown" if state == "dispatched" else "not_run"


def describe_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
