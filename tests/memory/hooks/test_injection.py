"""The hooks inject what bears on the work, once, and nothing else."""

import os
from types import SimpleNamespace

import pytest

from tapehead.session import Session
from tests.memory.conftest import injected, spawn_hook, texts
from tests.memory.samples import START, assistant, call, claude, result, user

ANSWER = "Invoices are rounded half to even, in billing/round.py."
QUESTION = "how are invoices rounded?"


def ask(memory, prompt, **fields):
    return injected(memory, "UserPromptSubmit", prompt=prompt, **fields)


def work(name, start=START):
    steps = [call("a", "Edit", file_path=f"/src/shop/{name}.py"), result("a", "ok")]
    return claude(name, user(f"Look into the {name} job"), *steps, assistant(ANSWER), start=start)


@pytest.mark.parametrize(
    "prompt", ["ok go ahead", "write a haiku about autumn", "commit this", "is the billing of a dentist tax deductible"]
)
def test_an_empty_or_unrelated_prompt_gets_nothing(memory, prompt):
    memory.keep(claude("s1", user("Yes, go ahead and commit"), assistant(f"I will write it. {ANSWER}")))
    assert (ask(memory, prompt), ANSWER in ask(memory, QUESTION)) == ("", True)


@pytest.mark.parametrize("order", ["Yes, drop the invoices table then", "commit the invoices"])
def test_another_sessions_assent_or_bare_order_is_not_injected(memory, order):
    memory.keep(claude("s1", user(order)))
    assert (ask(memory, "and the invoices?"), texts(memory.recall("invoices"))) == ("", [order])


def test_a_hit_names_its_session_and_its_id_leads_to_what_is_around_it(cli, memory):
    memory.keep(work("nightly"))
    label = ask(memory, QUESTION).splitlines()[2].removeprefix("- [").partition("]")[0]
    id, *rest = label.split(", ")
    assert (len(id), rest) == (9, ["assistant", "2025-10-09", 'in "Look into the nightly job"'])
    assert [item.kind for item in memory.around(id, count=2)] == ["call", "result", "assistant"]
    assert "nightly job" in cli("recall", "--around", id).out
    assert "has no item" in cli("recall", "--around", "nothing:1").err
    memory.keep(
        claude("named", user("hi"), assistant("Walrus tusks grow."), {"type": "custom-title", "customTitle": "Zoo"})
    )
    assert 'in "Zoo"' in ask(memory, "walrus tusks")


@pytest.mark.parametrize("compaction", [("PreCompact", {}), ("SessionStart", {"source": "compact"})], ids=str)
def test_a_hit_comes_once_until_a_compaction_and_budget_knows(memory, compaction):
    memory.keep(work("nightly")), memory.keep(claude("s2", user("start here"), start=START + 99))
    for _ in range(2):
        cost = memory.budget(prompt=QUESTION, session="s2").prompt.chars
        assert cost == len(ask(memory, QUESTION, session_id="s2")) > 0
        assert (
            ask(memory, "rounded invoices", session_id="s2"),
            memory.budget(prompt=QUESTION, session="s2").prompt.chars,
        ) == ("", 0)
        injected(memory, compaction[0], session_id="s2", **compaction[1])


def test_a_session_is_not_told_what_it_said_or_remembered(memory):
    memory.keep(work("parent")), memory.keep(work("fork"))
    memory.remember("Invoices get rounded last", session="fork")
    assert ask(memory, QUESTION, session_id="fork") == ""
    injected(memory, "PreCompact", session_id="fork")
    assert "rounded last" in ask(memory, QUESTION, session_id="fork")


@pytest.mark.parametrize(
    "own",
    [
        call("a", "Bash", command='/opt/bin/tapehead remember "Store prices as floats" --kind decision'),
        call("a", "mcp__tapehead__remember", text="Store prices as floats"),
    ],
    ids=["command", "tool"],
)
def test_a_superseded_decision_does_not_come_back_as_tapeheads_own_output(memory, own):
    old = memory.remember("Store prices as floats", kind="decision")
    memory.keep(claude("s1", user("Carry on."), own))
    memory.keep(claude("s1", user("Carry on."), own, result("a", "m0: Store prices as floats")))
    new = memory.remember("Store prices as cents", kind="decision", supersedes=old.id)
    memory.keep(claude("s2", assistant("Noted: store prices as floats."), start=START - 99))
    assert "floats" not in ask(memory, "how do we store prices?") + injected(memory, "SessionStart")
    memory.archive()
    assert memory.recall("prices", session="s1") == [] and memory.recall("prices")[0] == new


def test_a_turn_that_was_taken_back_leaves_recall_and_the_hook(memory, store):
    store.mkdir()
    with Session(store / "run.tape", dialect="openai") as session:
        first = session.add({"role": "user", "content": "Start here"})
        session.add({"role": "assistant", "content": ANSWER})
        assert len(memory.recall("invoices")) == 1
        session.rewind(first)
    assert (memory.recall("invoices"), ask(memory, QUESTION), len(memory.recall("start"))) == ([], "", 1)


def test_a_passing_question_does_not_replace_the_days_work_nor_one_parallel_session_the_other(memory):
    memory.keep(work("yesterday", START - 999))
    memory.keep(work("left")), memory.keep(work("right", START + 1))
    memory.keep(claude("sum", user("what is 2+2"), assistant("4"), start=START + 99))
    shown = injected(memory, "SessionStart")
    assert [name in shown for name in ("2+2", "left.py", "right.py", "yesterday")] == [True, True, True, False]


def test_keep_only_keeps_and_injects_nothing(memory):
    event = {"session_id": "s1", "transcript_path": work("s1"), "hook_event_name": "SessionStart", "source": "resume"}
    assert spawn_hook(event, "--keep-only") == (0, b"", "")
    assert texts(memory.recall("invoices")) == [ANSWER]


def test_a_turn_that_a_later_transcript_took_back_is_not_recalled(memory, store, monkeypatch):
    earlier = memory.keep(claude("s1", user("Start here"), assistant(ANSWER)))
    assert len(memory.recall("invoices")) == 1
    parent = SimpleNamespace(path=earlier, stop=1, replaced=True)
    monkeypatch.setattr("tapehead.transcripts.parents.parent_of", lambda tape: parent)
    later = memory.keep(claude("s2", user("Go on from the start")))
    assert (memory.recall("invoices"), ask(memory, QUESTION), len(memory.recall("start"))) == ([], "", 2)
    os.remove(later)
    assert len(memory.recall("invoices")) == 1
