"""Anthropic binds signed thinking to all that came before it."""

import json

import pytest

import tapehead
from tapehead.scrub import scrub
from tapehead.session import Session
from tapehead.transcripts import import_file
from tests.messages import rules
from tests.session.speak import reply_to, result, thoughts, user

SECRET = "hunter2-correct-horse"


@pytest.fixture
def dialect():
    return "anthropic"


def ask(s, name, **options):
    context = s.context()
    rules.check_request(context)
    return s.add(reply_to(context, name, **options))


def begin(s):
    s.configure("Be brief.", [{"name": "work"}])
    s.add(user("Go."))
    ask(s, "one", calls=["a"])
    s.add(user(f"Never mind. The key is {SECRET}."))
    ask(s, "two", calls=["b"])
    s.result("b", "B")
    ask(s, "three")


def goes_on(path, kept):
    """The stale thinking stays out, and new thinking stays in."""
    for name in ("four", "five"):
        with Session(path) as s:
            assert thoughts(s.context().messages) == kept
            s.add(user("And now?"))
            ask(s, name)
            kept = [*kept, name]
            rules.check_request(s.context())
            assert thoughts(s.context().messages) == kept


CHANGES = {
    "compact": lambda s: s.compact(user("So far."), s.cuts()[1]),
    "replace": lambda s: s.replace(s.context().seqs[0], user("Go, slowly.")),
    "replace a result": lambda s: s.replace(s.calls()[1].result_seq, result("anthropic", "b", "Short.")),
    "system": lambda s: s.configure(system="Be long."),
    "tools": lambda s: s.configure(tools=[{"name": "rest"}]),
    "late result": lambda s: s.result("a", "Late."),
    "late dispatch": lambda s: s.dispatch("a"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_takes_out_the_thinking_that_saw_the_old_state(s, path, change):
    begin(s)
    CHANGES[change](s)
    s.close()
    goes_on(path, [])


def test_a_change_that_no_thinking_has_seen_takes_out_none(s, path):
    begin(s)
    ask(s, "last", calls=["c"])
    s.replace(s.result("c", "Long."), result("anthropic", "c", "Short."))
    s.replace(s.add(user("Typo.")), user("Fixed."))
    s.close()
    goes_on(path, ["one", "two", "three", "last"])


def test_a_rewind_brings_the_thinking_back(s, path):
    begin(s)
    s.rewind(s.configure(system="Be long.") - 1)
    s.close()
    goes_on(path, ["one", "two", "three"])


def test_each_scrub_takes_out_the_thinking_before_it(s, path):
    begin(s)
    s.close()
    for secret in (SECRET, "Never mind. The key"):
        scrub(path, [secret])
        goes_on(path, [])


@pytest.mark.filterwarnings("ignore:.*the context lacks")
def test_a_lost_frame_takes_out_the_thinking(s, path):
    begin(s)
    with tapehead.open(copy := path.with_name("copy.tape"), "x") as tape:
        for frame in s.tape:
            tape.append(b"[]" if SECRET.encode() in frame.data else frame.data, kind=frame.kind)
    goes_on(copy, [])


def test_an_import_goes_on(tmp_path):
    content = rules.sign("The harness's prompt.", [], [user("Go.")], [{"type": "thinking", "thinking": "theirs"}])
    said = [user("Go."), {"role": "assistant", "content": [*content, {"type": "text", "text": "Gone."}]}]
    lines = [
        {"type": m["role"], "uuid": str(n), "parentUuid": str(n - 1) if n else None, "sessionId": "s", "message": m}
        for n, m in enumerate(said)
    ]
    (source := tmp_path / "s.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    import_file(source, tmp_path / "s.tape")
    goes_on(tmp_path / "s.tape", [])


def test_thinking_that_led_to_nothing_is_not_joined_to_the_next_response(s, path):
    s.add(user("Go."))
    ask(s, "cut off", text=None, cut=True)
    ask(s, "one", text="It ends in a space ", cut=True)
    ask(s, "two")
    s.close()
    goes_on(path, ["one", "two"])
