"""Session: a conversation on a tape."""

import os
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import EllipsisType, TracebackType
from typing import Any, Self

import tapehead
from tapehead import Reader, TapeError, TapeWarning
from tapehead.messages import (
    DIALECTS,
    Call,
    Configure,
    Context,
    Json,
    Malformed,
    Message,
    closed,
    encode_states,
    substitute,
)
from tapehead.session import calls, forking, frames, intake, losses
from tapehead.session.errors import CallStateError, SessionError, UnknownCallError
from tapehead.session.frames import OnDamage
from tapehead.session.journal import Journal
from tapehead.session.live import Listener, Stream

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
            raise SessionError(f"{dialect!r} is not a dialect. Choose from {_DIALECT_CHOICE}.", os.fspath(path))
        if dialect is None and not readonly and not os.path.exists(path):
            raise SessionError(f"a new session needs dialect=, one of {_DIALECT_CHOICE}.", os.fspath(path))
        self.readonly = readonly
        self.tape: Reader = tapehead.open(path, "r" if readonly else "a", **writer_options)
        self._journal = Journal(self.tape, dialect, on_damage)
        self._lock = threading.RLock()
        try:
            self._begin(dialect)
        except BaseException:
            self.tape.close()
            raise

    def _begin(self, dialect: str | None) -> None:
        journal = self._journal
        found = journal.check()
        if found is not None and found not in DIALECTS:
            raise journal.error(f"this version does not know its dialect, {found!r}. Upgrade tapehead.")
        if found is not None and dialect not in (None, found):
            raise journal.error(f"its dialect is {found!r}, not {dialect!r}. Leave dialect= out.")
        if self.readonly:
            return
        if found is None:
            if dialect is None:
                raise journal.error(f"it holds no session yet, so it needs dialect=, one of {_DIALECT_CHOICE}.")
            journal.write(frames.CONFIG, {"dialect": dialect})
        self.mend()
        journal.writer().flush()

    @property
    def dialect(self) -> str | None:
        """None only for a read-only tape that holds no session yet."""
        return self._journal.dialect

    def close(self) -> None:
        with self._lock:
            try:
                self._journal.audience.end()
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
        """The request for the model: now, or as it was just after the frame `at`.

        It gives a TapeWarning if lost frames may have been a part of it.
        """
        with self._lock, self._journal as journal, self._in_memory("the context"):
            state = journal.current() if at is None else journal.state_at(at)
            if lost := state.losses():
                warnings.warn(f"{self.tape.path}: {losses.describe(lost)}", TapeWarning, stacklevel=2)
            return state.context(calls.strays(self.tape, state.ledger, journal.on_damage))

    def calls(self, open: bool = False) -> list[Call]:
        """Every call on the tape, or with `open` those that have no real result. It reads the whole tape."""
        with self._in_memory("the list of calls"):
            return list(self.iter_calls(open))

    def iter_calls(self, open: bool = False) -> Iterator[Call]:
        """`calls`, with one call's arguments in memory at a time."""
        with self._lock, self._journal as journal:
            journal.count()
            listed = calls.every_call(self.tape, None, journal.on_damage).calls.values()
        wanted = (call for call in listed if not (open and call.state == "returned"))
        return (call.snapshot() for call in calls.with_arguments(self.tape, wanted, journal.on_damage))

    def cuts(self) -> list[int]:
        """The frames at which the context may start, for `compact`."""
        with self._lock, self._journal as journal:
            return journal.current().cuts()

    def meta(self, seq: int) -> Json | None:
        """What was stored beside a frame's message, such as usage and the stop reason."""
        with self._lock, self._journal as journal:
            frame = self.tape[journal.frame_number(seq)]
            events = frames.events_of(self.tape, frame)
            metas = [event.meta for event in events if isinstance(event, Message | Configure)]
            return metas[-1] if metas else None

    def listen(self, start: int | None = None) -> Listener:
        """Deltas and frames as they come, after the frames from `start` on."""
        with self._lock, self._journal as journal:
            count = journal.count()
            if start is None:
                start = count
            return journal.audience.join(max(0, start + count) if start < 0 else start)

    def fork(self, path: str | os.PathLike[str], at: int | None = None) -> Path:
        """Copy the frames up to and including `at` to a new tape, under the same numbers."""
        with self._lock, self._journal as journal:
            count = journal.count()
            at = count - 1 if at is None and count else journal.frame_number(at or 0)
            # The fork can dispatch a call from outside its context too, and will not see what came later.
            then = calls.every_call(self.tape, at, journal.on_damage)
            states = calls.states_on_return(then, journal.events_after(at))
            forking.fork(self.tape, path, at, states, journal.on_damage)
            return Path(path)

    @contextmanager
    def _in_memory(self, what: str) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise self._journal.error(f"{what} does not fit in memory. Raise the memory limit.") from None

    # Writing

    def configure(self, system: Any = ..., tools: Sequence[Json] | EllipsisType | None = ...) -> int | None:
        """Set the system prompt, the tools or both; None removes one. Returns None if nothing changed."""
        with self._lock, self._journal as journal:
            state, dialect = journal.writable()
            given = intake.settings(system, tools)
            changed = {name: value for name, value in given.items() if value != state.setting(name)}
            return journal.write(frames.CONFIG, {"dialect": dialect.name, **changed}) if changed else None

    def add(self, message: Any, defer: Iterable[str] = (), error: bool = False, meta: Json | None = None) -> int:
        """Add a dict, an SDK's object, or a list of them as one batch. Returns the last frame's number."""
        with self._lock, self._journal as journal:
            state, dialect = journal.writable()
            batch = intake.take(dialect, message, meta)
            if error:
                intake.mark_failed(batch)
            if defer and (strange := intake.mark_deferred(batch, defer)):
                problem = f"defer names {strange[0]!r}, but the message has no such call."
                raise UnknownCallError(problem, self.tape.path)
            intake.name_answers(batch, state.ledger)
            return journal.write_messages(batch)

    def result(self, call_id: str | Call, output: Any, error: bool = False) -> int:
        """Add the result of a call. An output other than text or the provider's blocks is sent as JSON."""
        return self._result(call_id, output, error, refused=False)

    def _result(self, call_id: str | Call, output: Any, error: bool, *, refused: bool) -> int:
        with self._lock, self._journal as journal:
            _, dialect = journal.writable()
            call = journal.call(call_id)
            if call.state == "returned":
                problem = f"call {call.id!r} already has its result, in frame {call.result_seq}."
                raise CallStateError(f"{problem} replace() changes what the model sees.", self.tape.path)
            batch = intake.take(dialect, dialect.result(call, intake.copied(output, "a result"), error))
            event = batch[0].event
            event.answers, event.error, event.refused = [(call.seq, call.nth)], bool(error), refused
            return journal.write_messages(batch)

    def dispatch(self, call_id: str | Call) -> int:
        """Record, on the disk, that a tool is about to run. Raises if it may have run already."""
        with self._lock, self._journal as journal:
            seq = journal.change(frames.DISPATCH, {journal.idle(call_id, "dispatched").key: "dispatched"})
            journal.writer().sync()
            return seq

    def defer(self, call_id: str | Call) -> int | None:
        """Record that a call waits for a person. Returns None if it already does."""
        with self._lock, self._journal as journal:
            call = journal.idle(call_id, "deferred")
            return None if call.state == "deferred" else journal.change(frames.DEFER, {call.key: "deferred"})

    def mend(self) -> int | None:
        """Close the calls that nobody is going to finish. Returns None if there are none."""
        with self._lock, self._journal as journal:
            pending = journal.writable()[0].ledger.pending()
            states = {key: closed(state) for key, state in pending.items() if state != "deferred"}
            return journal.change(frames.MEND, states) if states else None

    def compact(self, summary: Any, keep_from: int) -> int:
        """Show the model `summary` in place of all that comes before `keep_from`, which is one of cuts()."""
        with self._lock, self._journal as journal:
            state, dialect = journal.writable()
            message = intake.one(dialect, summary)
            if any(message.found):
                raise Malformed("a summary cannot hold a call or a result")
            if type(keep_from) is not int or keep_from not in state.cuts():
                raise journal.error(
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
            return journal.write(frames.COMPACT, {k: v for k, v in payload.items() if v != {}})

    def replace(self, seq: int, message: Any) -> int:
        """Show the model another message in place of a frame's; None brings the original back."""
        with self._lock, self._journal as journal:
            state, dialect = journal.writable()
            if not (originals := state.at(journal.frame_number(seq))):
                raise journal.error(f"frame {seq} is not a message of the context. Choose from context().seqs.")
            if message is not None:
                message = intake.one(dialect, message).event.message
                if substitute(dialect.name, originals, message, {}) is None:
                    raise Malformed(f"it has a call or a result that frame {seq} lacks")
            return journal.write(frames.REPLACE, {"dialect": dialect.name, "target": seq, "message": message})

    def rewind(self, seq: int) -> int:
        """Go back to the context just after a frame. Calls that have run since then become unknown."""
        with self._lock, self._journal as journal:
            now, dialect = journal.writable()
            then = journal.state_at(seq)
            still_there = then.ledger.calls.keys() | then.ledger.strays.keys()
            states = {k: closed(state) for k, state in now.ledger.pending().items() if k not in still_there}
            states |= calls.states_on_return(then.ledger, journal.events_after(seq))
            payload = {"dialect": dialect.name, "to": seq, "states": encode_states(states)}
            return journal.write(frames.REWIND, payload, then)

    @contextmanager
    def streaming(self) -> Iterator[Stream]:
        """Pass a response's deltas to listeners, then commit it. An exception is recorded, and goes on."""
        with self._lock, self._journal as journal:
            journal.writable()
        stream = Stream(journal.audience, self.add)
        try:
            yield stream
        except BaseException as error:
            if stream.seq is None:
                with (
                    self._lock,
                    self._journal as journal,
                    suppress(TapeError, OSError),
                ):  # the caller's error matters more
                    journal.writable()
                    journal.write(frames.ABORTED, {"error": describe_error(error)})
            raise

    # For the loop

    def _turn(self) -> list[Call]:
        with self._lock, self._journal as journal:
            state, dialect = journal.writable()
            return [call.snapshot() for call in state.last_turn(dialect)]

    def _interrupted(self, call: Call) -> None:
        with self._lock, self._journal as journal, suppress(TapeError, OSError):
            journal.writable()
            if (found := journal.call(call)).state == "dispatched":
                journal.change(frames.MEND, {found.key: "unknown"})


def describe_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
