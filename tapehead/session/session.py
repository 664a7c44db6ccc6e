"""Session: a conversation on a tape."""

import os
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from types import EllipsisType, TracebackType
from typing import Any, Literal, Self, TypeAlias, Unpack, cast

import tapehead
from tapehead import Reader, Store, TapeError, TapeWarning
from tapehead.engine import OnDamage, WriterOptions, disk
from tapehead.messages import (
    DIALECTS,
    RUNNABLE,
    Call,
    Configure,
    Context,
    Conversation,
    Json,
    Malformed,
    Message,
    closed,
    encode_states,
    states_on_return,
    substitute,
)
from tapehead.session import calls, forking, frames, incoming, losses, restoring, threads
from tapehead.session.errors import CallStateError, SessionError, UnknownCallError
from tapehead.session.live import Listener, Stream
from tapehead.session.opening import Opening
from tapehead.session.recorder import Recorder

_DIALECT_CHOICE = ", ".join(map(repr, DIALECTS))

DialectName: TypeAlias = Literal["openai", "anthropic", "responses"]


class SessionOptions(WriterOptions, total=False):
    readonly: bool
    restored: bool
    on_damage: OnDamage | None


class Session:
    """A conversation on a tape. Opening it for writing locks the tape and mends what a crash left open.

    Threads may share a Session. A read-only one takes no lock, and sees what a writer adds.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        dialect: DialectName | None = None,
        *,
        readonly: bool = False,
        on_damage: OnDamage | None = None,
        restored: bool = False,
        **writer_options: Unpack[WriterOptions],
    ) -> None:
        _check_dialect(dialect, os.fspath(path))
        if (mirror := writer_options.get("mirror")) is not None and (readonly or dialect is None):
            restoring.fetch(os.fspath(path), mirror)
        if readonly:
            writer_options.pop("mirror", None)
        if dialect is None and not readonly and not disk.exists(os.fspath(path)):
            raise SessionError(f"a new session needs dialect=, one of {_DIALECT_CHOICE}.", os.fspath(path))
        self.readonly = readonly
        mode: Any = "r" if readonly else "a"
        self.tape: Reader = tapehead.open(path, mode, **writer_options)
        self._recorder = Recorder(self.tape, dialect, on_damage)
        self._lock = threading.RLock()
        self._looping = threading.Lock()  # held by run or arun
        try:
            self._begin(dialect, restored or (mirror is not None and restoring.follows_conflict(self.tape)))
        except BaseException:
            self.tape.close()
            raise

    @classmethod
    def in_store(
        cls, store: Store, key: str, dialect: DialectName | None = None, **options: Unpack[SessionOptions]
    ) -> Self:
        """Open the session that a store keeps under a key, so that `store.keys()` lists it."""
        if not isinstance(store, Store):
            raise TypeError(f"in_store takes a tapehead.Store, not {type(store).__name__}")
        if options.get("readonly"):
            options.setdefault("mirror", store.mirror)
        else:
            store._prepare(key, options)
        return cls(store.path(key), dialect, **options)

    @classmethod
    def aopen(
        cls, path: str | os.PathLike[str], dialect: DialectName | None = None, **options: Unpack[SessionOptions]
    ) -> Opening[Self]:
        """`Session(...)` for asyncio: `await` it, or use `async with`."""
        return Opening(partial(cls, path, dialect), dict(options))

    @classmethod
    def ain_store(
        cls, store: Store, key: str, dialect: DialectName | None = None, **options: Unpack[SessionOptions]
    ) -> Opening[Self]:
        """`in_store` for asyncio: `await` it, or use `async with`."""
        return Opening(partial(cls.in_store, store, key, dialect), dict(options))

    def _begin(self, dialect: str | None, restored: bool) -> None:
        recorder = self._recorder
        found = recorder.check()
        if found is not None and found not in DIALECTS:
            raise recorder.error(f"this version does not know its dialect, {found!r}.", "Upgrade tapehead.")
        if found is not None and dialect not in (None, found):
            raise recorder.error(f"its dialect is {found!r}, not {dialect!r}.", "Leave dialect= out.")
        if self.readonly:
            return
        if found is None:
            if dialect is None:
                raise recorder.error(f"it holds no session yet, so it needs dialect=, one of {_DIALECT_CHOICE}.")
            recorder.write(frames.CONFIG, {"dialect": dialect})
        if restored:
            restoring.distrust(recorder)
        self.mend()
        recorder.writer().flush()

    @property
    def dialect(self) -> DialectName | None:
        """None only for a read-only tape that holds no session yet."""
        return cast(DialectName | None, self._recorder.dialect)

    def close(self) -> None:
        with self._lock:
            try:
                self._recorder.audience.end()
            finally:
                self.tape.close()

    async def aclose(self) -> None:
        await threads.finish(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        await self.aclose()

    def __repr__(self) -> str:
        return f"<Session {str(self.tape.path)!r} {self.dialect}{' readonly' * self.readonly}>"

    # Reading

    def context(self, at: int | None = None, dialect: DialectName | None = None) -> Context:
        """The request for the model: now, or as it was just after the frame `at`.

        With `dialect` it is translated. It gives a TapeWarning if lost frames may have been a part of it.
        """
        _check_dialect(dialect, self.tape.path)
        with self._lock, self._recorder as recorder, self._in_memory("the context"):
            state = self._warned(recorder.current() if at is None else recorder.state_at(at))
            if at is None:
                recorder.audience.note_request(len(self.tape))
            return state.context(calls.strays(self.tape, state.calls, recorder.on_damage), dialect)

    def _warned(self, state: Conversation) -> Conversation:
        if lost := state.losses():
            warnings.warn(f"{self.tape.path}: {losses.describe(lost)}", TapeWarning, stacklevel=3)
        return state

    def calls(self, open: bool = False) -> list[Call]:
        """Every call on the tape, or with `open` those that have no real result. It reads the whole tape."""
        with self._in_memory("the list of calls"):
            return list(self.iter_calls(open))

    def iter_calls(self, open: bool = False) -> Iterator[Call]:
        """`calls`, with one call's arguments in memory at a time."""
        with self._lock, self._recorder as recorder:
            recorder.count()
            listed = calls.every_call(self.tape, None, recorder.on_damage).by_key.values()
        wanted = (call for call in listed if not (open and call.state == "returned"))
        return (call.snapshot() for call in calls.with_arguments(self.tape, wanted, recorder.on_damage))

    def last_calls(self) -> list[Call]:
        """The calls of the model's last response; none if someone has spoken since."""
        with self._lock, self._recorder as recorder:
            return [call.snapshot() for call in recorder.current().last_calls()]

    def _due(self, given: list[Call]) -> list[Call]:
        """Those of these calls that are free to run, and that nobody has spoken after."""
        with self._lock, self._recorder as recorder:
            last = recorder.current().last_calls() if given else []
            due = {call.key for call in last if call.state in RUNNABLE and not call.withheld}
            return [call for call in given if (call.seq, call.id, call.nth) in due]

    def _refuse_withheld(self, reason: str) -> None:
        with self._lock, self._recorder as recorder:
            for call in recorder.current().last_calls():
                if call.withheld and call.state in RUNNABLE:
                    self.refuse(call.snapshot(), reason)

    def _goes_on(self) -> bool | None:
        with self._lock, self._recorder as recorder:
            return recorder.current().goes_on()

    def cuts(self) -> list[int]:
        """The frames at which the context may start, for `compact`."""
        with self._lock, self._recorder as recorder:
            return recorder.current().cuts()

    def meta(self, seq: int) -> Json | None:
        """What was stored beside a frame's message, such as usage and the stop reason."""
        with self._lock, self._recorder as recorder:
            frame = self.tape[recorder.frame_number(seq)]
            events = frames.events_of(self.tape, frame)
            metas = [event.meta for event in events if isinstance(event, Message | Configure)]
            return metas[-1] if metas else None

    def listen(self, start: int | None = None, *, partial: bool = False) -> Listener:
        """Deltas and frames as they come, after the frames from `start` on.

        With `partial` it first gives the deltas so far of the response in progress.
        """
        # A writer's lock is held during syncs, and an event loop must not wait for those.
        with self._lock if self.readonly else nullcontext(), self._recorder as recorder:
            count = recorder.count()
            if start is None:
                start = count
            return recorder.audience.join(max(0, start + count) if start < 0 else start, partial)

    def fork(
        self,
        path: str | os.PathLike[str],
        at: int | None = None,
        *,
        rerun: bool = False,
        meta: Json | None = None,
        dialect: DialectName | None = None,
    ) -> Path:
        """Copy the frames up to and including `at` to a new tape, under the same numbers. `meta` goes into its label.

        With `rerun`, the calls that are open at that frame are free to run there, even if they have run here.
        With another `dialect`, the new tape holds the context at that frame, translated.
        """
        _check_dialect(dialect, self.tape.path)
        if rerun not in (True, False):  # "no" would count as true
            raise TypeError(f"rerun must be True or False, not {rerun!r}")
        with self._lock, self._recorder as recorder:
            count = recorder.count()
            at = count - 1 if at is None and count else recorder.frame_number(at or 0)
            # The fork can dispatch a call from outside its context too, and will not see what came later.
            then = calls.every_call(self.tape, at, recorder.on_damage)
            if rerun:
                changes = forking.reopening(then, recorder.state_at(at))
            else:
                changes = {frames.MEND: states_on_return(then, recorder.events_after(at))}
            translation = None
            if dialect is not None and dialect != self.dialect:
                translation = self._warned(recorder.state_at(at)).translate(dialect)
            forking.fork(self.tape, path, at, changes, meta, recorder.on_damage, translation)
            return Path(path)

    @contextmanager
    def _in_memory(self, what: str) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise self._recorder.error(f"{what} does not fit in memory.", "Raise the memory limit.") from None

    # Writing

    def configure(self, system: Any = ..., tools: Sequence[Json] | EllipsisType | None = ...) -> int | None:
        """Set the system prompt, the tools or both; None removes one. Returns None if nothing changed."""
        with self._lock, self._recorder as recorder:
            state, dialect = recorder.writable()
            given = incoming.settings(system, tools)
            changed = {name: value for name, value in given.items() if value != state.setting(name)}
            return recorder.write(frames.CONFIG, {"dialect": dialect.name, **changed}) if changed else None

    def add(self, message: Any, defer: Iterable[str] = (), error: bool = False, meta: Json | None = None) -> int:
        """Add a dict, an SDK's object, or a list of them as one batch. Returns the last frame's number."""
        return self._add(message, defer, error, meta, None)

    async def aadd(self, message: Any, defer: Iterable[str] = (), error: bool = False, meta: Json | None = None) -> int:
        """`add` for asyncio. Cancelling it waits for the write, so the message may be on the tape."""
        seq: int = await threads.finish(partial(self.add, message, defer, error, meta))
        return seq

    def _add(self, message: Any, defer: Iterable[str], error: bool, meta: Json | None, seen: int | None) -> int:
        """`seen` is for a response: how many frames there were when it was asked for."""
        with self._lock, self._recorder as recorder:
            state, dialect = recorder.writable()
            batch = incoming.take(dialect, message, meta)
            if error:
                incoming.mark_failed(batch)
            if defer and (strange := incoming.mark_deferred(batch, defer)):
                problem = f"defer names {strange[0]!r}, but the message has no such call."
                raise UnknownCallError(problem, self.tape.path)
            if seen is not None and seen < len(self.tape) and dialect.role(batch[0].event.message) == "assistant":
                for each in batch:
                    each.event.after = seen - 1
            incoming.name_answers(batch, state.calls)
            return recorder.write_messages(batch)

    def result(self, call_id: str | Call, output: Any, error: bool = False) -> int:
        """Add the result of a call. An output other than text or the provider's blocks is sent as JSON."""
        with self._lock, self._recorder as recorder:
            call = recorder.call(call_id)
            if call.state == "returned":
                problem = f"call {call.id!r} already has its result, in frame {call.result_seq}."
                raise CallStateError(problem, self.tape.path, hint="replace() changes what the model sees.")
            return recorder.write_result(call, output, error=bool(error), refused=False)

    def refuse(self, call_id: str | Call, reason: str) -> int:
        """Tell the model why a call will not run. Unlike a result, this leaves it free to run after a rewind."""
        with self._lock, self._recorder as recorder:
            return recorder.write_result(recorder.idle(call_id, "refused"), reason, error=True, refused=True)

    def dispatch(self, call_id: str | Call, *more: str | Call) -> int:
        """Record, on the disk and with one sync, that tools are about to run. Raises if one may have run already."""
        with self._lock, self._recorder as recorder:
            keys = [recorder.idle(each, "dispatched").key for each in (call_id, *more)]
            seq = recorder.change(frames.DISPATCH, dict.fromkeys(keys, "dispatched"))
            recorder.writer().sync()
            return seq

    def defer(self, call_id: str | Call) -> int | None:
        """Record that a call waits for a person. Returns None if it already does."""
        with self._lock, self._recorder as recorder:
            call = recorder.idle(call_id, "deferred")
            return None if call.state == "deferred" else recorder.change(frames.DEFER, {call.key: "deferred"})

    def abandon(self, call_id: str | Call) -> int | None:
        """Record that a dispatched call was interrupted, which makes it unknown. Returns None for any other call."""
        with self._lock, self._recorder as recorder:
            call = recorder.call(call_id)
            return recorder.change(frames.MEND, {call.key: "unknown"}) if call.state == "dispatched" else None

    def mend(self) -> int | None:
        """Close the calls that nobody is going to finish. Returns None if there are none."""
        with self._lock, self._recorder as recorder:
            pending = recorder.writable()[0].calls.pending()
            states = {key: closed(state) for key, state in pending.items() if state != "deferred"}
            return recorder.change(frames.MEND, states) if states else None

    def compact(self, summary: Any, keep_from: int) -> int:
        """Show the model `summary` in place of all that comes before `keep_from`, which is one of cuts()."""
        with self._lock, self._recorder as recorder:
            state, dialect = recorder.writable()
            message = incoming.one(dialect, summary)
            if any(message.found):
                raise Malformed("a summary cannot hold a call or a result")
            if type(keep_from) is not int or keep_from not in state.cuts():
                raise recorder.error(
                    f"the context cannot start at frame {keep_from!r}.",
                    "Choose from cuts(), which keeps each call with its result and its reasoning, "
                    "and keeps pending calls.",
                )
            payload = {
                "dialect": dialect.name,
                "message": message.event.message,
                "keep_from": keep_from,
                "setup": sorted({seq for seq, _ in state.settings.values()}),
                "states": encode_states(state.calls.strays),
            }
            return recorder.write(frames.COMPACT, {k: v for k, v in payload.items() if v != {}})

    def replace(self, seq: int, message: Any) -> int:
        """Show the model another message in place of a frame's; None brings the original back."""
        with self._lock, self._recorder as recorder:
            state, dialect = recorder.writable()
            if not (originals := state.at(recorder.frame_number(seq))):
                raise recorder.error(f"frame {seq} is not a message of the context.", "Choose from context().seqs.")
            if message is not None:
                message = incoming.one(dialect, message).event.message
                if substitute(dialect.name, originals, message, {}) is None:
                    raise Malformed(f"it has a call or a result that frame {seq} lacks")
            return recorder.write(frames.REPLACE, {"dialect": dialect.name, "target": seq, "message": message})

    def rewind(self, seq: int) -> int:
        """Go back to the context just after a frame. Calls that have run since then become unknown."""
        with self._lock, self._recorder as recorder:
            now, dialect = recorder.writable()
            then = recorder.state_at(seq)
            still_there = then.calls.by_key.keys() | then.calls.strays.keys()
            states = {k: closed(state) for k, state in now.calls.pending().items() if k not in still_there}
            states |= states_on_return(then.calls, recorder.events_after(seq))
            payload = {"dialect": dialect.name, "to": seq, "states": encode_states(states)}
            return recorder.write(frames.REWIND, payload, then)

    def streaming(self) -> AbstractContextManager[Stream]:
        """Pass a response's deltas to listeners, then commit it. An exception is recorded, and goes on."""
        return self._streaming(None)

    @contextmanager
    def _streaming(self, seen: int | None) -> Iterator[Stream]:
        with self._lock, self._recorder as recorder:
            recorder.writable()
            stream = Stream(recorder.audience, self._add, seen)
        try:
            yield stream
        except BaseException as error:
            if stream.seq is None:
                # The caller's error matters more than a failure to record it.
                with self._lock, self._recorder as recorder, suppress(TapeError, OSError):
                    recorder.writable()
                    recorder.write(frames.ABORTED, {"error": describe_error(error)})
            raise
        finally:
            recorder.audience.streams.remove(stream)


def _check_dialect(dialect: str | None, path: str | os.PathLike[str]) -> None:
    if dialect is not None and dialect not in DIALECTS:
        raise SessionError(f"{dialect!r} is not a dialect.", os.fspath(path), hint=f"Choose from {_DIALECT_CHOICE}.")


def describe_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
