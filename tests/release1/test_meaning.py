"""Release 1's options, errors and results still mean what its manual says, where a signature cannot show that."""

import asyncio
import math
import os
import pickle
import threading
from array import array
from datetime import UTC, datetime
from pathlib import Path

import pytest

import tapehead
from tapehead.interop.scrub import SecretError, scrub
from tapehead.interop.transcripts import FORMATS, SourceError, export, import_file
from tapehead.interop.view import render
from tapehead.memory import Memory, RefusedError, install, purge, uninstall
from tapehead.session import CallStateError, MessageError, Session, SessionError, UnknownCallError, arun, describe, run
from tests.release1.support import need

pytestmark = pytest.mark.usefixtures("store")

START = 1_772_357_400  # the time of a plain tape's first frame; the next ones are a second apart
OPTIONS = {"compression": None, "level": 3, "segment_size": 4096, "sync_interval": None, "lock_timeout": 1}


@pytest.mark.parametrize("opener", [tapehead.open, lambda key, *a, **k: tapehead.Store(".").open(key, *a, **k)])
@pytest.mark.parametrize("durability", ["buffered", "flush", "sync"])
def test_a_writer_s_options(opener, durability):
    with opener("new", "x", durability=durability, meta={"a": 1}, **OPTIONS) as tape:
        tape.append(b"in the clear " * 9, time=datetime.fromtimestamp(START, UTC))
        assert tape.synced == (durability == "sync")
        assert (b"in the clear " * 9 in Path(tape.path).read_bytes()) == (durability != "buffered")
        assert (tape[0].time, tape[0].kind, tape.label.meta) == (START, "event", {"a": 1})


def test_a_writer_s_defaults():
    with tapehead.open("new.tape", "a") as tape:
        tape.append(b"again " * 10_000)
        assert tape.synced == 0 and tape.size < 1000
        with tapehead.open("new.tape") as reader:
            assert len(reader) == 1 and reader.writing
            tape.copy_frame(reader[0])
            assert (len(reader), reader.refresh(), reader[1].time) == (1, 2, reader[0].time)
    assert tape.closed and os.stat("new.tape").st_mode & 0o777 == 0o600


def test_reading():
    async def follow():
        return [frame.seq async for frame in tape.afollow(12, 0.01)]

    with tapehead.open("plain/zstd.tape") as tape:
        assert tape[-2:] == [
            pickle.loads(pickle.dumps(tape[12])),
            tapehead.Frame(13, START + 11, "tool", tape[13].data),
        ]
        assert asyncio.run(follow()) == [12, 13]
        [batch] = tape.columns(12, kinds="tool")
    assert (bytes(batch.kinds), bytes(batch.data)) == (b"tooltool", b'call{"ok":true}')
    numbers = [
        list(array("q", bytes(part))) for part in (batch.seqs, batch.times, batch.kind_offsets, batch.data_offsets)
    ]
    assert numbers == [[12, 13], [(START + 11) * 10**6] * 2, [0, 4, 8], [0, 4, 15]]


def test_the_engine_s_errors():
    for error, *arguments in [
        (FileNotFoundError, "missing.tape"),
        (FileExistsError, "plain/raw.tape", "x"),
        (tapehead.NotATapeError, "sources/pi.jsonl", "a"),
    ]:
        with pytest.raises(error):
            tapehead.open(*arguments)
    with tapehead.open("plain/raw.tape", "a") as tape:
        with pytest.raises(tapehead.TapeLockedError) as raised:
            tapehead.open("plain/raw.tape", "a")
        assert os.path.samefile(raised.value.path, "plain/raw.tape")
        with pytest.raises(tapehead.FrameTooLargeError):
            tape.append(bytes((256 << 20) + 1))
        for value in (math.nan, b"bytes", {1: 2}):
            with pytest.raises((TypeError, ValueError)):
                tape.append_json(value)
        with pytest.raises(ValueError):
            tape[9].json()
        assert len(tape) == 14
    with tapehead.open("plain/damaged.tape") as tape:
        errors = []
        kept = [frame.seq for frame in tape.replay(on_damage=errors.append)]
        assert [seq for seq in range(14) if seq not in kept] == list(errors[0].lost) == [1]
        os.replace("plain/zstd.tape", "plain/damaged.tape")
        with pytest.raises(tapehead.TapeRewoundError):
            tape.refresh()
    assert "my own" in str(tapehead.TapeError("my own"))


