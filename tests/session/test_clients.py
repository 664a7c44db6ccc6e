"""The official clients drive the loop against a provider on loopback."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("openai")
pytest.importorskip("anthropic")

import tapehead
from tapehead.messages.dialects.base import MAY_HAVE_RUN
from tapehead.session import Session, arun, run
from tapehead.session.clients.openai import BrokenStreamError
from tests.session.clients import TOOLS, client_for, model_for
from tests.session.provider import Provider, Reply
from tests.session.speak import outline, results, states, stored, user

streams = pytest.mark.parametrize("stream", [True, False])


def touching(lines):
    """Two calls at once, then one that uses an id again, then the answer."""
    done = sum(line[0] == "result" for line in lines)
    if done == 0:
        return Reply("First two.", [("call_1", "touch", {"name": "a"}), ("call_2", "touch", {"name": "b"})])
    if done == 2:
        return Reply("One more.", [("call_1", "touch", {"name": "c"})])
    return Reply("All three are done.")


def start(s):
    s.configure(system="Be brief.", tools=TOOLS[s.dialect])
    s.add(user("Touch a, b and c."))


@streams
@pytest.mark.parametrize("is_async", [False, True])
def test_a_whole_run_is_accepted(s, dialect, stream, is_async):
    start(s)
    tools = {"touch": lambda name: f"touched {name}"}

    async def run_async(url):
        async with client_for(dialect, url, is_async=True) as client:
            return await arun(s, model_for(dialect, client, stream), tools)

    with Provider(touching) as provider, s.listen() as events:
        if is_async:
            context = asyncio.run(run_async(provider.url))
        else:
            with client_for(dialect, provider.url) as client:
                context = run(s, model_for(dialect, client, stream), tools)
        meta = s.meta(context.seqs[-1])
        s.close()
        assert any(event.is_delta for event in events) == stream
    assert results(context.messages) == ["touched a", "touched b", "touched c"]
    assert outline(context.messages)[-1] == ("assistant", "All three are done.")
    assert 7 in meta["usage"].values()
    assert b"echoed" not in stored(s.tape.path)
    for request in provider.requests:
        assert request["tools"] == TOOLS[dialect]
        assert "Be brief." in (request.get("system"), request.get("instructions")) or (
            request["messages"][0] == {"role": "system", "content": "Be brief."}
        )


@streams
def test_the_provider_refuses_a_call_without_its_result(s, dialect, stream):
    start(s)
    with Provider(touching) as provider, client_for(dialect, provider.url) as client:
        model = model_for(dialect, client, stream)
        s.add(model(s.context(), lambda chunk: None))
        context = s.context()
        context.messages.pop()
        with pytest.raises(Exception, match="400") as refusal:
            model(context, lambda chunk: None)
    assert refusal.value.status_code == 400


def test_a_stream_that_ends_early_is_not_a_message(s, dialect):
    start(s)
    before = s.context()
    with (
        Provider(lambda lines: Reply("Half of this", drop_after=3)) as provider,
        client_for(dialect, provider.url) as client,
        pytest.raises(BrokenStreamError),
    ):
        run(s, model_for(dialect, client, True), {})
    assert s.context() == before
    assert s.tape[-1].kind == "session.aborted"
    assert b"Half" not in stored(s.tape.path)


@streams
def test_a_call_cut_short_by_the_token_limit_does_not_run(s, dialect, stream):
    start(s)
    ran = []
    reply = Reply("Removing.", [("call_1", "touch", {"name": "/home/me/scratch"})], cut_short=True)
    with Provider(lambda lines: reply) as provider, client_for(dialect, provider.url) as client:
        run(s, model_for(dialect, client, stream), {"touch": lambda name: ran.append(name)}, max_steps=1)
    assert ran == []
    assert set(states(s)) <= {"returned"}


def test_a_model_of_another_dialect_is_refused(path):
    with Session(path, dialect="anthropic") as s, client_for("openai", "http://127.0.0.1:9") as client:
        s.add(user("Hello."))
        with pytest.raises(ValueError, match="speaks the 'openai' dialect"):
            run(s, model_for("openai", client, True), {})


def test_parts_of_an_sdk_response_can_be_added(s, dialect):
    start(s)
    with Provider(touching) as provider, client_for(dialect, provider.url) as client:
        model = model_for(dialect, client, False)
        response = model(s.context(), None)
        if dialect == "openai":
            s.add(response.choices[0].message)
        elif dialect == "anthropic":
            s.add({"role": "assistant", "content": response.content})
        else:
            s.add(response.output)
        assert [call.arguments for call in s.calls()] == [{"name": "a"}, {"name": "b"}]
        model(s.context(), None)
    assert (len(provider.requests), provider.refusals) == (2, [])


@pytest.fixture(scope="module")
def crashes(tmp_path_factory):
    root = tmp_path_factory.mktemp("crashes")
    with Provider(touching) as provider:
        command = [sys.executable, "-m", "tests.session.crashes", provider.url, root]
        subprocess.run(command, check=True, cwd=Path(__file__).parents[2])
    assert provider.refusals == []
    return root


@streams
def test_kill_9_at_every_step(crashes, dialect, stream):
    seen = set()
    for killed in (crashes / f"{dialect}-{stream}").glob("*/killed"):
        step, folder = killed.read_text(), killed.parent
        seen.add(step)
        effects = (folder / "effects").read_text().split()
        with Session(folder / "run.tape", readonly=True) as s:
            context = s.context()
        told = results(context.messages)
        assert len(effects) == len(set(effects)) == (2 if step == "after dispatch" else 3)
        assert told.count(MAY_HAVE_RUN) == (step in ("after dispatch", "after the side effect"))
        assert all(text in (f"touched {name}", MAY_HAVE_RUN) for name, text in zip("abc", told, strict=True))
        said = [line[1] for line in outline(context.messages) if line[0] == "assistant"]
        assert said == ["First two.", "One more.", "All three are done."]
        # Deltas carry halves of the texts, so a half on the tape apart from its whole would be a delta.
        data = stored(folder / "run.tape")
        assert [data.count(half) for half in (b"First", b"One ", b"All three", b'delta"')] == [1, 1, 1, 0]
        assert tapehead.verify(folder / "run.tape").status == "intact"
    assert len(seen) == 6 + stream


def test_anthropic_is_never_sent_the_assistant_first(path):
    with Session(path, dialect="anthropic") as s, Provider(lambda lines: Reply("Yes.")) as provider:
        s.add([{"role": "assistant", "content": "Hello."}, user("Are you there?")])
        with client_for("anthropic", provider.url) as client:
            run(s, model_for("anthropic", client, False), {})
    assert [message["role"] for message in provider.requests[0]["messages"]] == ["user", "assistant", "user"]


@pytest.mark.parametrize("dialect", ["responses"])
def test_instructions_are_always_text(s, dialect):
    s.configure([{"type": "input_text", "text": "Be brief."}])
    s.add(user("Hello."))
    with Provider(lambda _: Reply("Hi.")) as provider, client_for(dialect, provider.url) as client:
        run(s, model_for(dialect, client, False), {})
    assert provider.requests[0]["instructions"] == "Be brief."
