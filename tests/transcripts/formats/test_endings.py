"""What was typed, what failed and what broke off, in each harness's own way of saying so."""

import json
import warnings

import pytest

import tapehead
from tapehead.memory import Memory
from tapehead.session import Session, history
from tapehead.transcripts import import_into
from tests.transcripts.samples import claude, codex, item, jsonl, pi, result, text, use

ASK = [claude(0, "user", "Drop the unused tables."), claude(1, "assistant", [use("t1", command="./drop")])]
REJECTED = "The user doesn't want to proceed with this tool use. The tool use was rejected."
PATCH = "*** Begin Patch\n*** Update File: totals.py\n@@\n-a\n+b\n*** End Patch"


def handover(tmp_path, session, **files):
    store = tapehead.Store(tmp_path / "store")
    for name, records in files.items():
        (source := tmp_path / f"{name}.jsonl").write_bytes(jsonl(records))
        import_into(source, store)
    return [(each.kind, each.text) for each in Memory(store.root).handover(session=session).items()]


def of_type(desk, kind):
    return [each for each in history(desk.tape) if each.type == kind]


def queued(n, prompt, **more):
    attachment = {"type": "queued_command", "commandMode": "prompt", "prompt": prompt} | more
    return {
        "type": "attachment",
        "sessionId": "s1",
        "uuid": f"u{n}",
        "parentUuid": f"u{n - 1}",
        "attachment": attachment,
    }


def meta(id, **more):
    return codex(0, "session_meta", id=id, base_instructions={"text": "Be brief."}, **more)


def says(role, words, **more):
    return codex(1, "response_item", **item(role, words), **more)


def test_what_is_typed_during_a_call_is_the_user_s(desk, tmp_path):
    others = [queued(4, "A task ended.", commandMode="task-notification"), queued(5, "Hi", origin={"kind": "peer"})]
    records = [*ASK, claude(2, "user", [result("t1", "ok")]), queued(3, [text("Not invoices.")]), *others]
    desk.load(jsonl(records))
    assert [each.typed for each in of_type(desk, "message")] == ["Drop the unused tables.", "Not invoices."]
    assert desk.texts()[-1] == "Not invoices."
    assert ("unanswered_request", "Not invoices.") in handover(tmp_path, "s1", a=records)


@pytest.mark.parametrize(
    ("words", "more", "told"),
    [
        (" To tell you how to proceed, the user said:\nask first", {}, ("refused", "The user said: ask first")),
        (" The user provided the following reason for the rejection: no", {}, ("refused", "The user said: no")),
        ("", {}, ("then", "the user refused Bash ./drop")),
        ("", {"toolCallEnded": "stopped_during_run"}, ("open_call", "(interrupted; it may have run)")),
    ],
)
def test_refusals_and_interruptions(tmp_path, words, more, told):
    records = [*ASK, claude(2, "user", [result("t1", REJECTED + words, is_error=True)], **more)]
    kind, words = handover(tmp_path, "s1", a=records)[-1]
    assert (kind, words[-len(told[1]) :]) == told


def test_a_handover_tells_what_taken_back_calls_did_and_not_what_was_said(tmp_path):
    records = [claude(-2, "user", "Look."), claude(-1, "assistant", "Seen."), *ASK]
    records += [claude(2, "user", [result("t1", "ok")]), claude(3, "user", "Only list them.", parentUuid="u-1")]
    told = handover(tmp_path, "s1", a=records)
    assert ("taken_back", "ran ./drop (the turn was taken back, but this did happen)") in told
    assert "unused" not in str(told)


@pytest.mark.parametrize(
    "records",
    [
        [claude(0, "user", "Go."), claude(1, "assistant", [text("Overloaded")], isApiErrorMessage=True)],
        [says("user", "Go."), codex(2, "event_msg", type="task_complete", error={"message": "Overloaded"})],
        [says("user", "Go."), codex(2, "event_msg", type="turn_aborted", reason="Overloaded")],
        [pi(0, "user", "Go."), pi(1, "assistant", [text("Half")], stopReason="error", errorMessage="Overloaded")],
    ],
)
def test_a_turn_that_broke_off_is_in_history_and_not_in_the_context(desk, records):
    desk.load(jsonl(records))
    assert [each.text for each in of_type(desk, "aborted")] == ["Overloaded"]
    assert desk.texts() == ["Go."]


def test_codex_s_own_words_are_not_the_user_s_and_its_notes_are_not_sent(desk):
    def noted(kind):
        return {"internal_chat_message_metadata_passthrough": {"content_item_kinds": [kind]}}

    notices = [says("user", f"<{tag}>x</{tag.split()[0]}>") for tag in ("skill", 'hook_prompt hook_run_id="1"')]
    notices.append(says("user", "A warning.", **noted("harness.warning")))
    desk.load(jsonl([meta("a"), says("developer", "Be brief."), *notices, says("user", "Go.", **noted("user.text"))]))
    assert [each.typed for each in of_type(desk, "message") if each.typed] == ["Go."]
    assert json.dumps(desk.request()).count("Be brief.") == 1
    assert "passthrough" not in json.dumps(desk.request())


