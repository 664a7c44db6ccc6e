import json
import time
from datetime import timedelta

import pytest

import tapehead
from tapehead.memory import frames
from tapehead.memory.handover import collect
from tapehead.memory.home import session_variables
from tapehead.memory.text import tokens
from tapehead.session import Session, history
from tapehead.transcripts import import_into
from tests.memory.conftest import injected, texts
from tests.memory.samples import START, assistant, call, claude, codex, result, user


def rest(memory, session="s1"):
    return [(item.kind, item.text, item.source.frame) for item in memory.handover(session=session).rest]


def test_decisions_then_fixes_then_the_rest_of_this_session_alone(cli, memory, monkeypatch):
    for kind in ("note", "fix", "decision"):
        memory.remember(f"my {kind}", kind=kind, session="s1")
        memory.remember(f"a colleague's {kind}", kind=kind, session="s2")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "s1")
    (found,) = cli("handover", "--session", "--json").objects
    assert [(key, [item["text"] for item in items]) for key, items in found.items()] == [
        ("decisions", ["my decision"]),
        ("fixes", ["my fix"]),
        ("rest", ["my note"]),
    ]
    shown = cli("handover", "--session").out
    assert shown.index("my decision") < shown.index("my fix") < shown.index("my note")


def test_it_refuses_rather_than_guesses(cli, memory):
    memory.remember("something", session="s1")
    done = cli("handover", "--session")
    assert (done.status, done.out, all(name in done.err for name in session_variables())) == (1, "", True)
    assert (cli("handover").status, cli("handover", "--session", "--since", "1h").status) == (2, 2)


def test_a_window_takes_every_session_and_nothing_older(cli, memory, store):
    with frames.writing(str(store)) as tape:
        frames.append(tape, frames.Remember("decision", "old"), time=time.time() - 13 * 3600)
    memory.remember("new", kind="decision")
    memory.keep(claude("s1", user("old request")))
    memory.keep(claude("s2", user("new request"), start=time.time()))
    (found,) = cli("handover", "--since", "12h", "--json").objects
    assert [item["text"] for item in found["decisions"] + found["rest"]] == ["new", "/src/shop", "new request"]


def test_only_what_still_holds(memory):
    old = memory.remember("Use cookies", kind="decision", session="s1")
    new = memory.remember("Use Redis", kind="decision", session="s1", supersedes=old.id)
    memory.remember("stale", session="s1")
    memory.archive(older_than=0)
    assert memory.handover(session="s1")[1:4] == ([new], [], [])


def test_a_claude_code_session_that_never_remembered(memory):
    todos = [{"content": "Add totals", "status": "completed"}, {"content": "Add tax", "status": "pending"}]
    records = [
        user("<command-name>/clear</command-name>"),
        user("<ide_opened_file>cart.py</ide_opened_file>Make the cart show a total that includes sales tax"),
        call("a", "Edit", file_path="/src/shop/cart.py"),
        result("a", "done"),
        call("b", "Edit", file_path="/src/shop/never.py"),
        result("b", "String not found", error=True),
        result("c", "Exit code 2\ncollected 9 items\nFAILED test_tax\n1 failed", error=True),  # before its call
        call("c", "Bash", command="pytest"),
        call("d", "Bash", command="npm install"),
        result("d", "The user doesn't want to proceed. The user gave this reason for the rejection: use pnpm", True),
        call("e", "TodoWrite", todos=todos),
        result("e", "ok"),
        assistant("Totals work, and tax fails."),
        user("fix it"),
        call("f", "Bash", command="make migrate"),
    ]
    memory.keep(claude("s1", *records, gitBranch="cart"))
    assert rest(memory) == [
        ("folder", "/src/shop, on branch cart", 0),
        ("first_request", "Make the cart show a total that includes sales tax", 1),
        ("previous_answer", "Totals work, and tax fails.", 12),
        ("unanswered_request", "fix it", 13),
        ("open_call", "Bash make migrate (no result; it may have run)", 14),
        ("todo", "[pending] Add tax", 10),
        ("file_changed", "cart.py", 2),
        ("failed", "pytest (exit 2): FAILED test_tax | 1 failed", 6),
        ("failed", "Edit never.py: String not found", 5),
        ("refused", "Bash npm install. The user said: use pnpm", 9),
    ]


