"""TapeSaver under LangGraph's own suite, and in real graphs beside InMemorySaver."""

import asyncio
import operator
import random
from typing import Annotated, TypedDict

import pytest

pytest.importorskip("langgraph")

from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt

import tapehead
from tapehead.adapters.langgraph import TapeSaver

CONFIG = {"configurable": {"thread_id": "t"}}


def one_node(state, node, saver=None):
    return StateGraph(state).add_node("node", node).add_edge(START, "node").compile(saver)


def text(n):
    return random.Random(n).randbytes(1024).hex()


def history(graph, config=CONFIG):
    return [(s.values, s.next, s.metadata["step"]) for s in graph.get_state_history(config)]


def payloads(path):
    with tapehead.open(path) as tape:
        return b"".join(tape.payloads())


def test_conformance_with_every_capability(tmp_path_factory):
    from langgraph.checkpoint.conformance import checkpointer_test, validate

    @checkpointer_test(name="TapeSaver")
    async def saver():
        yield TapeSaver(tmp_path_factory.mktemp("threads"))

    results = asyncio.run(validate(saver)).results
    assert {name: result.failures for name, result in results.items() if not result.passed} == {}
    assert {"delete_for_runs", "copy_thread", "prune"} < results.keys()
    assert all(result.tests_passed and not result.tests_skipped for result in results.values())


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_interrupts_edits_and_forks_give_the_history_that_memory_does(tmp_path, restart, durability):
    def reply(state):
        n = len(state["messages"])
        answer = interrupt("go on?") if n == 11 else text(n)
        return {"messages": [AIMessage(answer, id=f"a{n}")]}

    def run(saver):
        graph = one_node(MessagesState, one_node(MessagesState, reply), saver)
        for n in range(6):
            graph.invoke(
                {"messages": [{"role": "user", "content": text(-n), "id": f"u{n}"}]}, CONFIG, durability=durability
            )
        restart()
        assert graph.get_state(CONFIG).interrupts[0].value == "go on?"
        graph.invoke(Command(resume="yes"), CONFIG, durability=durability)
        graph.update_state(CONFIG, {"messages": [RemoveMessage(id="u0"), AIMessage("edited", id="a5")]})
        earlier = list(graph.get_state_history(CONFIG))[3].config
        graph.update_state(earlier, {"messages": [AIMessage("fork", id="f")]})
        restart()
        return history(graph)

    assert run(TapeSaver(tmp_path)) == run(InMemorySaver())


def test_an_asynchronous_graph(tmp_path):
    graph = one_node(MessagesState, lambda state: {"messages": [("ai", "hi")]}, TapeSaver(tmp_path))

    async def run():
        for _ in range(2):
            await graph.ainvoke({"messages": [("user", "hello")]}, CONFIG)
        return [len(state.values["messages"]) async for state in graph.aget_state_history(CONFIG)]

    assert asyncio.run(run()) == [4, 3, 2, 2, 1, 0]


def test_a_message_is_stored_once_through_subgraphs_sends_and_restarts(tmp_path, restart):
    inner = one_node(MessagesState, lambda state: {"messages": [("ai", text(len(state["messages"])))]})
    builder = StateGraph(MessagesState).add_node("inner", inner)
    graph = builder.add_conditional_edges(START, lambda state: Send("inner", state)).compile(TapeSaver(tmp_path))
    sizes = []
    for n in range(0, 60, 2):
        state = graph.invoke({"messages": [("user", text(n))]}, CONFIG)
        sizes.append(len(payloads(tmp_path / "t.tape")))
        if n % 14 == 0:
            restart()
    stored = payloads(tmp_path / "t.tape")
    assert [message.content for message in state["messages"]] == [text(n) for n in range(60)]
    assert {stored.count(text(n).encode()) for n in range(60)} == {1}
    assert sizes[-1] - sizes[-2] < 1.05 * (sizes[8] - sizes[7])


def test_twice_the_steps_take_twice_the_bytes_and_every_step_can_be_rebuilt(tmp_path, restart):
    from langgraph.checkpoint.base import empty_checkpoint

    tools = [{"name": f"tool{n}", "description": f"does thing {n} " * 20} for n in range(12)]
    saver, messages, sizes = TapeSaver(tmp_path), [], []
    configs = [{"configurable": {"thread_id": "t", "checkpoint_ns": ""}}]
    for step in range(1, 2001):
        messages.append({"role": "user", "content": text(step)})
        versions = {"messages": step, "tools": step}
        values = {"channel_values": {"messages": messages, "tools": tools}, "channel_versions": versions}
        configs.append(saver.put(configs[-1], {**empty_checkpoint(), **values}, {}, versions))
        sizes.append((tmp_path / "t.tape").stat().st_size)
    assert 1.9 < sizes[1999] / sizes[999] < 2.1
    assert payloads(tmp_path / "t.tape").count(b'"tool7"') == 1
    restart()
    for step in 1000, 1, 7, 8, 9, 2000, 1999:
        assert saver.get(configs[step])["channel_values"] == {"messages": messages[:step], "tools": tools}


