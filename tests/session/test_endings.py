"""How a response ended decides whether its calls run, and whether the loop goes on."""

import pytest

from tapehead.session import CallStateError, Session, run
from tests.messages import rules
from tests.session.clients import client_for, model_for
from tests.session.provider import Provider, Reply
from tests.session.speak import assistant, outline, reasoning, reply_to, states, user

CALLS = [("a", "rm", {}), ("b", "rm", {})]
BAD = {
    "openai": ["length", "content_filter", "something_new"],
    "anthropic": ["max_tokens", "refusal", "schema_enforcement_failed", "server_timeout", "something_new"],
    "responses": ["incomplete", "cancelled", "something_new"],
}
every_bad_ending = pytest.mark.parametrize(("dialect", "stop"), [(d, stop) for d in BAD for stop in BAD[d]])


def ended(dialect, stop):
    made = assistant(dialect, "Removing.", CALLS)
    if dialect == "openai":
        return {"object": "chat.completion", "choices": [{"message": made, "finish_reason": stop}]}
    if dialect == "anthropic":
        return made | {"type": "message", "stop_reason": stop}
    return {"object": "response", "output": made, "status": stop}


def never(*args, **kwargs):
    pytest.fail("it must not be called")


def done(context, delta):
    rules.check(context.dialect, context.messages)
    return {"role": "assistant", "content": "Done."}


def goes_on_without_running(s):
    ran = []
    context = run(s, done, {"rm": lambda *given: ran.append(given)})
    assert ran == [] and outline(context.messages)[-1] == ("assistant", "Done.")


@every_bad_ending
def test_no_call_runs_after_a_plain_add_and_a_crash(s, path, dialect, stop):
    s.add(user("Clean up."))
    s.add(ended(dialect, stop), meta={"stop_reason": "tool_use", "finish_reason": "stop", "status": "completed"})
    s.close()
    with Session(path) as again:
        for step in (again.dispatch, again.defer):
            with pytest.raises(CallStateError, match="cut short or refused"):
                step("a")
        goes_on_without_running(again)


@every_bad_ending
def test_no_call_runs_from_the_frames_that_release_1_wrote(s, dialect, stop):
    s.add(user("Clean up."))
    made = assistant(dialect, "Removing.", CALLS)
    made = made if isinstance(made, list) else [made]
    meta = {"finish_reason": stop, "stop_reason": stop, "object": "response", "status": stop}
    for index, message in enumerate(made, 1):
        extras = {"joined": index > 1} | ({"meta": meta} if index == len(made) else {})
        s.tape.append_json({"dialect": dialect, "message": message, **extras}, kind="session.message")
    goes_on_without_running(s)


@pytest.mark.parametrize("stream", [True, False])
def test_no_call_runs_through_the_clients_and_the_next_request_is_accepted(s, dialect, stream):
    with Provider(None) as provider, client_for(dialect, provider.url) as client:
        for stop in BAD[dialect]:
            s.add(user("Clean up."))
            provider.script = lambda lines, stop=stop: Reply("Removing.", CALLS, stop=stop)
            run(s, model_for(dialect, client, stream), {"rm": never}, approve=never)
    assert provider.refusals == [] and set(states(s)) == {"returned"}


def test_no_call_runs_from_a_response_that_is_still_streaming(s, dialect):
    s.add(ended(dialect, "in_progress" if dialect == "responses" else None))
    goes_on_without_running(s)


def test_a_fork_inside_a_cut_response_runs_nothing(path):
    with Session(path, dialect="responses") as s:
        s.fork(path.with_name("fork.tape"), s.add(ended("responses", "incomplete")) - 1)
    with Session(path.with_name("fork.tape")) as fork:
        goes_on_without_running(fork)


CUSTOM = {"id": "a", "type": "custom", "custom": {"name": "rm", "input": "rm -rf /home/me"}}
EMPTY = {"id": "a", "type": "function", "function": {"name": "rm", "arguments": ""}}
REFUSAL = {"type": "message", "role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]}
FALLBACK = {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}}


@pytest.mark.parametrize(
    ("dialect", "response"),
    [
        *(
            ("openai", {"message": {"role": "assistant", "tool_calls": [call]}, "finish_reason": "length"})
            for call in (CUSTOM, EMPTY)
        ),
        ("openai", assistant("openai", None, CALLS) | {"refusal": "No."}),
        ("responses", [REFUSAL, *assistant("responses", None, CALLS)]),
        ("responses", [*assistant("responses", None, CALLS), REFUSAL | {"content": "So", "status": "incomplete"}]),
        ("anthropic", {"role": "assistant", "content": [*assistant("anthropic", "Hm", CALLS)["content"], FALLBACK]}),
    ],
)
def test_other_signs_of_a_cut_or_a_refusal(s, dialect, response):
    s.add(user("Clean up."))
    s.add(response)
    context = run(s, done, {"rm": never}, approve=never)
    rules.check(dialect, context.messages)


def test_a_callers_own_status_stops_nothing(s):
    s.add(assistant(s.dialect, None, CALLS), meta={"status": "in_progress"})
    run(s, done, {"rm": lambda: "gone"})
    assert [call.error for call in s.calls()] == [False, False]


def test_the_model_may_try_once_more_after_a_cut(s):
    s.add(user("Clean up."))
    run(s, lambda context, delta: reply_to(context, f"t{len(s.tape)}", calls=CALLS, cut=True), {"rm": never})
    assert len(s.calls()) == 2 * len(CALLS)


@pytest.mark.parametrize("dialect", ["anthropic", "responses"])
@pytest.mark.parametrize("crash", [False, True])
def test_the_loop_goes_on_after_a_pause(s, dialect, crash):
    def model(context, delta):
        rules.check_request(context)
        if len(context.messages) > 1:
            return reply_to(context, "second")
        if dialect == "anthropic":
            return reply_to(context, "first", "Searching. ", server="paused")
        program = {"type": "program", "id": "p", "call_id": "p1", "code": "", "fingerprint": "f"}
        output = {"type": "program_output", "id": "o", "call_id": "p1", "result": "7", "status": "completed"}
        return {"object": "response", "status": "completed", "output": [reasoning("first"), program, output]}

    s.add(user("Search."))
    if crash:
        run(s, model, {}, max_steps=1)
    context = run(s, model, {})
    rules.check_request(context)
    assert outline(context.messages)[-1] == ("assistant", "Done.")
    assert outline(context.messages).count(("thinking",)) == 2