def test_a_codex_session_whose_failures_are_only_in_the_text(memory):
    def ran(id, name, arguments, state, output):
        told = f"Chunk ID: 1\nWall time: 1 seconds\nProcess {state}\nOutput:\n{output}"
        asked = {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(arguments)}
        return asked, {"type": "function_call_output", "call_id": id, "output": told}

    patch = "*** Begin Patch\n*** Add File: /src/shop/tax.go\n+package tax\n*** End Patch"
    items = [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Add tax"}]},
        {"type": "custom_tool_call", "call_id": "p", "name": "apply_patch", "input": patch},
        {"type": "custom_tool_call_output", "call_id": "p", "output": '{"output":"ok","metadata":{"exit_code":0}}'},
        *ran("a", "exec_command", {"cmd": "go test"}, "running with session ID 7", ""),
        *ran("b", "write_stdin", {"session_id": 7}, "exited with code 1", "FAIL tax"),
        *ran("c", "exec_command", {"cmd": "go vet"}, "exited with code 1", "bad import"),
        *ran("d", "exec_command", {"cmd": "go vet -v"}, "exited with code 0", "Process exited with code 9"),
        *ran("e", "exec_command", {"cmd": "rg vat"}, "exited with code 1", ""),
        *ran("f", "exec_command", {"cmd": "git commit"}, "exited with code 0", "[main 1fb6bdc] Add tax"),
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Added."}]},
    ]
    memory.keep(codex("rollout-2025-10-09", "s1", *items))
    assert [entry[:2] for entry in rest(memory)][1:] == [
        ("last_request", "Add tax"),
        ("last_answer", "Added."),
        ("file_changed", "tax.go"),
        ("failed", "go test (exit 1): FAIL tax"),
        ("commit", "[main 1fb6bdc] Add tax"),
        ("earlier_failure", "go vet (exit 1): bad import\nNo error at frame 11: go vet -v"),
    ]


def test_a_request_keeps_the_command_that_it_points_at(memory):
    ran = user("<bash-input>mypy</bash-input>"), user("<bash-stdout>error: bad type</bash-stdout>")
    memory.keep(claude("s1", *ran, user("fix these"), assistant("Fixed."), user("exit")))
    assert [entry[1] for entry in rest(memory)][1:] == ["the user ran: mypy: error: bad type", "fix these", "Fixed."]


def test_subagents_follow_their_parent(memory):
    memory.keep(claude("s1", user("Review it"), assistant("Reviewed.")))
    memory.keep(claude("agent-a", user("Read cart.py"), assistant("It is fine."), session="s1", isSidechain=True))
    memory.keep(claude("agent-b", user("Warmup"), assistant("Ready."), session="s1", isSidechain=True))
    assert [entry[1] for entry in rest(memory)][1:] == ["Review it", "Reviewed.", "Read cart.py", "It is fine."]


def test_a_sessions_own_tape_less_what_was_rewound(memory, store):
    store.mkdir()
    with Session(store / "s1.tape", dialect="openai") as session:
        session.add({"role": "user", "content": "Add tax"})
        answered = session.add({"role": "assistant", "content": "Added."})
        session.add({"role": "user", "content": "Delete everything"})
        session.rewind(answered)
    assert texts(memory.handover(session="s1").rest) == ["Add tax", "Added."]


def test_the_hook_reads_only_the_ends_of_a_long_tape(memory, monkeypatch):
    monkeypatch.setattr(collect, "_QUICK_SIZE", 100)
    middle = [call("a", "Write", file_path="middle.py"), result("a", "ok"), *[assistant("filler " * 1000)] * 120]
    memory.keep(claude("s1", user("the goal"), *middle, user("the end")))
    shown = injected(memory, "SessionStart")
    assert ["the goal" in shown, "the end" in shown, "middle.py" in shown, "not shown" in shown] == [
        True,
        True,
        False,
        True,
    ]
    assert "middle.py" in memory.handover(session="s1").text()


@pytest.mark.parametrize("form", [[], ["--json"]], ids=["text", "json"])
def test_five_thousand_notes_keep_within_the_limit(cli, memory, store, form):
    with frames.writing(str(store)) as tape:
        for n in range(5000):
            frames.append(tape, frames.Remember("note", "huge " * 40_000 if n == 4999 else f"note {n}", "s1"))
    done = cli("handover", "--session", "--session-id", "s1", "--max-tokens", 2000, *form)
    assert 7500 < len(done.out) <= 8000 and "characters left out" in done.out and "note 4998" in done.out
    kept = len(done.objects[0]["rest"]) if form else done.out.count("] note:")
    left_out = f'"rest":{5000 - kept}}}' if form else f"[left out: {5000 - kept:,} other items]"
    assert left_out in done.out
    (start,) = {injected(memory, "SessionStart") for _ in range(10)}
    assert 9000 < len(start) <= 10_000 and "[left out: 4," in start


