import asyncio
import itertools
import json
import random
import uuid

import pytest

sdk = pytest.importorskip("claude_agent_sdk")

import anyio  # noqa: E402
from claude_agent_sdk.testing import run_session_store_conformance  # noqa: E402

from tapehead.adapters.claude_agent import TapeSessionStore  # noqa: E402

KEY = {"project_key": "p", "session_id": "s"}
SUB = {**KEY, "subpath": "subagents/agent-1"}


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_conformance_with_every_optional_method(tmp_path, backend):
    pytest.importorskip(backend)
    # The suite silently skips a method that is not overridden.
    assert {"list_sessions", "list_session_summaries", "delete", "list_subkeys"} <= set(vars(TapeSessionStore))
    folders = (tmp_path / str(n) for n in itertools.count())
    anyio.run(run_session_store_conformance, lambda: TapeSessionStore(next(folders)), backend=backend)


def test_a_uuid_is_stored_once_in_each_transcript_until_that_is_deleted(tmp_path, restart):
    a, b, title = {"type": "x", "uuid": "a"}, {"type": "x", "uuid": "b"}, {"type": "title"}

    async def run():
        store = TapeSessionStore(tmp_path)
        await store.append(KEY, [a, title, a])
        await store.append(SUB, [a, b])
        restart()
        await store.append(KEY, [a, title, b])
        await store.delete(SUB)
        await store.append(SUB, [b])
        return await store.load(KEY), await store.load(SUB)

    assert asyncio.run(run()) == ([a, title, title, b], [b])


@pytest.mark.parametrize("bad", [{"type": "x", "set": {1}}, {"type": "x", "n": float("nan")}, "text"])
def test_a_bad_entry_stores_none_of_its_batch(tmp_path, bad):
    store, good = TapeSessionStore(tmp_path), {"type": "x", "uuid": "a", "text": "\ud83d"}
    with pytest.raises((TypeError, ValueError)):
        asyncio.run(store.append(KEY, [good, bad]))
    assert asyncio.run(store.load(KEY)) is None
    asyncio.run(store.append(KEY, [good]))
    assert asyncio.run(store.load(KEY)) == [good]


def test_a_slash_does_not_move_a_session_to_another_project(tmp_path):
    store = TapeSessionStore(tmp_path)
    keys = [("a/b", "c"), ("a", "b/d"), ("a%2fb", "e")]
    for project, session in keys:
        asyncio.run(store.append({"project_key": project, "session_id": session}, [{"type": "x"}]))
    for project, session in keys:
        assert [found["session_id"] for found in asyncio.run(store.list_sessions(project))] == [session]


def test_a_junk_file_does_not_end_a_listing(tmp_path, caplog):
    store = TapeSessionStore(tmp_path)
    asyncio.run(store.append(KEY, [{"type": "x"}]))
    (tmp_path / "p%2fjunk.tape").write_text("junk")
    for listing in store.list_sessions, store.list_session_summaries:
        assert [found["session_id"] for found in asyncio.run(listing("p"))] == ["s"]
    assert "junk.tape" in caplog.text


def test_the_sdk_reads_real_transcripts_as_from_its_own_store(tmp_path, transcripts):
    async def answers(store):
        found = []
        for n, path in enumerate(sorted(transcripts.glob("claude-code/*.jsonl"))):
            session = str(uuid.UUID(int=n))
            key = {"project_key": sdk.project_key_for_directory(tmp_path), "session_id": session}
            await store.append(key, [json.loads(line) for line in path.read_bytes().splitlines()])
            # Without a time of its own, a session would be dated by the renaming.
            await store.append(key, [{"type": "x", "timestamp": "2026-01-01T00:00:00Z"}])
            await sdk.rename_session_via_store(store, session, f"title {n}", directory=str(tmp_path))
            found.append(await sdk.get_session_messages_from_store(store, session, directory=str(tmp_path)))
        listed = await sdk.list_sessions_from_store(store, directory=str(tmp_path))
        return found, sorted((s.session_id, s.summary, s.first_prompt, s.created_at) for s in listed)

    ours = asyncio.run(answers(TapeSessionStore(tmp_path)))
    assert any(ours[0]) and ours[1]
    assert ours == asyncio.run(answers(sdk.InMemorySessionStore()))


def test_twice_the_steps_take_twice_the_bytes(tmp_path):
    async def size(steps):
        store, rng = TapeSessionStore(tmp_path / str(steps)), random.Random(0)
        entries = [{"type": "user", "uuid": str(n), "text": rng.randbytes(1024).hex()} for n in range(steps)]
        for entry in entries:
            await store.append(KEY, [entry])
        assert await store.load(KEY) == entries
        return sum(path.stat().st_size for path in (tmp_path / str(steps)).iterdir())

    assert 1.9 < asyncio.run(size(2000)) / asyncio.run(size(1000)) < 2.1