def extend(state, writes):
    return [*state, *(item for write in writes for item in write)]


class Deltas(TypedDict):
    items: Annotated[list, DeltaChannel(extend, snapshot_frequency=7)]


def test_a_delta_channel_survives_copying_and_pruning(tmp_path):
    saver, other = TapeSaver(tmp_path), {"configurable": {"thread_id": "copy"}}
    graph, reference = (one_node(Deltas, lambda s: {"items": ["out"]}, s) for s in (saver, InMemorySaver()))
    for n in range(9):
        expected = reference.invoke({"items": [text(n)]}, CONFIG)
        assert graph.invoke({"items": [text(n)]}, CONFIG) == expected
    assert history(graph) == history(reference)
    saver.prune(["t"])
    assert 1 < len(list(saver.list(CONFIG))) < 27
    saver.copy_thread("t", "copy")
    saver.delete_thread("t")
    assert graph.get_state(other).values == expected


class Plain(TypedDict):
    items: Annotated[list, operator.add]


def test_a_copy_joins_what_the_target_has_and_leaves_out_what_was_removed(tmp_path):
    class Replaced(TypedDict):
        value: str

    saver, other = TapeSaver(tmp_path), {"configurable": {"thread_id": "copy"}}
    graph = one_node(Replaced, lambda state: {}, saver)
    graph.invoke({"value": text(0)}, other)
    before = history(graph, other)
    for n in 1, 2:
        graph.invoke({"value": text(n)}, CONFIG)
    saver.prune(["t"])
    saver.copy_thread("t", "copy")
    assert history(graph, other) == history(graph) + before
    assert text(1).encode() not in payloads(tmp_path / "copy.tape")


def test_an_encrypting_serialiser_leaves_no_plain_text(tmp_path):
    class Cipher:
        def encrypt(self, plain):
            return "xor", bytes(byte ^ 0x55 for byte in plain)

        def decrypt(self, name, data):
            return bytes(byte ^ 0x55 for byte in data)

    graph = one_node(Plain, lambda state: {}, TapeSaver(tmp_path, serde=EncryptedSerializer(Cipher())))
    graph.invoke({"items": ["private"]}, {**CONFIG, "metadata": {"user": "private"}})
    assert graph.get_state(CONFIG).values == {"items": ["private"]}
    assert b"private" not in payloads(tmp_path / "t.tape")


def test_listing_all_threads_is_newest_first_and_filters(tmp_path):
    saver = TapeSaver(tmp_path)
    graph = one_node(Plain, lambda state: {}, saver)
    for name in "b", 7, "c":
        graph.invoke({"items": []}, {"configurable": {"thread_id": name}})
    found = saver.list(None, filter={"source": "input"}, limit=2)
    assert [item.config["configurable"]["thread_id"] for item in found] == ["c", "7"]


def test_a_salvaged_thread_goes_on_from_the_last_whole_checkpoint(tmp_path, restart, caplog):
    graph, path = one_node(Plain, lambda state: {}, TapeSaver(tmp_path)), tmp_path / "t.tape"
    ends = []
    for n in range(3):
        graph.invoke({"items": [text(n)]}, CONFIG)
        last = graph.get_state(CONFIG).config
        restart()
        ends.append(path.stat().st_size)
    data = bytearray(path.read_bytes())
    data[ends[0] + 500] ^= 1
    (tmp_path / "damaged").write_bytes(data)
    path.write_bytes(data)
    with pytest.raises(tapehead.DamagedTapeError, match="salvage"):
        graph.get_state(CONFIG)
    path.unlink()
    tapehead.salvage(tmp_path / "damaged", path)
    with pytest.raises(tapehead.DamagedTapeError, match="was lost"):
        graph.get_state(last)
    assert next(graph.get_state_history(CONFIG)).values == {"items": [text(0)]}
    graph.invoke({"items": ["new"]}, CONFIG)
    assert "was lost" in caplog.text
    assert graph.get_state(CONFIG).values == {"items": [text(0), "new"]}
