"""The agent loop. It keeps no state of its own, so running it again picks up where the tape stops."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from enum import Enum
from functools import partial
from typing import Any, TypeAlias

import msgspec

from tapehead import FrameTooLargeError, TapeError
from tapehead.messages import DIALECTS, Call, Context, rough_text
from tapehead.session.drivers import Failed, Interrupted, Job, Steps, adrive, drive
from tapehead.session.errors import MessageError, PlaybackError, SessionError
from tapehead.session.session import Session, describe_error

REFUSED = "The user refused this call, so it was not run."
NO_TOOL = "There is no tool named"
WITHHELD = "The response was cut short or refused, so this call was not run."

Model: TypeAlias = Callable[[Context, Callable[[Any], None]], Any]
Tools: TypeAlias = Mapping[str, Callable[..., Any]]
Approve: TypeAlias = Callable[[Call], Any] | None
OnError: TypeAlias = Callable[[Call, Exception], Any] | None


def run(
    s: Session,
    model: Model,
    tools: Tools,
    approve: Approve = None,
    max_steps: int | None = None,
    *,
    parallel: int = 1,
    timeout: float | None = None,
    on_error: OnError = None,
) -> Context:
    """Ask the model and run its calls, until it asks for none or one is deferred. Returns the context.

    `max_steps` limits the requests to the model. Without `approve`, every call runs that is not deferred.
    Up to `parallel` calls run at once, each for at most `timeout` seconds. `on_error` words a tool's exception.
    """
    loop = _Loop(s, model, tools, approve, parallel, on_error)
    for function in (model, approve, on_error, *tools.values()):
        if inspect.iscoroutinefunction(function):
            raise TypeError(f"{function!r} is async. Use arun.")
    with _claimed(s, parallel, timeout):
        context: Context = drive(loop.steps(max_steps), parallel, timeout)
        return context


async def arun(
    s: Session,
    model: Model,
    tools: Tools,
    approve: Approve = None,
    max_steps: int | None = None,
    *,
    parallel: int = 1,
    timeout: float | None = None,
    on_error: OnError = None,
) -> Context:
    """`run` for asyncio. Any of the functions may be async; what is not runs in a thread of its own."""
    with _claimed(s, parallel, timeout):
        steps = _Loop(s, model, tools, approve, parallel, on_error).steps(max_steps)
        context: Context = await adrive(steps, parallel, timeout)
        return context


@contextmanager
def _claimed(s: Session, parallel: int, timeout: float | None) -> Iterator[None]:
    if type(parallel) is not int or parallel < 1:
        raise ValueError(f"parallel must be an int of 1 or more, not {parallel!r}")
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
        raise ValueError(f"timeout must be None or more than 0 seconds, not {timeout!r}")
    if s.readonly:
        raise SessionError("the session is read-only.", s.tape.path, hint="Open it without readonly=True to write.")
    if not s._looping.acquire(blocking=False):
        hint = "Add your message, and that loop answers it; or wait for it to return."
        raise SessionError("a loop is already running on this session.", s.tape.path, hint=hint)
    try:
        yield
    finally:
        s._looping.release()


class _Loop(msgspec.Struct):
    s: Session
    model: Model
    tools: Tools
    approve: Approve
    parallel: int
    on_error: OnError

    def __post_init__(self) -> None:
        if self.tools and isinstance(self.tools, list | tuple | set):
            raise TypeError('tools must map each name to its function, as in {"deploy": deploy}')
        for name, given in (("approve", self.approve), ("on_error", self.on_error)):
            if given is not None and not callable(given):
                raise TypeError(f"{name} must be a function or None, not {given!r}")

    def steps(self, max_steps: int | None) -> Steps:
        s, asked, seen = self.s, 0, 0
        while True:
            s._refuse_withheld(WITHHELD)
            turn = s.last_calls()
            for calls in [turn] if self.parallel > 1 else [[call] for call in turn]:
                if not (yield from self.settle(calls)):
                    return s.context()
            with s._lock:
                context, count, goes_on = s.context(), len(s.tape), s._goes_on()
            if goes_on is None or not (goes_on or asked):  # a new run goes on from a response that ended the last
                goes_on = bool(turn) or _awaits_model(context, seen)
            if not goes_on or (max_steps is not None and asked >= max_steps):
                return context
            asked, seen = asked + 1, count
            with s._streaming(seen) as out:
                out.commit((yield partial(self.model, context, out.delta)))

    def settle(self, calls: list[Call]) -> Steps:
        """Give calls their results. Returns False if one is to wait for a person instead."""
        s, jobs, deferred = self.s, [], []
        for call in calls:
            if not s._due([call]):
                continue
            verdict = yield from self.verdict(call)
            with s._lock:
                if not s._due([call]):  # `approve` has settled it, or someone has spoken meanwhile
                    continue
                if verdict is None:
                    s.defer(call)
                    deferred.append(call)
                elif isinstance(tool := _bind(call, self.tools) if verdict else REFUSED, str):
                    s.refuse(call, tool)
                else:
                    jobs.append(Job(call, tool))
        yield from self.execute(jobs)
        return not s._due(deferred)

    def verdict(self, call: Call) -> Steps:
        if self.approve is None:
            return None if call.state == "deferred" else True
        return _checked((yield partial(self.approve, call)))

    def execute(self, waiting: list[Job]) -> Steps:
        """A call is dispatched only when it can start, so a crash leaves those that wait free to run."""
        s = self.s
        running: list[Job] = []
        try:
            while waiting or running:
                room = self.parallel - len(running)
                ready, waiting = waiting[:room], waiting[room:]
                with s._lock:
                    if calls := s._due([job.call for job in ready]):
                        running += [job for job in ready if job.call in calls]
                        s.dispatch(*calls)
                if running:
                    yield running
                for job in [job for job in running if job.outcome]:
                    yield from self.conclude(job)
                    running.remove(job)
        except BaseException:
            for job in running:
                with suppress(TapeError, OSError):  # the first error matters more
                    if job.outcome and job.outcome.error is None:
                        _record(s, job.call, job.outcome.value, failed=False)
                with suppress(TapeError, OSError):
                    s.abandon(job.call)
            raise

    def conclude(self, job: Job) -> Steps:
        assert job.outcome is not None
        output, error = job.outcome
        if isinstance(error, Interrupted):
            self.s.abandon(job.call)
            return
        if isinstance(error, Failed):
            output = error.output
        elif isinstance(error, Exception) and not isinstance(error, PlaybackError):
            output = describe_error(error) if self.on_error is None else (yield partial(self.on_error, job.call, error))
            if not isinstance(output, str):
                raise TypeError(f"on_error must return a string, not {type(output).__name__}")
        elif error is not None:
            raise error
        _record(self.s, job.call, output, failed=error is not None)


def _checked(verdict: Any) -> bool | None:
    """What `approve` has answered: yes, no, or None to defer.

    Python takes "no" and `(False, "why")` for true. So a yes must equal True, as 1 and NumPy's True do.
    """
    if isinstance(verdict, re.Match | Set):  # what a test of the call gives, and never a no in disguise
        return bool(verdict)
    if isinstance(verdict, str | bytes) or (verdict and (isinstance(verdict, Enum) or verdict != 1)):
        raise TypeError(f"approve must return True, False or None, not {verdict!r}")
    return None if verdict is None else bool(verdict)


def _awaits_model(context: Context, seen: int) -> bool:
    """Whether the context ends in a message to the model that its last request, of `seen` frames, did not hold."""
    if not context.messages or (seen and (context.seqs[-1] or 0) < seen):
        return False
    return DIALECTS[context.dialect or ""].role(context.messages[-1]) != "assistant"


def _bind(call: Call, tools: Tools) -> Callable[[], Any] | str:
    """The tool with its arguments, or what to tell the model instead."""
    if call.name not in tools:
        return f"{NO_TOOL} {call.name!r}. The tools are: {', '.join(tools) or 'none'}."
    if isinstance(call.arguments, dict):
        return partial(tools[call.name], **call.arguments)
    if call.freeform:
        return partial(tools[call.name], call.arguments)
    return "The arguments are not a JSON object, so the call was not run."


def _record(s: Session, call: Call, output: Any, failed: bool) -> None:
    try:
        try:
            s.result(call, output, failed)
        except MessageError:  # the tool has run, so its output is kept in whatever form it has
            s.result(call, rough_text(output), failed)
    except FrameTooLargeError:
        s.result(call, "The tool ran, but its output is too large to record.", True)
