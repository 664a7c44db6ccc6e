"""The agent loop. It keeps no state of its own, so running it again picks up where the tape stops."""

import inspect
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import msgspec

from tapehead import FrameTooLargeError, TapeError
from tapehead.messages import DIALECTS, RUNNABLE, Call, Context
from tapehead.session.errors import MessageError, SessionError
from tapehead.session.session import Session, describe_error

REFUSED = "The user refused this call, so it was not run."

Model: TypeAlias = Callable[[Context, Callable[[Any], None]], Any]
Tools: TypeAlias = Mapping[str, Callable[..., Any]]
Approve: TypeAlias = Callable[[Call], Any] | None

# The loop is written once, as a generator that hands out each call to the caller's code.
# `run` and `arun` differ only in how they make that call.
_Steps: TypeAlias = Generator[Callable[[], Any], Any, Any]


def run(s: Session, model: Model, tools: Tools, approve: Approve = None, max_steps: int | None = None) -> Context:
    """Ask the model and run its calls, until it asks for none or one is deferred. Returns the context.

    `max_steps` limits the requests to the model. Without `approve`, every call runs that is not deferred.
    """
    for function in (model, approve, *tools.values()):
        if inspect.iscoroutinefunction(function):
            raise TypeError(f"{function!r} is async. Use arun.")
    steps = _steps(s, model, tools, approve, max_steps)
    step = _resume(steps.send, None)
    while not isinstance(step, _Done):
        try:
            value = step()
            if inspect.iscoroutine(value):
                value.close()
                raise TypeError("an async function was given to run. Use arun.")
        except BaseException as error:
            step = _resume(steps.throw, error)
        else:
            step = _resume(steps.send, value)
    return step.context


async def arun(
    s: Session, model: Model, tools: Tools, approve: Approve = None, max_steps: int | None = None
) -> Context:
    """`run` for asyncio. The model, the tools and `approve` may be async; what is not runs in a thread."""
    import asyncio  # slow to import, so only async callers pay for it

    steps = _steps(s, model, tools, approve, max_steps)
    step = await _aresume(steps, steps.send, None)
    while not isinstance(step, _Done):
        try:
            value = step() if inspect.iscoroutinefunction(step) else await asyncio.to_thread(_in_thread, step)
            if inspect.isawaitable(value):
                value = await value
        except BaseException as error:
            step = await _aresume(steps, steps.throw, error)
        else:
            step = await _aresume(steps, steps.send, value)
    return step.context


class _Done(msgspec.Struct):
    context: Context


def _resume(how: Callable[[Any], Callable[[], Any]], value: Any) -> Callable[[], Any] | _Done:
    try:
        return how(value)
    except StopIteration as stop:
        return _Done(stop.value)


async def _aresume(steps: _Steps, how: Callable[[Any], Callable[[], Any]], value: Any) -> Callable[[], Any] | _Done:
    """Do the session's own work in a thread. Cancelling waits for it, so no write outlasts `arun`."""
    import asyncio

    work = asyncio.ensure_future(asyncio.to_thread(_resume, how, value))
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError as cancelled:
        await asyncio.wait([work])
        if not work.cancelled() and work.exception() is None:
            steps.throw(cancelled)
        raise


def _in_thread(step: Callable[[], Any]) -> Any:
    try:
        return step()
    except StopIteration as error:  # a future cannot carry it
        raise RuntimeError("StopIteration") from error


def _steps(s: Session, model: Model, tools: Tools, approve: Approve, max_steps: int | None) -> _Steps:
    if s.readonly:
        raise SessionError("the session is read-only.", s.tape.path, hint="Open it without readonly=True to write.")
    asked = 0
    while True:
        turn = s.last_calls()
        for call in turn:
            if call.state in RUNNABLE and not (yield from _settle(s, call, tools, approve)):
                return s.context()
        context = s.context()
        if (not turn and (asked or not _awaits_model(context))) or (max_steps is not None and asked >= max_steps):
            return context
        with s.streaming() as out:
            out.commit((yield partial(model, context, out.delta)))
        asked += 1


def _awaits_model(context: Context) -> bool:
    if not context.messages:
        return False
    return DIALECTS[context.dialect or ""].role(context.messages[-1]) != "assistant"


def _settle(s: Session, call: Call, tools: Tools, approve: Approve) -> _Steps:
    """Give a call its result. Returns False if it is to wait for a person instead."""
    if approve is not None:
        verdict = yield partial(approve, call)
    else:
        verdict = None if call.state == "deferred" else True
    if verdict is None:
        s.defer(call)
        return False
    if not verdict:
        s.refuse(call, REFUSED)
    elif isinstance(tool := _bind(call, tools), str):
        s.refuse(call, tool)
    else:
        yield from _execute(s, call, tool)
    return True


def _bind(call: Call, tools: Tools) -> Callable[[], Any] | str:
    """The tool with its arguments, or what to tell the model instead."""
    if call.name not in tools:
        return f"There is no tool named {call.name!r}. The tools are: {', '.join(tools) or 'none'}."
    if isinstance(call.arguments, dict):
        return partial(tools[call.name], **call.arguments)
    if call.freeform:
        return partial(tools[call.name], call.arguments)
    return "The arguments are not a JSON object, so the call was not run."


def _execute(s: Session, call: Call, tool: Callable[[], Any]) -> _Steps:
    s.dispatch(call)
    try:
        try:
            output, failed = (yield tool), False
        except Exception as error:
            output, failed = describe_error(error), True
        _record(s, call, output, failed)
    except BaseException:
        with suppress(TapeError, OSError):  # the first error matters more
            s.abandon(call)
        raise


def _record(s: Session, call: Call, output: Any, failed: bool) -> None:
    try:
        try:
            s.result(call, output, failed)
        except MessageError:  # the tool has run, so its output is kept in whatever form it has
            s.result(call, str(output), failed)
    except FrameTooLargeError:
        s.result(call, "The tool ran, but its output is too large to record.", True)
