"""Tapes that version 1 of each adapter wrote. They are never made again, and must always read the same."""

import asyncio
import json
import re
import shutil
from pathlib import Path

import pytest

import tapehead

SPEC = Path(__file__).parents[2] / "spec"
GOLDEN = SPEC / "golden" / "adapters"


def expected(name):
    return json.loads((GOLDEN / f"{name}.json").read_bytes())


def install(name, root):
    shutil.copy(GOLDEN / f"{name}.tape", root / expected(name)["file"])
    return expected(name)


@pytest.mark.parametrize("name", ["claude-agent", "langgraph", "openai-agents"])
def test_a_golden_tape_has_every_kind_of_the_spec(name):
    with tapehead.open(GOLDEN / f"{name}.tape") as tape:
        frames = [{"seq": frame.seq, "kind": frame.kind, "data": frame.json()} for frame in tape]
    assert frames == expected(name)["frames"]
    specified = re.findall(rf"^\| `({name}\.\w+)`", (SPEC / "adapters.md").read_text(), re.MULTILINE)
    assert {frame["kind"] for frame in frames} == set(specified)


def test_claude_agent(tmp_path):
    pytest.importorskip("claude_agent_sdk")
    from tapehead.adapters.claude_agent import TapeSessionStore

    golden, store = install("claude-agent", tmp_path), TapeSessionStore(tmp_path)
    key = golden["key"]
    assert asyncio.run(store.load(key)) == golden["entries"]
    subpaths = asyncio.run(store.list_subkeys(key))
    assert {path: asyncio.run(store.load({**key, "subpath": path})) for path in subpaths} == golden["subpaths"]


def test_openai_agents(tmp_path):
    pytest.importorskip("agents")
    from tapehead.adapters.openai_agents import TapeSession

    golden = install("openai-agents", tmp_path)
    assert asyncio.run(TapeSession(golden["session_id"], tmp_path).get_items()) == golden["items"]


def test_langgraph(tmp_path):
    pytest.importorskip("langgraph")
    from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

    from tapehead.adapters.langgraph import TapeSaver

    def value(typed):
        return serde.loads_typed((typed[0], bytes.fromhex(typed[1])))

    golden, serde = install("langgraph", tmp_path), JsonPlusSerializer(pickle_fallback=True)
    found = TapeSaver(tmp_path, serde=serde).list({"configurable": {"thread_id": golden["thread_id"]}})
    for item, wanted in zip(found, golden["checkpoints"], strict=True):
        assert (item.config["configurable"]["checkpoint_ns"], item.checkpoint["id"]) == (wanted["ns"], wanted["id"])
        assert (item.parent_config and item.parent_config["configurable"]["checkpoint_id"]) == wanted["parent"]
        assert item.metadata == wanted["metadata"]
        assert item.checkpoint["channel_values"] == {name: value(v) for name, v in wanted["values"].items()}
        assert item.pending_writes == [(task, channel, value(v)) for task, channel, v in wanted["writes"]]
