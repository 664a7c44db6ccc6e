import asyncio
import random
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

agents = pytest.importorskip("agents")

from agents.testing.model import ScriptedModel, assistant_message, function_call  # noqa: E402

import tapehead  # noqa: E402
from tapehead.adapters.openai_agents import TapeSession  # noqa: E402

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text() | st.integers(), inner, max_size=3),
    max_leaves=4,
)
ITEM = st.none() | st.just({"content": "\ud800"}) | st.fixed_dictionaries({"content": JSON})
LIMIT = st.none() | st.integers(-2, 6)
CALL = st.one_of(
    st.tuples(st.just("add_items"), st.lists(ITEM, max_size=5)),
    st.tuples(st.just("get_items"), LIMIT),
    st.sampled_from([("pop_item",)] * 3 + [("clear_session",)]),
)


@settings(max_examples=60)
@given(limit=LIMIT, calls=st.lists(st.tuples(st.sampled_from("aaab"), CALL), min_size=5, max_size=25))
def test_it_answers_as_sqlite_does(tmp_path_factory, limit, calls):
    root, options = tmp_path_factory.mktemp("store"), {"session_settings": {"limit": limit}}
    theirs = {name: agents.SQLiteSession(name, **options) for name in "ab"}

    async def run():
        for name, (method, *args) in [*calls, ("a", ("get_items", -1)), ("b", ("get_items", -1))]:
            ours = await getattr(TapeSession(name, root, **options), method)(*args)
            assert ours == await getattr(theirs[name], method)(*args)

    asyncio.run(run())
    for session in theirs.values():
        session.close()


@pytest.mark.parametrize("limit", [None, 2])
def test_a_runner_sends_the_model_what_it_does_with_sqlite(tmp_path, limit):
    @agents.function_tool
    def double(n: int) -> int:
        return 2 * n

    async def run(session):
        call = function_call("double", {"n": 21}, call_id="c1")
        model = ScriptedModel([[call], *([assistant_message(t, item_id=t)] for t in ("42", "no", "yes"))])
        agent = agents.Agent(name="a", model=model, tools=[double])
        await agents.Runner.run(agent, "double 21", session=session)
        await agents.Runner.run(agent, "sure?", session=session)
        popped = [await session.pop_item(), await session.pop_item()]
        async for _ in agents.Runner.run_streamed(agent, "really?", session=session).stream_events():
            pass
        session_items = await session.get_items(100)
        session.close()
        return [call.input for call in model.calls], popped, session_items

    options = {"session_settings": agents.SessionSettings(limit=limit)}
    ours = asyncio.run(run(TapeSession("s", tmp_path, **options)))
    assert len(ours[2]) == 6
    assert ours == asyncio.run(run(agents.SQLiteSession("s", **options)))
    assert isinstance(TapeSession("s", tmp_path), agents.Session)


def test_each_item_is_popped_once(tmp_path):
    async def run():
        await TapeSession("s", tmp_path).add_items([{"n": n} for n in range(400)])
        popped = await asyncio.gather(*(TapeSession("s", tmp_path).pop_item() for _ in range(300)))
        return popped, await TapeSession("s", tmp_path).get_items()

    popped, left = asyncio.run(run())
    assert [item["n"] for item in left + popped[::-1]] == list(range(400))


def test_a_cancelled_write_has_landed_when_the_cancellation_arrives(tmp_path):
    async def run():
        session = TapeSession("s", tmp_path)
        with tapehead.open(tmp_path / "s.tape", "a"):
            task = asyncio.create_task(session.add_items([{"n": 1}]))
            await asyncio.sleep(0.01)
            task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return await session.get_items()

    assert asyncio.run(run()) == [{"n": 1}]


def test_the_sdks_compaction_replaces_the_items_without_removing_the_tape(tmp_path):
    session = TapeSession("s", tmp_path)

    async def run():
        await session.add_items([{"n": 1}])
        compacting = agents.memory.OpenAIResponsesCompactionSession("s", session)
        await compacting._replace_underlying_session_items(output_items=[{"n": 2}], previous_items=[{"n": 1}])
        return await session.get_items()

    assert asyncio.run(run()) == [{"n": 2}]
    with tapehead.open(tmp_path / "s.tape") as tape:
        assert [frame.json() for frame in tape] == [{"n": 1}, {"from": 0}, {"n": 2}]


def test_twice_the_steps_take_twice_the_bytes(tmp_path):
    async def size(steps):
        session, rng = TapeSession(str(steps), tmp_path), random.Random(0)
        items = [{"role": "user", "content": rng.randbytes(1024).hex()} for _ in range(steps)]
        for item in items:
            await session.add_items([item])
        assert await session.get_items() == items
        return (tmp_path / f"{steps}.tape").stat().st_size

    assert 1.9 < asyncio.run(size(2000)) / asyncio.run(size(1000)) < 2.1


@pytest.mark.parametrize("compacts", [False, True])
def test_with_a_limit_under_the_sdks_compaction_it_does_what_sqlite_does(tmp_path, compacts):
    @agents.function_tool
    def double(n: int) -> int:
        return 2 * n

    async def compact(**request):
        return SimpleNamespace(output=[{"role": "user", "content": f"{len(request['input'])} items"}], usage=None)

    async def run(session):
        client = SimpleNamespace(responses=SimpleNamespace(compact=compact))
        options = {"compaction_mode": "input", "should_trigger_compaction": lambda _: compacts}
        compacting = agents.memory.OpenAIResponsesCompactionSession("s", session, client=client, **options)
        await session.add_items([{"role": "user", "content": f"old {n}"} for n in range(5)])
        call = function_call("double", {"n": 21}, call_id="c1")
        model = ScriptedModel([[call], *([assistant_message(t, item_id=t)] for t in ("42", "yes"))])
        for text in ("double 21", "sure?"):
            await agents.Runner.run(agents.Agent(name="a", model=model, tools=[double]), text, session=compacting)
        items = await session.get_items(100)
        session.close()
        return [call.input for call in model.calls], items

    options = {"session_settings": agents.SessionSettings(limit=2)}
    ours = asyncio.run(run(TapeSession("s", tmp_path, **options)))
    assert ours == asyncio.run(run(agents.SQLiteSession("s", **options)))
    assert any("items" in str(item.get("content")) for item in ours[1]) == compacts
