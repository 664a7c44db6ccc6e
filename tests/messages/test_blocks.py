"""Tools' names and outputs, and the blocks and fields that the providers' own tools bring."""

import json
from collections import deque
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

import pytest

pytest.importorskip("pydantic")

import pydantic

from tapehead.session import Session, run
from tests.messages import rules
from tests.session.clients import client_for, model_for
from tests.session.provider import Provider, Reply
from tests.session.speak import assistant, outline, reply_to, result, results, thoughts, user

anthropic = pytest.mark.parametrize("dialect", ["anthropic"])
responses = pytest.mark.parametrize("dialect", ["responses"])
PIXELS = "iVBORw0K" * 50
IMAGES = {
    "openai": {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXELS}"}},
    "anthropic": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXELS}},
    "responses": {"type": "input_image", "image_url": f"data:image/png;base64,{PIXELS}", "detail": "auto"},
}


def accepted(s):
    context = s.context()
    rules.check_request(context)
    rules.check_types(s.dialect, context.messages)
    return context.messages


def told(s, output):
    s.add(assistant(s.dialect, None, ["a"]))
    run(s, None, {"work": lambda n: output}, max_steps=0)
    return results(accepted(s))[-1]


@dataclass
class Order:
    at: datetime
    total: Decimal


class Customer(pydantic.BaseModel):
    since: datetime
    note: str | None = None


def test_objects_are_sent_as_json(s):
    when, text = datetime(2026, 1, 2, 3, 4), "2026-01-02T03:04:00"
    assert json.loads(told(s, Order(when, Decimal("1.50")))) == {"at": text, "total": "1.50"}
    assert json.loads(told(s, {7: [Customer(since=when)]})) == {"7": [{"since": text, "note": None}]}
    assert [json.loads(told(s, each)) for each in (when, Decimal("1.50"))] == [text, "1.50"]


@anthropic
def test_one_value_without_a_form_in_json_does_not_turn_the_rest_into_a_repr(s):
    row = {"order": Order(datetime(2026, 1, 2), Decimal(1)), "blob": b"x", "code": range}
    order = {"at": "2026-01-02T00:00:00", "total": "1"}
    assert json.loads(told(s, row)) == {"order": order, "blob": "b'x'", "code": "<class 'range'>"}
    assert told(s, [None, float("nan")]) == "[null,NaN]"
    assert [json.loads(told(s, each)) for each in (deque([7]), {7: 0}.keys(), range(7, 8))] == [[7]] * 3
    assert told(s, b"x") == "b'x'"


def test_only_whole_blocks_are_blocks(s):
    for row in (
        {"type": "document", "id": 7},
        {"type": "text", "text": "a row", "id": 7},
        {"type": "image", "source": {"type": "camera"}},
        {"type": "search_result", "title": "t", "source": "s", "content": ["words"]},
        {"type": "input_file", "filename": "a.txt"},
        {"type": "file", "file": {"size": 7}},
        {"type": "image_url", "image_url": {"url": "cat.png"}},
        {"type": "browser_state", "tabs": []},
    ):
        assert json.loads(told(s, [row])) == [row]


@anthropic
def test_rows_that_release_1_stored_as_blocks_are_sent_as_json(s):
    s.add([assistant("anthropic", None, ["a"]), result("anthropic", "a", rows := [{"type": "document", "id": 7}])])
    assert json.loads(results(accepted(s))[0]) == rows


@pytest.mark.parametrize("form", IMAGES)
def test_the_model_gets_an_image_as_an_image(s, form):
    s.add(assistant(s.dialect, None, ["a", "b"]))
    s.result("a", [IMAGES[form]])
    s.result("b", IMAGES[form])
    messages = accepted(s)
    shown = [messages[-1]["content"]] if s.dialect == "openai" else results(messages)
    assert sum(blocks.count(IMAGES[s.dialect]) for blocks in shown) == json.dumps(messages).count(PIXELS) == 2


@anthropic
def test_a_failure_keeps_its_image_and_says_in_words_that_it_failed(s):
    s.add(assistant("anthropic", None, ["a"]))
    s.result("a", [IMAGES["anthropic"]], error=True)
    assert results(accepted(s)) == [[{"type": "text", "text": "The call failed."}, IMAGES["anthropic"]]]
    assert s.calls()[0].error