def test_a_decision_outlasts_compactions_and_routine(memory, store):
    decision = memory.remember("Do not add a sidebar to the settings page.", kind="decision", session="s1")
    with Session(store / "s1.tape", dialect="openai") as session:
        for n in range(200):
            session.add([{"role": "user", "content": f"tweak {n}"}, {"role": "assistant", "content": f"done {n}"}])
            if n % 40 == 39:
                session.compact({"role": "user", "content": "We tweaked things."}, keep_from=session.cuts()[-1])
    small = memory.handover(session="s1").fit(50)
    assert (small.decisions, small.rest, tokens(small.text()) <= 50) == ([decision], [], True)
    assert f"[{decision.id}] {decision.text}" in small.text()


def test_a_limit_too_small_for_anything_still_says_so(memory):
    memory.remember("Use Redis", kind="decision", session="s1")
    assert memory.handover(session="s1").fit(1).text() == "[left out: 1 decision]\n"


def test_every_real_transcript_gives_its_last_answer(memory, store, transcripts):
    files = [path for name in ("claude-code", "codex", "pi") for path in (transcripts / name).rglob("*.jsonl")]
    tapes = [import_into(path, tapehead.Store(store)).tape for path in files]
    for path in sorted(files, key=lambda path: path.stat().st_size)[-3:-1]:
        injected(memory, "Stop", session_id=path.stem, transcript_path=str(path))
        assert "last answer @" in injected(memory, "SessionStart", source="resume", session_id=path.stem)
    for path, tape in zip(files, tapes, strict=True):
        said = [item for item in history(tape) if (item.type, item.role) == ("message", "assistant")]
        found = memory.handover(session=path.stem).fit(2000)
        assert tokens(found.text()) <= 2000
        assert not said or (tape, said[-1].seq) in [item.source for item in found.rest], path


@pytest.mark.parametrize(
    ("steps", "told"),
    [
        ([], "it has not started"),
        (["defer"], "deferred; it has not run"),
        (["mend"], "it did not run"),
        (["dispatch"], "no result; it may have run"),
        (["defer", "dispatch"], "no result; it may have run"),
        (["dispatch", "mend"], "no result; it may have run"),
    ],
)
def test_an_open_call_is_given_in_its_own_state(memory, store, steps, told):
    store.mkdir()
    with Session(store / "s1.tape", dialect="anthropic") as session:
        session.add({"role": "user", "content": "ship it"})
        session.add({"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "deploy", "input": {}}]})
        for step in steps:
            session.mend() if step == "mend" else getattr(session, step)("c1")
    assert [text for kind, text, _ in rest(memory) if kind == "open_call"] == [f"deploy ({told})"]


def test_a_call_that_a_rewritten_transcript_repeats_and_answers_is_not_open(memory):
    memory.keep(claude("s1", user("go"), assistant("old"), call("c1", "Bash", command="make")))
    memory.keep(claude("s1", user("go"), assistant("new"), call("c1", "Bash", command="make"), result("c1", "made")))
    assert "may have run" not in memory.handover(session="s1").text()


def test_a_remark_in_the_middle_of_a_turn_is_not_the_last_answer(memory):
    memory.keep(claude("s1", user("Fix it"), assistant("Let me look."), call("a", "Read"), result("a", "text")))
    kinds = {item.kind: item.text for item in memory.handover(session="s1").rest}
    assert (kinds["unanswered_request"], kinds["progress"], "last_answer" in kinds) == ("Fix it", "Let me look.", False)


def test_a_long_answer_keeps_every_item_of_its_list(memory):
    options = "".join(f"{n}. Option number {n}\n   {'detail ' * 90}\n" for n in range(1, 7))
    memory.keep(claude("s1", user("Options?"), assistant(f"Here they are.\n{options}Which one?"), user("The fourth")))
    (text,) = (item.text for item in memory.handover(session="s1").rest if item.kind == "previous_answer")
    assert all(
        part in text for part in ("Here they are.", *(f"{n}. Option number {n}\n" for n in range(1, 7)), "Which one?")
    )
    assert len(text) <= 700


def test_since_takes_until(cli, memory):
    memory.keep(claude("s1", user("early"), assistant("one"), user("late"), assistant("two")))
    memory.remember("later still", kind="decision")
    shown = cli("handover", "--since", START, "--until", START + 2).out
    assert ("early" in shown, "last answer @1: one" in shown, "late" in shown) == (True, True, False)
    assert cli("handover", "--session", "--until", "1h").status == 2
    with pytest.raises(TypeError, match="Unix time"):
        memory.handover(since=timedelta(hours=1))


def test_an_agent_in_its_first_turn_gets_the_turn_so_far(cli, tmp_path, monkeypatch):
    (folder := tmp_path / "home" / ".claude" / "projects" / "shop").mkdir(parents=True)
    claude(f"{folder}/s1", user("Feed the walrus"), session="s1")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "s1")
    assert "Feed the walrus" in cli("handover", "--session").out
