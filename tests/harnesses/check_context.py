"""A tape's context is what its harness sends when it resumes the session."""

import json
import re
import signal
import subprocess

from tapehead import Store
from tapehead.memory import sessions
from tapehead.messages import Context
from tapehead.messages.dialects.anthropic import blocks_of
from tapehead.session import Session, describe_context, history
from tapehead.transcripts import format_named
from tests.harnesses.conftest import only
from tests.harnesses.model import SUMMARY, Reply
from tests.harnesses.programs import ClaudeCode, Codex, receive, send, wait_for

# Claude Code's own words: around what was typed during a call, and in place of an answer that never came.
WRAPPING = re.compile(r"^The user sent a new message.*\n|\n\nThis is how Claude Code .*|^No response requested.$")
PROBE = "Where were we?"


def keep(harness):
    """Import all that the harness has written, and return the session's tape."""
    harness.tapehead("import", "--all", "--into", harness.store)
    return Store(harness.store).path(harness.transcript().stem)


def outline(harness, dialect, messages, unanswered):
    """What was said and done, without the harness's notices and the wording for calls that have no result."""
    format, lines = format_named(harness.name), []
    if dialect == "anthropic":  # which neighbours are joined into one message makes no difference
        messages = [each | {"content": [block]} for each in messages for block in blocks_of(each["content"])]
    for _, items in describe_context(Context(None, [], messages, [0] * len(messages), [], dialect)):
        for item in items:
            if item.type == "call":
                lines.append(("call", item.call_id, item.name, item.arguments))
            elif item.type == "result":
                text = "" if item.call_id in unanswered else format.without_notices(item.text)
                lines.append(("result", item.call_id, text))
            elif item.role in ("user", "assistant") and (text := format.typed(WRAPPING.sub("", item.text))):
                lines.append((item.role, SUMMARY if SUMMARY in text else text))  # each words its summary in its own way
    return lines


def check(harness):
    """Compare the context with the request that resuming makes. Returns the outline."""
    with Session(keep(harness), readonly=True) as session:
        ours = session.context()
        unanswered = {call.id for call in session.calls(open=True)}
    harness.say(PROBE)
    body = harness.model.requests[-1]
    (harness.home / "request.json").write_text(json.dumps(body, indent=1))  # to look at after a failure
    theirs = outline(harness, ours.dialect, body.get("messages") or body["input"], unanswered)
    assert [*outline(harness, ours.dialect, ours.messages, unanswered), ("user", PROBE)] == theirs
    return theirs


def test_plain_turns_and_parallel_calls(harness):
    harness.say("First.", Reply("One."))
    harness.say("Second.", harness.shell("Looking.", "sleep 1; echo slow", "echo quick; exit 3"), Reply("Two."))
    assert [line[0] for line in check(harness)].count("result") == 2
    failures = [item for item in history(keep(harness)) if item.type == "result" and item.error]
    assert [item.outcome.status for item in failures] == [3]


def test_kill(harness):
    harness.interrupt("First.", signal.SIGKILL)
    assert ("assistant", "Running it.") in check(harness)


def test_compaction(harness):
    harness.say("First.", Reply("One."))
    harness.say("Second.", Reply("Two."))
    harness.compact()
    harness.say("Third.", Reply("Three."))
    assert ("assistant", "One.") not in check(harness)


def test_fork(harness):
    harness.say("First.", Reply("One."))
    harness.fork("Second.", Reply("Two."))
    assert [line[1] for line in check(harness)] == ["First.", "One.", "Second.", "Two.", PROBE]


def test_going_back(harness):
    harness.say("First.", Reply("One."))
    harness.say("Drop the database.", Reply("Dropped."))
    harness.go_back("Second.", Reply("Two."))
    assert [line[1] for line in check(harness)] == ["First.", "One.", "Second.", "Two.", PROBE]
    assert "Drop the database" not in harness.tapehead("handover", "--session", "--session-id", harness.session)


def test_a_provider_error(harness):
    harness.say("First.", Reply("One."))
    harness.say("Second.", *[Reply("The teapot is empty.", status=400)] * 20, check=False)
    harness.model.script.clear()  # a harness may try again
    check(harness)
    assert any("teapot" in item.text for item in history(keep(harness)) if item.type == "aborted")


@only(ClaudeCode, Codex)
def test_an_interrupted_command(harness):
    harness.interrupt("First.", signal.SIGINT)
    handover = harness.tapehead("handover", "--session", "--session-id", keep(harness).stem[-36:])
    assert "may have run" in handover
    assert "refused" not in handover
    check(harness)


@only(ClaudeCode)
def test_typing_during_a_call(harness):
    harness.model.script += [harness.shell("Looking.", "touch started; sleep 3"), Reply("Stopped.")]
    flags = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
    with harness.running(*harness.turn("", flags), stdin=subprocess.PIPE) as process:
        for words in ("Drop the tables.", "STOP, never touch that table."):
            send(process, {"type": "user", "message": {"role": "user", "content": words}})
            wait_for((harness.project / "started").exists)
        receive(process, type="result")
        process.communicate()
    harness.note_session()
    assert ("user", "STOP, never touch that table.") in check(harness)


@only(ClaudeCode, Codex)
def test_a_subagent_and_a_large_result(harness):
    if harness.name == "codex":
        start = ("collaboration.spawn_agent", {"task_name": "birds", "message": "Count the birds."})
        wait = [Reply("Waiting.", [("collaboration.wait_agent", {})], to='/root/birds\\"}')]
    else:
        start, wait = ("Agent", {"description": "Birds", "prompt": "Count the birds."}), []
    harness.install_hook()
    birds = harness.shell("Counting.", "echo pel$((1+1))can")
    birds.to = f'"{"encrypted_content" if wait else "text"}": "Count the birds."'  # the subagent's request alone
    harness.say("First.", Reply("Asking.", [start]), *wait, birds)
    (subagent,) = [each for each in sessions(harness.store) if each.parent == harness.session]
    assert "pel2can" in harness.tapehead("grep", "pel2can", subagent.tape)
    if harness.name == "claude-code":
        harness.say("Second.", harness.shell("Printing.", "seq 20000; echo alba$((1+1))tross"))
        assert "alba2tross" in harness.tapehead("recall", "alba2tross")
    check(harness)
