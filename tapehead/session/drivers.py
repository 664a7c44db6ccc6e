"""Calls the user's functions for the loop, which is written once, as a generator that hands out each such step."""

import inspect
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeAlias

import msgspec

from tapehead.messages import Call
from tapehead.session import threads
from tapehead.session.threads import Outcome, attempt

_UNWIND_SECONDS = 0.25  # how long arun waits, at its end, for cancelled tools to clean up
_WAIT_MAX = 3600.0  # a lock refuses a timeout that is too long

running_call: ContextVar[Call] = ContextVar("tapehead.session.call")


class Interrupted(Exception):
    """A tool's outcome will never be known."""


class Failed(Exception):
    """A tool's failure, with the output that is to be recorded as it is."""

    def __init__(self, output: Any) -> None:
        super().__init__(output)
        self.output = output


class Job(msgspec.Struct, eq=False):
    """A dispatched call. Only the driver sets its outcome, so a tool that returns too late changes nothing."""

    call: Call
    tool: Callable[[], Any]
    deadline: float | None = None  # None until it starts
    outcome: Outcome | None = None


# A function is called. Jobs are started if need be, and waited for until at least one has an outcome.
Step: TypeAlias = Callable[[], Any] | list[Job]
Steps: TypeAlias = Generator[Step, Any, Any]


def current_call() -> Call:
    """The call that the running tool is answering. Raises LookupError outside a tool of `run` or `arun`."""
    if (call := running_call.get(None)) is None:
        raise LookupError("current_call() works only inside a tool that run or arun has called")
    return call


def drive(steps: Steps, parallel: int, timeout: float | None) -> Any:
    finished: SimpleQueue[tuple[Job, Outcome]] = SimpleQueue()

    def wait(jobs: list[Job]) -> None:
        if parallel == 1 and timeout is None:  # a tool may need the caller's thread, as SQLite does
            jobs[0].outcome = attempt(partial(_call_tool, jobs[0]))
            return
        for job in _starting(jobs, timeout):
            threads.start(partial(_call_tool, job), partial(report, job))
        with suppress(Empty):
            job, outcome = finished.get(timeout=_time_left(jobs))
            while True:  # until the queue is empty
                job.outcome = job.outcome or outcome
                job, outcome = finished.get_nowait()
        _expire(jobs)

    def report(job: Job, outcome: Outcome) -> None:
        finished.put((job, outcome))

    step = _resume(steps, Outcome())
    try:
        while not isinstance(step, Outcome):
            step = _resume(steps, attempt(partial(wait, step) if isinstance(step, list) else partial(_call, step)))
    finally:
        steps.close()
    return step.value


async def adrive(steps: Steps, parallel: int, timeout: float | None) -> Any:
    import asyncio  # slow to import, so only async callers pay for it

    tasks: dict[Job, asyncio.Task[Outcome]] = {}

    async def wait(jobs: list[Job]) -> None:
        if parallel == 1 and timeout is None:  # a tool may need the caller's task, as a cancel scope does
            jobs[0].outcome = await _acall_tool(jobs[0])
            return
        for job in _starting(jobs, timeout):
            tasks[job] = asyncio.create_task(_acall_tool(job))
        try:
            await asyncio.wait([tasks[job] for job in jobs], timeout=_time_left(jobs), return_when="FIRST_COMPLETED")
        finally:
            for job in jobs:
                if tasks[job].done():
                    job.outcome = tasks.pop(job).result()
        for job in _expire(jobs):
            tasks[job].cancel()

    def interrupt(_: object) -> None:
        _resume(steps, Outcome(error=asyncio.CancelledError()))

    outcome = Outcome()
    try:
        while not isinstance(step := await threads.finish(partial(_resume, steps, outcome), interrupt), Outcome):
            outcome = await _acall(partial(wait, step) if isinstance(step, list) else step)
    finally:
        for task in tasks.values():
            task.cancel()
        if tasks:
            await asyncio.wait(tasks.values(), timeout=_UNWIND_SECONDS)
    return step.value


def _resume(steps: Steps, outcome: Outcome) -> Step | Outcome:
    """The next step, or what the loop has returned."""
    try:
        return steps.send(outcome.value) if outcome.error is None else steps.throw(outcome.error)
    except StopIteration as stop:
        return Outcome(stop.value)


def _starting(jobs: list[Job], timeout: float | None) -> Iterator[Job]:
    for job in jobs:
        if job.deadline is None:
            job.deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
            yield job


def _time_left(jobs: list[Job]) -> float:
    return min(_WAIT_MAX, *(max(0.0, (job.deadline or 0.0) - time.monotonic()) for job in jobs))


def _expire(jobs: list[Job]) -> list[Job]:
    late = [job for job in jobs if job.outcome is None and not _time_left([job])]
    for job in late:
        job.outcome = Outcome(error=Interrupted())
    return late


@contextmanager
def _answering(call: Call) -> Iterator[None]:
    token = running_call.set(call)
    try:
        yield
    finally:
        running_call.reset(token)


def _call(function: Callable[[], Any]) -> Any:
    value = function()
    if inspect.iscoroutine(value):
        value.close()
        raise TypeError("an async function was given to run. Use arun.")
    return value


def _call_tool(job: Job) -> Any:
    with _answering(job.call):
        return _call(job.tool)


async def _acall(function: Callable[[], Any]) -> Outcome:
    try:
        outcome = Outcome(function()) if inspect.iscoroutinefunction(function) else await threads.in_thread(function)
        return Outcome(await outcome.value) if inspect.isawaitable(outcome.value) else outcome
    except GeneratorExit:
        raise  # the coroutine is being destroyed, and may not go on
    except BaseException as error:
        return Outcome(error=error)


async def _acall_tool(job: Job) -> Outcome:
    with _answering(job.call):
        return await _acall(job.tool)