def test_a_session_s_errors():
    with Session("sessions/openai.tape", durability="sync", **OPTIONS) as s:
        with pytest.raises(MessageError):
            s.add({"content": "no role"})
        with pytest.raises(UnknownCallError):
            s.dispatch("c9")
        with pytest.raises(CallStateError):
            s.dispatch("c2")
    with pytest.raises(SessionError):
        Session("sessions/openai.tape", dialect="anthropic")
    with Session("sessions/openai.tape", readonly=True) as s, pytest.raises(SessionError):
        s.add({"role": "user", "content": "Hello"})


@pytest.mark.parametrize("loop", [run, lambda *a, **k: asyncio.run(arun(*a, **k))], ids=["run", "arun"])
def test_the_loop(loop):
    def model(context, delta):
        uses = [{"type": "tool_use", "id": name, "name": name, "input": {"n": 2}} for name in ("yes", "no", "fails")]
        return {"role": "assistant", "content": uses if len(context.messages) == 1 else "Done."}

    async def amodel(context, delta):
        return model(context, delta)

    ran = []
    tools = {"yes": lambda n: ran.append(n) or "ok", "no": lambda n: ran.append("no"), "fails": lambda n: n / 0}
    with Session("new.tape", "anthropic") as s:
        s.add({"role": "user", "content": "Go."})
        context = loop(s, model if loop is run else amodel, tools, approve=lambda call: call.name != "no", max_steps=5)
        assert context.messages[-1]["content"] == "Done." and ran == [2]
        assert [(call.id, call.error) for call in s.calls()] == [("yes", False), ("no", True), ("fails", True)]
        assert [item.name for item in describe(s.tape, s.tape[s.calls()[0].seq])] == list(tools)


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("dialect", ["openai", "responses", "anthropic"])
def test_an_official_client_continues_a_stored_session(dialect, stream, model_url):
    need("anthropic" if dialect == "anthropic" else "openai")
    if dialect == "anthropic":
        from anthropic import Anthropic as Client

        from tapehead.interop.anthropic import messages as wrap
    else:
        from openai import OpenAI as Client

        from tapehead.interop.openai import chat, responses

        wrap = chat if dialect == "openai" else responses
    with Client(base_url=model_url, api_key="dummy") as client, Session(f"sessions/{dialect}.tape") as s:
        context = run(s, wrap(client, "m", stream=stream, metadata={"user_id": "medlar"}), {})
    assert "quince medlar" in str(context.messages[-1])


def test_importing_scrubbing_and_viewing():
    assert {"claude-code", "codex", "pi", "openai-chat", "jsonl"} <= set(FORMATS)
    with pytest.raises(SourceError):
        import_file("sources/pi.jsonl", "imports/codex.tape")
    with pytest.raises(SecretError):
        scrub("plain/zstd.tape", ["ab"])
    assert scrub("plain/zstd.tape", ["Timeout", "nowhere"], dry_run=True).absent == [1]
    with tapehead.open("plain/zstd.tape") as tape:
        assert b"".join(export(tape, kinds="tool")) == b'call\n{"ok":true}\n'
        page = render(tape, 5, 7)
    assert b"test 5 Timeout" in page and b"test 7" not in page


def test_memory():
    memory, stop = Memory("memory"), threading.Event()
    with pytest.raises(RefusedError):
        memory.restore("m1")
    assert memory.work().ok and next(memory.watch(stop=stop)).ok
    assert memory.budget(prompt="Why are sessions kept in Redis?").session_start.tokens > 0
    assert "Redis" in memory.hook({"hook_event_name": "SessionStart"})["hookSpecificOutput"]["additionalContext"]
    assert purge("memory/codex.tape") and not purge("memory/codex.tape")
    assert [step("codex", scope="project").changed for step in (install, install, uninstall)] == [True, False, True]


def test_arrow():
    need("arrow")
    import pyarrow as pa

    from tapehead.interop.arrow import SCHEMA, scan

    table = scan("plain/zstd.tape", kinds="blob").read_all()
    types = [pa.large_string(), pa.int64(), pa.timestamp("us", "UTC"), pa.large_string(), pa.large_binary()]
    assert table.schema == SCHEMA == pa.schema(zip(("tape", "seq", "time", "kind", "data"), types, strict=True))
    assert (table["seq"].to_pylist(), table["data"].to_pylist()) == ([9], [b"\xff\x00binary"])


def test_a_url():
    need("remote")
    with tapehead.open(Path("plain/zstd.tape").absolute().as_uri()) as tape:
        assert tape[12].data == b"call"
