"""What happens to the loop while it waits: the user speaks, a second loop starts, a tool is slow or fails."""

import asyncio
import re
import threading
from enum import IntEnum

import pytest

from tapehead.messages.dialects.base import MAY_HAVE_RUN, NOT_RUN
from tapehead.session import Session, SessionError, arun, current_call, run
from tests.messages import rules
from tests.session.speak import assistant, outline, results, states, stored, user
from tests.session.test_loop import asks_once, never

WAIT = 20


def said(context):
    return [line[1] for line in outline(context.messages) if line[0] in ("user", "assistant")]


@pytest.mark.parametrize("parallel", [1, 2])
@pytest.mark.parametrize("dialect", ["openai"])
def test_approve_can_refuse_with_a_reason_and_the_other_calls_run(s, loop, parallel):
    def approve(call):
        return call.id == "b" or not s.refuse(call, "Not on a Friday.")

    s.add(user("go"))
    context = loop(s, asks_once("ab"), {"work": lambda n: "ran"}, approve, parallel=parallel)
    assert results(context.messages) == ["Not on a Friday.", "ran"]


@pytest.mark.parametrize("dialect", ["openai"])
@pytest.mark.parametrize("option", [{"approve": True}, {"on_error": "It failed."}])
def test_an_option_that_is_no_function_is_refused_before_the_model_is_asked(s, loop, option):
    s.add(user("go"))
    with pytest.raises(TypeError, match=f"{next(iter(option))} must be a function"):
        loop(s, never, {}, **option)


class Verdict(IntEnum):
    DENY = 1


@pytest.mark.parametrize("dialect", ["openai"])
@pytest.mark.parametrize(
    ("verdict", "runs"), [(1, True), (0, False), ([], False), (re.match("w", "work"), True), ({"work"}, True)]
)
def test_approve_may_answer_as_a_database_or_a_pattern_does(s, loop, verdict, runs):
    ran = []
    s.add(user("go"))
    loop(s, asks_once("a"), {"work": lambda n: ran.append(n)}, lambda call: verdict)
    assert (bool(ran), states(s)) == (runs, ["returned"])


@pytest.mark.parametrize("dialect", ["openai"])
@pytest.mark.parametrize(
    "verdict",
    ["no", "", b"no", (False, "why"), [False], {"allow": False}, Verdict.DENY, -1, 2, PermissionError(), print],
)
def test_an_unclear_answer_from_approve_is_an_error_and_nothing_runs(s, loop, verdict):
    s.add(user("go"))
    with pytest.raises(TypeError, match="True, False or None"):
        loop(s, asks_once("a"), {"work": lambda n: "ran"}, lambda call: verdict)
    assert states(s) == ["requested"]


@pytest.mark.parametrize("calls", ["", "ab"])
def test_words_added_while_the_model_streams_follow_its_reply_and_are_answered(s, loop, path, calls):
    def model(context, delta):
        rules.check(context.dialect, context.messages)
        if said(context)[-1] == "now":
            return assistant(s.dialect, "Stopped.")
        delta("Dele")
        s.add(user("STOP"))
        s.context()  # as a page that shows the session would
        s.add(user("now"))
        return assistant(s.dialect, "Deleting.", calls, thinking="hm")

    s.add(user("go"))
    context = loop(s, model, {"work": lambda n: "ran"}, max_steps=3)
    assert said(context) == ["go", "Deleting.", "STOP", "now", "Stopped."]
    assert states(s) == ["requested"] * len(calls)
    with Session(path, readonly=True) as reader:
        assert reader.context() == context


def test_every_cut_around_a_late_reply_keeps_an_end_of_the_context(s, path, tmp_path):
    s.add(user("go"))
    with s.streaming() as out:
        s.add(user("STOP"))
        out.commit(assistant(s.dialect, "Deleting.", thinking="hm"))
    s.add(assistant(s.dialect, "Stopped."))
    kept = []
    for cut in s.cuts():
        with Session(s.fork(tmp_path / f"{cut}.tape")) as fork:
            fork.compact(user("summary"), cut)
            kept.append(said(fork.context())[1:])
    assert kept == [["go", "Deleting.", "STOP", "Stopped."], ["Stopped."]]


def test_a_context_taken_inside_streaming_counts_as_seen(s):
    with s.streaming() as out:
        s.add(user("go"))
        s.context()
        out.commit(assistant(s.dialect, "Gone."))
    assert said(s.context()) == ["go", "Gone."]


@pytest.mark.parametrize("speaker", ["approve", "tool"])
def test_no_call_starts_once_the_user_has_spoken(s, loop, speaker):
    def stop(*args, **arguments):
        return s.add(user("STOP")) and True

    s.add(user("go"))
    context = loop(s, asks_once("ab"), {"work": stop}, stop if speaker == "approve" else None)
    assert states(s) == ["requested" if speaker == "approve" else "returned", "requested"]
    assert said(context) == ["go", "STOP", "done"]


def test_a_second_loop_on_one_session_is_refused(s):
    async def model(context, delta):
        await asyncio.sleep(0.02)
        return assistant(s.dialect, "Hello.")

    async def main():
        return await asyncio.gather(arun(s, model, {}), arun(s, model, {}), return_exceptions=True)

    s.add(user("go"))
    first, second = asyncio.run(main())
    assert isinstance(second, SessionError) and "already running" in str(second)
    assert said(first) == said(run(s, never, {})) == ["go", "Hello."]