@pytest.mark.parametrize(
    ("output", "event", "failed"),
    [
        ("Wall time: 1 seconds\nProcess exited with code 2\nOutput:\nno", {}, True),
        ("Wall time: 1 seconds\nProcess exited with code 0\nOutput:\nError: none", {}, False),
        ("exec_command failed for `ls`: denied", {}, True),
        ("apply_patch verification failed: no such line", {}, True),
        ("no", {"status": "failed"}, True),
        ("yes", {"status": "completed"}, False),
    ],
)
def test_a_failure_of_codex_s_is_one_in_every_view(desk, output, event, failed):
    call = codex(1, "response_item", type="function_call", call_id="c", name="exec_command", arguments="{}")
    ended = codex(2, "event_msg", type="exec_command_end", call_id="c", **event)
    desk.load(jsonl([call, ended, codex(3, "response_item", type="function_call_output", call_id="c", output=output)]))
    with Session(desk.tape, readonly=True) as session:
        assert [call.error for call in session.calls()] == [failed]
    assert [(each.error, each.outcome.failed) for each in of_type(desk, "result")] == [(failed, failed)]


@pytest.mark.parametrize("with_events", [True, False])
def test_what_a_script_of_codex_s_did(tmp_path, with_events):
    script = f"await tools.apply_patch({json.dumps(PATCH)}); text(await tools.exec_command({{cmd: 'make test'}}))"
    ran = {"type": "CommandExecution", "command": ["sh", "-c", "make test"], "exit_code": 2, "aggregated_output": "no"}
    items = [{"type": "FileChange", "changes": {"totals.py": {}}}, ran] * with_events
    output = 'Script completed\nOutput:\n{"chunk_id":"1","exit_code":2,"output":"no"}'
    records = [
        *(meta("a"), says("user", "Go.")),
        codex(2, "response_item", type="custom_tool_call", call_id="c", name="exec", input="x" if items else script),
        *(codex(3, "event_msg", type="item_completed", item=each) for each in items),
        codex(4, "response_item", type="custom_tool_call_output", call_id="c", output=output),
    ]
    assert handover(tmp_path, "a", a=records)[-2:] == [
        ("file_changed", "totals.py"),
        ("failed", "make test (exit 2): no"),
    ]


def numbered(start, *records):
    return [record | {"ordinal": start + n} for n, record in enumerate(records)]


def going_on(id, parent, stop, words):
    base = {"thread_id": parent, "end_ordinal_exclusive": stop}
    return numbered(stop, meta(id, history_base=base), says("user", words) | {"timestamp": "2026-06-01T00:00:00Z"})


@pytest.mark.parametrize("order", ["revert between first", "revert first between", "start revert between first"])
def test_recall_leaves_out_reverted_turns_whichever_tape_is_indexed_first(tmp_path, order):
    first = numbered(0, meta("a"), says("user", "Keep this."), says("user", "Rename it."), says("user", "Rename all."))
    steps = {
        "start": {"a": first[:1]},
        "first": {"a": first},
        "between": {"a_b": going_on("a", "a", 3, "Index it.")},
        "revert": {"a_d": going_on("a", "a", 2, "Start again.")},
    }
    for step in order.split():
        handover(tmp_path, "a", **steps[step])
    memory = Memory(tmp_path / "store")
    assert [len(memory.recall(word)) for word in ("keep", "rename", "index")] == [1, 0, 0]
    (tmp_path / "store" / "a_d.tape").unlink()
    assert [len(memory.recall(word)) for word in ("rename", "index")] == [1, 1]


def test_a_rollout_inherits_the_beginning_of_an_older_one(tmp_path):
    def context(key):
        with Session(tmp_path / "store" / f"{key}.tape", readonly=True) as session:
            return [message["content"][0]["text"] for message in session.context().messages]

    def taken_back(key):
        return [item.text for item in history(tmp_path / "store" / f"{key}.tape") if item.taken_back and item.text]

    first = numbered(0, meta("a"), says("user", "Keep this."), says("user", "Rename it all."))
    told = handover(tmp_path, "a", a=first, a_b=going_on("a", "a", 2, "Index it."), c=going_on("c", "b", 4, "Fork."))
    assert "Keep this." in str(told)
    assert "Rename" not in str(told)
    memory = Memory(tmp_path / "store")
    assert (len(memory.recall("keep")), memory.recall("rename")) == (1, [])
    assert (taken_back("a"), taken_back("a_b")) == (["Rename it all."], [])
    with warnings.catch_warnings(action="error"):
        assert context("c") == ["Keep this.", "Index it.", "Fork."]
    handover(tmp_path, "a", a_d=going_on("a", "a", 1, "Start again."))
    assert (taken_back("a"), taken_back("a_b")) == (["Keep this.", "Rename it all."], ["Index it."])
    assert memory.recall("keep index") == []
    (tmp_path / "store" / "a.tape").unlink()
    with pytest.warns(tapehead.TapeWarning, match="inherits from a"):
        assert context("c") == ["Index it.", "Fork."]
