"""run and arun, with a model that is a function."""

import asyncio
import subprocess
import sys

import pytest

from tapehead.messages.dialects.base import MAY_HAVE_RUN, NOT_RUN
from tapehead.session import CallStateError, Session, SessionError, arun, run
from tapehead.session.loop import REFUSED
from tests.messages import rules
from tests.session.speak import assistant, outline, results, states, user


def asks_once(calls):
    def model(context, delta):
        rules.check(context.dialect, context.messages)
        return (
            assistant(context.dialect, "done") if results(context.messages) else assistant(context.dialect, "", calls)
        )

    return model


def never(*args):
    raise AssertionError("not to be called")


def test_it_runs_calls_until_the_model_asks_for_none(s, loop):
    s.add(user("go"))
    context = loop(
        s, asks_once([("a", "add", {"x": 1, "y": 2}), ("a", "add", {"x": 3, "y": 4})]), {"add": lambda x, y: x + y}
    )
    assert results(context.messages) == ["3", "7"]
    assert outline(context.messages)[-1] == ("assistant", "done")
    assert loop(s, never, {}) == context


def test_what_goes_wrong_in_a_tool_is_told_to_the_model(s, loop):
    s.add(user("go"))
    tools = {"fail": lambda: 1 / 0, "odd": lambda: {1}, "stop": lambda: next(iter(()))}
    calls = [("a", "fail", {}), ("b", "missing", {}), ("c", "odd", {"extra": 1}), ("d", "stop", {}), ("e", "odd", {})]
    told = results(loop(s, asks_once(calls), tools).messages)
    for text, part in zip(told, ["ZeroDivisionError", "no tool named", "extra", "StopIteration", "{1}"], strict=True):
        assert part in text
    assert [call.error for call in s.calls()] == [True, True, True, True, False]


def test_approve_runs_refuses_or_defers(s, loop):
    s.add(user("go"))
    model, tools = asks_once("abcd"), {"work": lambda n: "worked"}
    context = loop(s, model, tools, lambda call: {"a": True, "b": False, "c": None}[call.id])
    assert results(context.messages) == ["worked", REFUSED, NOT_RUN, NOT_RUN]
    assert loop(s, never, tools) == context  # nobody has approved it
    assert states(s) == ["returned", "returned", "deferred", "requested"]
    assert results(loop(s, model, tools, lambda call: True).messages) == ["worked", REFUSED, "worked", "worked"]


def test_a_refused_call_can_be_approved_after_a_rewind(s):
    s.add(user("go"))
    run(s, asks_once("a"), {}, lambda call: False)
    s.rewind(s.calls()[0].seq)
    assert results(run(s, asks_once("a"), {"work": lambda n: "worked"}).messages) == ["worked"]


def test_a_call_that_the_user_has_spoken_after_is_not_run(s, loop):
    s.add(assistant(s.dialect, None, "a"))
    s.add(user("No, don't."))
    assert results(loop(s, asks_once("a"), {"work": never}, never).messages) == [NOT_RUN]


def test_max_steps_counts_requests(s, loop):
    s.add(user("go"))
    loop(s, lambda context, delta: assistant(s.dialect, None, "a"), {"work": lambda n: "ok"}, max_steps=3)
    assert states(s) == ["returned"] * 3


def test_an_empty_reply_ends_the_run(s):
    s.add(user("go"))
    assert run(s, lambda context, delta: assistant(s.dialect, ""), {}).messages == [user("go")]


def test_ctrl_c_in_a_tool_leaves_its_call_unknown(s):
    def interrupted(n):
        raise KeyboardInterrupt

    s.add(user("go"))
    with pytest.raises(KeyboardInterrupt):
        run(s, asks_once("ab"), {"work": interrupted})
    assert results(run(s, asks_once("ab"), {"work": lambda n: "ok"}).messages) == [MAY_HAVE_RUN, "ok"]
    assert states(s) == ["unknown", "returned"]


def test_cancelling_arun_leaves_its_call_unknown(s):
    async def main():
        async def work(n):
            task.cancel()
            await asyncio.sleep(60)

        task = asyncio.create_task(arun(s, asks_once("a"), {"work": work}))
        with pytest.raises(asyncio.CancelledError):
            await task

    s.add(user("go"))
    asyncio.run(main())
    assert states(s) == ["unknown"]


def test_run_refuses_an_async_tool_before_it_starts(s):
    async def work(n):
        pass

    s.add(user("go"))
    with pytest.raises(TypeError, match="arun"):
        run(s, never, {"work": work})


def test_a_list_of_tools_is_refused_before_the_model_is_asked(s):
    s.add(user("go"))
    with pytest.raises(TypeError, match="tools must map each name"):
        run(s, never, [print])
    with pytest.raises(TypeError, match="tools must map each name"):
        asyncio.run(arun(s, never, [print]))


def test_only_a_call_that_has_not_started_can_be_refused(s):
    asked = s.add(assistant(s.dialect, None, ["a", "b"]))
    s.dispatch("b")
    with pytest.raises(CallStateError):
        s.refuse("b", "No.")
    assert s.abandon("a") is None
    s.abandon("b")
    s.refuse("a", "No.")
    assert [(call.state, call.error) for call in s.last_calls()] == [("returned", True), ("unknown", False)]
    s.rewind(asked)
    assert states(s) == ["requested", "unknown"]


def test_a_read_only_session_is_refused_before_anyone_is_asked(s):
    s.add(assistant(s.dialect, None, ["a"]))
    with Session(s.tape.path, readonly=True) as reader, pytest.raises(SessionError, match="read-only"):
        run(reader, pytest.fail, {}, approve=pytest.fail)


def test_importing_the_package_does_not_import_asyncio():
    code = "import sys, tapehead.session; print('asyncio' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