def test_parallel_calls_run_together_after_one_dispatch(s, loop):
    together = threading.Barrier(3, timeout=WAIT)

    def work(n):
        together.wait()
        return current_call().id

    s.add(user("go"))
    context = loop(s, asks_once("abcd"), {"work": work}, lambda call: call.id != "b" or None, parallel=4)
    assert results(context.messages) == ["a", NOT_RUN, "c", "d"]
    assert [call.id for call in context.pending] == ["b"]
    assert len(list(s.tape.replay(kinds=["session.dispatch"]))) == 1


def test_a_call_that_waits_for_room_is_not_yet_dispatched(s, loop):
    seen = []
    s.add(user("go"))
    loop(s, asks_once("abcde"), {"work": lambda n: seen.append(states(s).count("dispatched"))}, parallel=2)
    assert len(seen) == 5 and max(seen) == 2


@pytest.mark.parametrize("parallel", [1, 2])
def test_a_call_that_times_out_is_unknown_even_if_it_returns_later(s, loop, parallel):
    release, started = threading.Event(), []

    def slow():
        started.append(threading.current_thread())
        release.wait(WAIT)
        return "late"

    def model(context, delta):
        if started:
            release.set()
            started[0].join(WAIT)
        return asks_once([("a", "slow", {})] if not started else "b")(context, delta)

    s.add(user("go"))
    context = loop(s, model, {"slow": slow}, timeout=0.05, parallel=parallel)
    assert results(context.messages) == [MAY_HAVE_RUN] and said(context)[-1] == "done"
    assert loop(s, never, {"slow": slow}) == context
    assert states(s) == ["unknown"] and len(started) == 1


def test_an_async_tool_that_ignores_its_timeout_gives_no_result(s):
    async def work(n):
        try:
            await asyncio.sleep(WAIT)
        except asyncio.CancelledError:
            return "late"

    s.add(user("go"))
    asyncio.run(arun(s, asks_once("abc"), {"work": work}, timeout=0.02, parallel=2))
    assert states(s) == ["unknown"] * 3


def test_a_tool_s_own_timeout_error_is_an_ordinary_failure(s, loop):
    def work(n):
        raise TimeoutError("the bank is slow")

    s.add(user("go"))
    assert results(loop(s, asks_once("a"), {"work": work}, timeout=WAIT).messages) == ["TimeoutError: the bank is slow"]


def test_cancelling_keeps_finished_results_and_leaves_waiting_calls_free(s):
    async def main():
        async def done():
            return "ok"

        async def work(n):
            running.append(n)
            if len(running) == 2:
                task.cancel()
            try:
                await asyncio.sleep(WAIT)
            finally:
                running.pop()

        running = []
        model = asks_once([("a", "done", {}), "b", "c", "d"])
        task = asyncio.create_task(arun(s, model, {"done": done, "work": work}, parallel=2))
        with pytest.raises(asyncio.CancelledError):
            await task
        assert running == []

    s.add(user("go"))
    asyncio.run(main())
    assert states(s) == ["returned", "unknown", "unknown", "requested"]


@pytest.mark.parametrize("ticks", range(0, 40, 5))
def test_cancelling_again_and_again_leaves_no_call_dispatched(path, ticks):
    async def main():
        task = asyncio.create_task(arun(s, lambda *_: assistant("openai", None, "a"), {"work": lambda n: "ok"}))
        await asyncio.sleep(ticks / 10_000)
        async with asyncio.timeout(WAIT):
            while task.cancel():
                await asyncio.sleep(0)
        return len(s.tape)

    with Session(path, "openai") as s:
        s.add(user("go"))
        count = asyncio.run(main())
        assert "dispatched" not in states(s) and len(s.tape) == count


def test_on_error_words_the_exception(s, loop, path):
    def work(n):
        raise ConnectionError("postgres://app:hunter2@db")

    s.add(user("go"))
    context = loop(s, asks_once("a"), {"work": work}, on_error=lambda call, e: f"{call.name}: {type(e).__name__}")
    assert results(context.messages) == ["work: ConnectionError"] and s.calls()[0].error
    assert b"hunter2" not in stored(path)


@pytest.mark.parametrize("on_error", [lambda call, error: error, lambda call, error: len(error)])
def test_a_broken_on_error_records_nothing_of_the_exception(s, loop, path, on_error):
    s.add(user("go"))
    with pytest.raises(TypeError):
        loop(s, asks_once("a"), {"work": lambda n: int("hunter2")}, on_error=on_error)
    assert states(s) == ["unknown"] and b"hunter2" not in stored(path)


def test_slow_plain_tools_starve_no_other_session(tmp_path):
    together = threading.Barrier(40, timeout=WAIT)  # more than asyncio's own executor ever has threads

    async def talk(n):
        with Session(tmp_path / f"{n}.tape", "openai") as s:
            s.add(user("go"))
            await arun(s, asks_once("a"), {"work": lambda n: together.wait()})

    async def main():
        await asyncio.gather(*map(talk, range(40)))

    asyncio.run(main())
    assert not together.broken


@pytest.mark.parametrize("option", [{"parallel": 0}, {"parallel": 1.5}, {"timeout": 0}, {"timeout": float("nan")}])
def test_a_senseless_option_is_refused(path, option):
    with Session(path, "openai") as s, pytest.raises(ValueError, match=next(iter(option))):
        run(s, never, {}, **option)