@pytest.mark.parametrize(("dialect", "field"), [("responses", "namespace"), ("anthropic", "toolset_name")])
def test_only_the_tool_of_the_calls_group_runs(s, dialect, field):
    for tools, expected in (({"billing.f": lambda: "billing's"}, "billing's"), ({}, "no tool named 'billing.f'")):
        made = assistant(dialect, None, [("a", "f", {})])
        (made if dialect == "responses" else made["content"])[0][field] = "billing"
        s.add(made)
        run(s, None, {"f": lambda: "the top-level one", **tools}, max_steps=0)
        assert expected in results(accepted(s))[-1]


@anthropic
def test_a_browsers_state_stays_a_block(s):
    made = assistant("anthropic", None, [("a", "navigate", {})])
    made["content"][0]["toolset_name"] = "browser"
    s.add(made)
    s.result("a", state := [{"type": "browser_state", "tabs": [{"tab_id": "1", "title": "", "url": "about:blank"}]}])
    assert results(accepted(s)) == [state]


@responses
def test_a_result_names_its_caller_and_nothing_names_its_creator(s):
    caller = {"type": "program", "caller_id": "p1"}
    chunk = {"stdout": "", "stderr": "", "outcome": {"type": "timeout"}, "created_by": "x"}
    program = {"type": "program", "id": "p", "call_id": "p1", "code": "", "fingerprint": "f"}
    shell = {"type": "shell_call", "call_id": "s", "action": {"commands": ["ls"]}, "created_by": "x"}
    s.add([program, assistant("responses", None, ["a"])[0] | {"caller": caller}, shell])
    s.result("a", "A")
    s.result("s", [chunk])
    assert [item.get("caller") for item in accepted(s)] == [None, caller, None, caller, None]
    assert s.cuts() == [1]


@responses
def test_a_clients_video_call_gets_its_output(s):
    s.add({"type": "video_metadata_call", "id": "v", "call_id": "a", "execution": "client", "video_id": "cats"})
    run(s, None, {"video_metadata": lambda video_id: f"{video_id}: 3 s"}, max_steps=0)
    assert results(accepted(s)) == ["cats: 3 s"]


@anthropic
@pytest.mark.parametrize("stream", [True, False])
def test_a_container_is_recorded_and_sent_back_while_its_code_waits(s, path, stream):
    s.add(user("Count."))
    reply = Reply("So.", [("a", "f", {})], container="c1")
    with Provider(lambda _: reply) as provider, client_for("anthropic", provider.url) as client:
        model = model_for("anthropic", client, stream)
        run(s, model, {"f": lambda: "1"}, max_steps=1)
        s.close()
        with Session(path) as again:
            run(again, model, {"f": lambda: "2"}, max_steps=1)
            again.add(user("Stop counting."))
            run(again, model, {"f": lambda: "3"}, max_steps=1)
            assert again.meta(2)["container"]["expires_at"].startswith("2030-01-01T00:00:00")
    assert [request.get("container") for request in provider.requests] == [None, "c1", None]


@anthropic
@pytest.mark.parametrize("server", ["beside", "code"])
def test_the_user_may_speak_while_a_servers_call_waits(s, path, server):
    s.add(user("Look it up."))
    s.add(reply := reply_to(s.context(), "one", calls=["a"], server=server))
    s.close()
    with Session(path) as again:
        again.add(user("Are you there?"))
        assert thoughts(accepted(again)) == thoughts([reply])


@anthropic
def test_a_servers_result_stays_in_the_response_that_brought_it(s):
    s.add(user("Look it up."))
    use = {"type": "server_tool_use", "id": "srv", "name": "web_search", "input": {}}
    s.add({"role": "assistant", "content": [*assistant("anthropic", None, ["a"])["content"], use]})
    s.result("a", "A")
    s.add(reply_to(s.context(), "one"))
    assert [message["role"] for message in accepted(s)] == ["user", "assistant", "user", "assistant"]


@anthropic
def test_a_signed_compaction_comes_first(s):
    s.add([user("Old."), {"role": "assistant", "content": "Older."}])
    block = {"type": "compaction", "content": "So far.", "signature": "c2ln"}
    s.add({"role": "assistant", "content": [block], "stop_reason": "compaction"})
    s.add(user("New."))
    with Provider(lambda _: Reply("Done.")) as provider, client_for("anthropic", provider.url) as client:
        run(s, model_for("anthropic", client, False), {})
    assert provider.requests[0]["messages"] == [{"role": "assistant", "content": [block]}, user("New.")]
    assert outline(s.context(dialect="openai").messages)[:2] == [("assistant", "So far."), ("user", "New.")]
