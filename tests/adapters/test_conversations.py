"""The adapters' tapes, read as conversations."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

import tapehead
from tapehead.memory import Memory, sessions, usage
from tapehead.session import Session, describe_context, history
from tapehead.view.collecting import collect
from tests.messages import rules
from tests.transcripts import samples

GOLDEN = Path(__file__).resolve().parents[2] / "spec" / "golden" / "adapters"
WITHOUT_FRAMEWORKS = """
import sys
sys.modules.update(dict.fromkeys(["langgraph", "langchain_core", "agents", "claude_agent_sdk"]))
from tapehead.cli.group import run
for tape in sys.argv[2:]:
    assert not run(["cat", tape]) and not run(["calls", tape]) and not run(["view", tape, "-o", sys.argv[1]])
"""


def only_tape(folder):
    [path] = folder.glob("*.tape")
    return path


def context(path):
    with Session(path, readonly=True) as session:
        found = session.context()
    if found.messages:
        rules.check(found.dialect, found.messages)
    return [item.text or item.name for _, items in describe_context(found) for item in items]


def turns(path):
    items = (item for item in history(path) if item.type in ("message", "call", "result"))
    return [(item.text or item.name) + " (back)" * item.taken_back for item in items]


@pytest.mark.parametrize("name", ["claude-agent", "openai-agents", "langgraph"])
def test_the_page_shows_messages_and_no_bare_frames(name):
    with tapehead.open(GOLDEN / f"{name}.tape") as tape:
        types = {entry.type for entry in collect(tape, range(len(tape)), False, None)[0]}
    assert "message" in types and "frame" not in types


def test_the_commands_need_no_framework(tmp_path):
    command = [sys.executable, "-c", WITHOUT_FRAMEWORKS, tmp_path / "page.html", *GOLDEN.glob("*.tape")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(f"user\n    {text}\n" in done.stdout for text in ("héllo", "twö", "message 8"))


@pytest.fixture
def graph(tmp_path):
    pytest.importorskip("langgraph")
    from langchain_core.messages import AIMessage, ToolMessage
    from langgraph.graph import START, MessagesState, StateGraph

    from tapehead.adapters.langgraph import TapeSaver

    def call(state):
        used = {"input_tokens": 40, "output_tokens": 9, "total_tokens": 49, "input_token_details": {"cache_read": 30}}
        calls = [{"id": f"c{len(state['messages'])}", "name": "look", "args": {"for": "walrus"}}]
        return {"messages": [AIMessage("", tool_calls=calls, usage_metadata=used)]}

    def answer(state):
        asked, called = state["messages"][-2:]
        return {
            "messages": [ToolMessage(f"no {asked.content}", tool_call_id=called.tool_calls[0]["id"], status="error")]
        }

    inner = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()
    builder = StateGraph(MessagesState).add_sequence([call, ("inner", inner)]).add_edge(START, "call")
    saver = TapeSaver(tmp_path)
    yield builder.compile(checkpointer=saver)
    saver.close()


THREAD = {"configurable": {"thread_id": "t"}}


def ask(graph, *words, at=THREAD):
    for word in words:
        graph.invoke({"messages": [("user", word)]}, at)
    return [text for word in words for text in (word, "look", f"no {word}")]


def test_a_thread_has_each_message_once(graph, tmp_path):
    expected = ask(graph, "apples", "pears", "plums", "figs")
    path = only_tape(tmp_path)
    assert turns(path) == expected
    assert context(path) == expected
    with Session(path, readonly=True) as session:
        assert [(call.arguments, call.error) for call in session.calls()] == [({"for": "walrus"}, True)] * 4
    assert [(each.id, each.format, each.title) for each in sessions(path)] == [("t", "langgraph", "apples")]
    assert [total[1:5] for total in usage(path, by="model", on_warning=lambda _: None)] == [(40, 36, 120, 0)]
    assert {hit.text for hit in Memory(tmp_path).recall("plums")} == {"plums", "no plums"}


def test_going_back_in_a_thread_takes_turns_back(graph, tmp_path):
    first = ask(graph, "one")
    then = graph.get_state(THREAD).config
    second = ask(graph, "two")
    third = ask(graph, "three", at=then)
    assert context(only_tape(tmp_path)) == first + third
    assert turns(only_tape(tmp_path)) == [*first, *(f"{text} (back)" for text in second), *third]


def test_messages_that_a_graph_removes_stay_in_the_history(graph, tmp_path):
    from langchain_core.messages import RemoveMessage

    first, second = ask(graph, "one"), ask(graph, "two")
    old = graph.get_state(THREAD).values["messages"][:3]
    graph.update_state(THREAD, {"messages": [RemoveMessage(each.id) for each in old]})
    third = ask(graph, "three")
    assert context(only_tape(tmp_path)) == second + third
    assert turns(only_tape(tmp_path)) == first + second + third


def test_a_checkpoint_whose_value_is_lost_costs_only_itself(tmp_path):
    with tapehead.open(tmp_path / "t.tape", "a") as tape:
        for own, node in enumerate([{"$ref": 7}, [["user", "Hi"]]]):
            record = {"ns": "", "id": str(own), "parent": None, "values": {"messages": ["msgpack", node]}}
            tape.append_json(record, kind="langgraph.checkpoint")
    assert turns(tmp_path / "t.tape") == ["Hi"]


def test_popped_items_are_taken_back_and_a_replacement_is_a_compaction(tmp_path):
    pytest.importorskip("agents")
    from tapehead.adapters.openai_agents import TapeSession

    session = TapeSession("s", tmp_path)
    call = {"type": "function_call", "call_id": "c", "name": "look", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "c", "output": "fine"}

    def add(*texts):
        asyncio.run(session.add_items([{"role": "user", "content": t} if isinstance(t, str) else t for t in texts]))

    add("a", "b")
    for _ in range(2):
        asyncio.run(session.pop_item())
    path = only_tape(tmp_path)
    assert context(path) == []
    add("c", call, result)
    assert context(path) == ["c", "look", "fine"]
    asyncio.run(session._atomic_replace_items([{"role": "user", "content": "summary"}]))
    session.close()
    assert context(path) == ["summary"]
    assert turns(path) == ["a (back)", "b (back)", "c", "look", "fine", "summary"]


def test_the_claude_agents_entries_read_as_claude_codes(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(samples.jsonl(samples.CLAUDE))
    imported = tapehead.transcripts.import_file(tmp_path / "a.jsonl", tmp_path / "imported.tape").tape
    with tapehead.open(path := tmp_path / "project%2fs1.tape", "a") as tape:
        for record in samples.CLAUDE:
            tape.append_json(record, kind="claude-agent.entry")
        for text in ("Look", "Again"):
            tape.append_json({"subpath": "a", "entry": samples.claude(9, "user", text)}, kind="claude-agent.subentry")
    assert context(path) == context(imported)
    assert turns(path) == [*turns(imported), "Look", "Again"]
    assert [(each.id, each.format) for each in sessions(path)] == [("s1", "claude-agent")]
