"""History pairs calls with results as a Session does, and knows each call's state."""

import pytest

import tapehead
from tapehead.session import History, Session, history, reading
from tapehead.transcripts import import_file
from tests.session.speak import assistant, user
from tests.transcripts import samples


def open_calls(path):
    with tapehead.open(path) as tape:
        reader = History(tape)
        list(reader.read())
        found = [(call.call_id, call.state, call.arguments) for call in reader.open_calls()][::-1]
    with Session(path, readonly=True) as s:
        assert found == [(call.id, call.state, call.arguments) for call in s.calls(open=True)]
    return {call_id: state for call_id, state, _ in found}


def test_open_calls_have_their_states(path):
    with Session(path, dialect="openai") as s:
        s.add(assistant("openai", None, ["waits", "idle", "started", "done"]), defer=["waits"])
        s.dispatch("started")
        s.result("done", "ok")
    assert open_calls(path) == {"waits": "deferred", "idle": "requested", "started": "dispatched"}
    Session(path).close()
    assert open_calls(path) == {"waits": "deferred", "idle": "not_run", "started": "unknown"}


def test_a_rewind_brings_back_the_state_of_that_time(path):
    with Session(path, dialect="openai") as s:
        asked = s.add(assistant("openai", None, ["ran", "waits"]))
        s.result("ran", "ok")
        s.defer("waits")
        s.rewind(asked)
    assert open_calls(path) == {"ran": "unknown", "waits": "requested"}


def test_reading_goes_on_where_it_stopped(path):
    with Session(path, dialect="openai") as s:
        asked = s.add(assistant("openai", None, ["a"]))
        reader = History(s.tape)
        [call] = reader.read()
        answered = s.result("a", "ok")
        [result] = reader.read()
    assert (call.state, result.call.state, result.call.result_seq) == ("requested", "returned", answered)
    assert (result.call.seq, result.call.arguments) == (asked, call.arguments)


@pytest.mark.parametrize("limit", ["_WAITING_MAX", "_FRAMES_REMEMBERED"])
def test_a_result_finds_its_call_however_far_back(path, monkeypatch, limit):
    monkeypatch.setattr(reading, limit, 2)
    ids = [f"c{n}" for n in range(9)]
    with Session(path, dialect="openai") as s:
        asked = [s.add(assistant("openai", None, [call_id])) for call_id in ids]
        for call_id in ids:
            s.add(user("Still there?"))
            s.result(call_id, "ok")
    calls = [item.call for item in history(path) if item.type == "result"]
    assert [(call.seq, call.call_id) for call in calls] == list(zip(asked, ids, strict=True))


def test_a_call_has_a_result_that_came_before_it(path, tmp_path):
    source = tmp_path / "early.jsonl"
    result = samples.claude(1, "user", [samples.result("a", "early")])
    source.write_bytes(samples.jsonl([result, samples.claude(2, "assistant", [samples.use("a", command="ls")])]))
    import_file(source, path)
    _, call = history(path)
    assert (call.state, call.result.text) == ("returned", "early")
    assert open_calls(path) == {}


def test_items_carry_what_their_format_says(path, tmp_path):
    source = tmp_path / "claude.jsonl"
    refusal = "The user doesn't want to proceed. The reason for the rejection: keep it"
    records = [
        samples.claude(1, "user", "<system-reminder>Be good.</system-reminder>Tidy up."),
        samples.claude(2, "user", "<bash-input>ls</bash-input>"),
        samples.claude(3, "assistant", [samples.use("a", command="rm x")]),
        samples.claude(4, "user", [samples.result("a", refusal)]),
    ]
    source.write_bytes(samples.jsonl(records))
    import_file(source, path)
    request, ran, _, result = history(path)
    assert (request.format, request.typed, ran.shell.command) == ("claude-code", "Tidy up.", "ls")
    assert (result.call.action.command, result.outcome.refusal) == ("rm x", "keep it")


def test_many_calls_and_results_in_one_frame_are_paired(path, tmp_path):
    source, ids = tmp_path / "runs.jsonl", [f"c{n}" for n in range(200)]
    results = [{"role": "tool", "tool_call_id": call_id, "content": "ok"} for call_id in ids]
    source.write_bytes(samples.jsonl([{"messages": [user("Go."), assistant("openai", None, ids), *results]}] * 2))
    import_file(source, path)
    calls = [item.call for item in history(path) if item.type == "result"]
    assert [(call.call_id, call.format) for call in calls] == [(call_id, "openai-chat") for call_id in ids * 2]
