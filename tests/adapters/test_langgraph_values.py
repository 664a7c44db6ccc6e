"""Whatever the serialiser gives comes back, however it was shared, copied or forgotten."""

import datetime
import decimal
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

pytest.importorskip("langgraph")

from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

import tapehead
from tapehead.adapters.langgraph import TapeSaver
from tapehead.adapters.langgraph import thread as thread_module
from tapehead.adapters.states import states

ROOT = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}
SERDE = JsonPlusSerializer(pickle_fallback=True)
LEAF = st.one_of(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.binary(),
    st.sampled_from("abc").flatmap(lambda c: st.sampled_from([c * 130, c * 1100, c.encode() * 1100])),
    st.sampled_from([uuid.UUID(int=1), decimal.Decimal("1.5"), datetime.date(2020, 1, 2), {1}, 2**70]),
    st.sampled_from([{"$ref": 0}, '{"$ref":0}', {"$text": "a"}, {(1, 2): 3}]),
)
VALUE = st.recursive(
    LEAF,
    lambda inner: st.lists(inner, max_size=10) | st.dictionaries(st.text(max_size=2) | st.integers(0, 3), inner),
    max_leaves=25,
)


def put(saver, config, value):
    return saver.put(config, {**empty_checkpoint(), "channel_values": {"v": value}}, {}, {})


def check(saver, stored):
    saver.copy_thread("t", "copy")
    for thread_id in "t", "copy":
        for config, value in stored:
            found = saver.get({"configurable": {**config["configurable"], "thread_id": thread_id}})
            assert repr(found["channel_values"]["v"]) == repr(SERDE.loads_typed(SERDE.dumps_typed(value)))
        states._reset()


@settings(max_examples=60)
@given(st.lists(VALUE, min_size=1, max_size=4))
def test_any_value_comes_back(tmp_path_factory, values):
    saver = TapeSaver(tmp_path_factory.mktemp("threads"), serde=SERDE)
    check(saver, [(put(saver, ROOT, value), value) for value in [*values, values]])


NUMBER = st.integers(0, 30)
EDIT = st.tuples(NUMBER, NUMBER, st.integers(0, 3), st.lists(NUMBER, max_size=4), st.booleans())


@settings(max_examples=60)
@given(st.lists(EDIT, max_size=15), st.sampled_from([0, 1 << 20]))
def test_any_edit_of_any_earlier_list_comes_back(tmp_path_factory, edits, slack):
    def items(numbers):
        return [n if n % 3 == 0 else [n] * 9 + ["x" * 200] if n % 7 == 0 else str(n) * 130 for n in numbers]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(thread_module, "_KNOWN_SLACK", slack)
        saver = TapeSaver(tmp_path_factory.mktemp("threads"))
        stored = [(put(saver, ROOT, items(range(10))), items(range(10)))]
        for back, place, removed, added, cold in edits:
            parent, old = stored[-1 - back % len(stored)]
            new = old[:place] + items(added) + old[place + removed :]
            stored.append((put(saver, parent, new), new))
            if cold:
                states._reset()
        check(saver, stored)


def test_deep_and_long_values(tmp_path):
    deep = "x"
    for _ in range(100):
        deep = {"a": [deep]}
    saver = TapeSaver(tmp_path)
    values = [deep, list(range(70_000)), dict.fromkeys(range(40_000))]
    check(saver, [(put(saver, ROOT, value), value) for value in values])


def test_a_value_that_cannot_be_serialised_leaves_no_reference_to_nothing(tmp_path):
    saver, value = TapeSaver(tmp_path), ["a" * 200] * 9
    with pytest.raises(TypeError):
        saver.put(ROOT, {**empty_checkpoint(), "channel_values": {"v": value, "bad": object()}}, {}, {})
    check(saver, [(put(saver, ROOT, value), value)])


def test_memory_follows_the_state_and_not_its_history(tmp_path, monkeypatch):
    monkeypatch.setattr(thread_module, "_KNOWN_SLACK", 100_000)
    states._reset()
    saver, config = TapeSaver(tmp_path), ROOT
    for n in range(100):
        config = put(saver, config, f"{n:02}" * 25_000)
    assert states._weight < 600_000


@pytest.mark.parametrize(
    "state",
    [
        lambda n: {"even": [i % 2 for i in range(n)], "thirds": [i % 3 for i in range(n)]},
        lambda n: [f"{i:04}" * 50 for i in range(n // 2, n)],
        lambda n: [f"{n:04}" * 50, *(f"{i:04}" * 50 for i in range(n))],
    ],
    ids=["lists of the same few values", "old messages trimmed", "first message rewritten"],
)
def test_a_step_costs_what_changed_in_it(tmp_path, state):
    saver, config = TapeSaver(tmp_path), ROOT
    for n in range(200, 300):
        config = put(saver, config, state(n))
    with tapehead.open(tmp_path / "t.tape") as tape:
        assert max(map(len, list(tape.payloads(kinds="langgraph.list"))[2:])) < 100
    assert saver.get(config)["channel_values"]["v"] == state(299)
