"""What release 1 stored gives the answers that it gave then, and can be added to."""

import asyncio
import gzip
import json
import shutil
from pathlib import Path

import pytest

import tapehead
from tapehead.interop.transcripts import import_file
from tapehead.memory import Memory
from tapehead.session import Session
from tests.release1 import answers
from tests.release1.support import EXTRAS, HERE, assert_holds, need

pytestmark = pytest.mark.usefixtures("store")

RECORDED = json.loads((HERE / "answers.json").read_text())
FORMATS = ["claude-code", "codex", "pi", "openai-chat"]
LATER = "Now update the changelog."


def assert_as_recorded(question):
    assert_holds(json.loads(json.dumps(answers.ask(question))), RECORDED[question], question)


def assert_only_grew(folder):
    """Each tape under `folder` is intact, and still begins with the frames that release 1 wrote."""
    for old in (HERE / "store" / folder).rglob("*.tape"):
        path, before = old.relative_to(HERE / "store"), answers.frames(old)
        assert answers.frames(path)[: len(before)] == before
        assert tapehead.verify(path).status == "intact"


@pytest.mark.parametrize("question", RECORDED)
def test_it_gives_the_same_answer(question):
    need(*EXTRAS.keys() & {question.split()[0].replace("_", "-")})
    assert_as_recorded(question)


@pytest.mark.parametrize("compression", ["zstd", None])
@pytest.mark.parametrize("name", ["zstd", "raw", "unclosed", "torn", "repaired", "damaged", "salvaged", "scrubbed"])
def test_a_plain_tape_takes_more_frames(name, compression):
    path = f"plain/{name}.tape"
    before, recorded = answers.frames(path), RECORDED[f"tape {path}"]
    added = [b"frame %d" % n for n in range(40)]
    with tapehead.open(path, "a", compression=compression, segment_size=200) as tape:
        assert tape.repaired == (name == "torn")
        assert tape.label.id == recorded["label"]["id"]
        seqs = [tape.append(data, kind="later") for data in added]
    assert seqs[0] == recorded["length"] + (name == "torn")
    after = answers.frames(path)
    assert after[: len(before)] == before
    assert [(seq, data) for seq, _, kind, data in after if kind == "later"] == list(zip(seqs, added, strict=True))
    assert tapehead.verify(path).status == ("damaged" if name == "damaged" else "intact")


@pytest.mark.parametrize("dialect", ["openai", "anthropic", "responses"])
def test_a_session_that_died_in_a_call_goes_on(dialect):
    path = f"sessions/{dialect}.tape"
    before = RECORDED[f"session {path}"]["context"]["messages"]
    with Session(path) as s:
        assert [call.state for call in s.calls()] == ["returned", "unknown"]
        s.result("c2", "It had finished.")
        s.add({"role": "assistant", "content": "Deployed."})
    with Session(path, readonly=True) as s:
        *old, result, reply = s.context().messages
    assert old == before[:-1]
    assert "It had finished." in str(result) and "Deployed." in str(reply)
    assert_only_grew("sessions")


def test_a_deferred_call_still_waits_and_can_be_run():
    with Session("sessions/edited.tape") as s:
        assert [(call.id, call.state) for call in s.context().pending] == [("c2", "deferred")]
        s.dispatch("c2")
        s.result("c2", "Archived.")
        assert s.context().pending == [] and "Archived." in str(s.context().messages[-1])


@pytest.mark.parametrize("name", [*FORMATS, "events"])
def test_importing_again_adds_only_what_is_new(name):
    source, tape = Path(f"sources/{name}.jsonl"), f"imports/{name}.tape"
    assert answers.exported(tape) == source.read_bytes()
    assert import_file(source, tape).added == 0
    source.write_bytes(source.read_bytes() + source.with_suffix(".later").read_bytes())
    result = import_file(source, tape)
    assert (result.format, result.added, result.dropped) == (name if name in FORMATS else "jsonl", 1, 0)
    assert answers.exported(tape) == source.read_bytes()
    if name in FORMATS:
        with Session(tape, readonly=True) as s:
            assert LATER in str(s.context().messages[-1])
    assert_only_grew("imports")


def test_a_compressed_utf_16_source_comes_back_in_utf_16():
    assert answers.exported("imports/wide.tape") == gzip.decompress(Path("sources/wide.jsonl.gz").read_bytes())
    assert import_file("sources/wide.jsonl.gz", "imports/wide.tape").added == 0


@pytest.mark.parametrize("name", FORMATS)
def test_a_session_continues_an_import(name):
    tape = f"imports/{name}.tape"
    with Session(tape) as s:
        s.add({"role": "user", "content": LATER})
        *old, new = s.context().messages
    assert_holds(old, RECORDED[f"conversation {tape}"]["context"]["messages"])
    assert LATER in str(new)
    assert answers.exported(tape) == Path(f"sources/{name}.jsonl").read_bytes()


def test_the_memories_need_no_index():
    shutil.rmtree("memory/index")
    assert_as_recorded("memories memory")


def test_the_memories_take_more():
    warnings = []
    memory = Memory("memory", on_warning=warnings.append)
    item = memory.remember("Keep sessions in Postgres", kind="decision", supersedes="m1", session="monday")
    assert item.id == f"m{item.source.frame}"
    assert [found.id for found in memory.handover(session="monday").decisions] == [item.id]
    assert memory.recall("postgres")[0].id == item.id
    assert memory.restore("m4").text == "Deploy from the staging mirror"
    assert memory.archived() == []

    source = Path("sources/claude-code.jsonl")
    source.write_bytes(source.read_bytes() + source.with_suffix(".later").read_bytes())
    assert Path(memory.keep(source)).samefile("memory/claude-code.tape")
    assert any(LATER in hit.text for hit in memory.recall("changelog"))
    assert warnings == []
    assert_only_grew("memory")


def test_a_langgraph_thread_goes_on():
    need("langgraph")
    graph, saver = answers.graph("adapters/langgraph")
    graph.invoke({"messages": [("user", "Prune it.")]}, answers.THREAD)
    saver.close()
    recorded, now = RECORDED["langgraph adapters/langgraph"], answers.langgraph("adapters/langgraph")
    assert now[3:] == recorded
    assert now[0]["messages"][:-2] == recorded[0]["messages"] and "Prune it." in now[0]["messages"][-2]
    assert_only_grew("adapters")


def test_an_openai_agents_session_goes_on():
    need("openai-agents")
    from tapehead.interop.openai_agents import TapeSession

    *kept, last = RECORDED["openai_agents adapters/openai-agents"]["all"]
    session, item = TapeSession("demo", "adapters/openai-agents"), {"role": "user", "content": "Prune it."}
    assert asyncio.run(session.pop_item()) == last
    asyncio.run(session.add_items([item]))
    session.close()
    assert answers.openai_agents("adapters/openai-agents")["all"] == [*kept, item]
    assert_only_grew("adapters")


def test_a_claude_agent_session_goes_on():
    need("claude-agent")
    from tapehead.interop.claude_agent import TapeSessionStore

    recorded = RECORDED["claude_agent adapters/claude-agent"]
    store, entry = TapeSessionStore("adapters/claude-agent"), json.loads(Path("sources/claude-code.later").read_text())
    asyncio.run(store.append(answers.CLAUDE_KEY, [recorded["entries"][-1], entry]))  # a retry is stored once
    store.close()
    assert answers.claude_agent("adapters/claude-agent") == recorded | {"entries": [*recorded["entries"], entry]}
    assert_only_grew("adapters")
