"""examples/service.py, on two workers that share only a mirror, and examples/framework.py."""

import asyncio
import json
import os
import runpy
import shutil
import socket
import subprocess
import sys
import threading
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

pytest.importorskip("openai")
pytest.importorskip("starlette")
pytest.importorskip("uvicorn")
pytest.importorskip("aiohttp")

import aiohttp

from tapehead import Store
from tapehead.session import Session
from tests.session.provider import Provider, Reply

EXAMPLES = Path(__file__).parents[2] / "examples"
SESSIONS = 100
WAIT = 180

# Some of the doomed worker's refunds hang, so the kill is sure to fall between an effect and its result.
WORKER = """
import sys, time, uvicorn, service

def refund(order):
    result = service.refund(order)
    if sys.argv[2] == "doomed" and order % 5 == 0:
        time.sleep(600)
    return result

service.TOOLS["refund"] = refund
uvicorn.run(service.app, fd=int(sys.argv[1]), log_level="warning", timeout_keep_alive=600)
"""


class Busy(Provider):
    request_queue_size = 4 * SESSIONS


def support(lines):
    if any(line[0] == "result" for line in lines):
        return Reply("That is settled.")
    order = {"order": int(lines[-1][1].split()[-1])}
    return Reply("One moment.", [("pay", "refund", order), ("see", "look_up", order)])


def environment(provider):
    return {"OPENAI_API_KEY": "dummy", "OPENAI_BASE_URL": f"{provider.url}/v1", "no_proxy": "127.0.0.1"}


@contextmanager
def worker(name, folder, provider):
    settings = {"MODEL": "m", "TAPES": name, "LEDGER": f"{name}.jsonl", "PYTHONPATH": str(EXAMPLES)}
    (folder / settings["LEDGER"]).touch()
    with socket.create_server(("127.0.0.1", 0), backlog=4 * SESSIONS) as listening:
        command = [sys.executable, "-c", WORKER, str(listening.fileno()), name]
        env = os.environ | environment(provider) | settings
        process = subprocess.Popen(command, cwd=folder, env=env, pass_fds=[listening.fileno()])
        process.url = f"http://127.0.0.1:{listening.getsockname()[1]}/sessions"
    try:
        yield process
    finally:
        process.kill()
        process.wait(WAIT)


def refunds(folder, name="*"):
    lines = [line for ledger in folder.glob(f"{name}.jsonl") for line in ledger.read_text().splitlines()]
    return Counter(json.loads(line)["order"] for line in lines)


def parsed(text):
    events = [dict(line.split(": ", 1) for line in block.splitlines()) for block in text.split("\n\n") if block]
    return [(event["event"], json.loads(event["data"])) for event in events]


async def post(http, to, order, **turn):
    """The answer's events, or none if the worker dies."""
    try:
        async with http.post(f"{to.url}/ticket-{order}", json=turn, raise_for_status=True) as response:
            return parsed(await response.text())
    except (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError):
        return []


def client():
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))


def test_100_sessions_on_two_workers_refund_nothing_twice_when_one_is_killed(tmp_path):
    async def customer(http, order):
        first = doomed if order % 2 else survivor
        events = await post(http, first, order, text=f"Refund order {order}")
        if events:
            assert "".join(data for name, data in events if name == "delta") == "One moment."
            assert [call["id"] for call in events[-1][1]["waiting"]] == ["pay"] and not refunds(tmp_path)[order]
            # Some approvals go to both workers at once.
            asked = [doomed, survivor] if order % 3 == 0 else [first]
            await asyncio.gather(*(post(http, each, order, approve={"pay": True}) for each in asked))
        for _ in range(5):
            name, data = (await post(http, survivor, order, approve={"pay": True}))[-1]
            if name == "done" and not data["messages"]:  # its first words were lost with the disk
                await post(http, survivor, order, text=f"Refund order {order}")
            elif name == "done":
                return
        raise AssertionError(f"order {order} does not end")

    async def kill():
        while not any(order % 5 == 0 for order in refunds(tmp_path, "doomed")):
            await asyncio.sleep(0.02)
        doomed.kill()
        doomed.wait(WAIT)
        shutil.rmtree(tmp_path / "doomed")

    async def main():
        async with asyncio.timeout(WAIT), client() as http:
            await asyncio.gather(kill(), *(customer(http, order) for order in range(SESSIONS)))

    with (
        Busy(support) as provider,
        worker("doomed", tmp_path, provider) as doomed,
        worker("survivor", tmp_path, provider) as survivor,
    ):
        asyncio.run(main())
    made, states = refunds(tmp_path), {}
    assert set(made.values()) == {1} and provider.refusals == []
    store = Store(tmp_path / "third", mirror=tmp_path / "mirror")
    for order in range(SESSIONS):
        with Session.in_store(store, f"ticket-{order}", readonly=True) as s:
            assert s.context().messages[-1]["content"] == "That is settled."
            (states[order],) = [call.state for call in s.calls() if call.name == "refund"]
        assert states[order] == "unknown" or (states[order] == "returned" and made[order])
    assert {states[order] for order in refunds(tmp_path, "doomed") if order % 5 == 0} == {"unknown"}
    assert Counter(states.values())["returned"] >= SESSIONS // 4


def test_a_browser_can_leave_and_come_back(tmp_path):
    asked, answer = threading.Event(), threading.Event()

    def slow(lines):
        asked.set()
        answer.wait(WAIT)
        return Reply("Hello there.")

    async def main():
        async with asyncio.timeout(WAIT), client() as http:
            url = f"{only.url}/a"
            assert (await http.get(url)).status == 404 and (await http.post(url, data=b'{"text": 1}')).status == 400
            (await http.post(url, json={"text": "Hi."})).close()
            await asyncio.to_thread(asked.wait, WAIT)
            async with http.get(url) as back:
                answer.set()
                live = parsed(await back.text())
            async with http.get(url, headers={"Last-Event-ID": "2"}) as later:
                return live, parsed(await later.text())

    with Provider(slow) as provider, worker("only", tmp_path, provider) as only:
        live, later = asyncio.run(main())
    assert [data if name == "delta" else data["content"] for name, data in live] == [
        "Hi.",
        "Hello ",
        "there.",
        "Hello there.",
    ]
    assert later == live[-1:]


def test_the_framework_example_delegates_and_summarises(tmp_path, monkeypatch, capsys):
    def script(lines):
        if lines[-1][0] == "result":
            return Reply(f"I got {lines[-1][2]}")
        if lines[-1][1].startswith("Sum up"):
            return Reply("a count")
        tool = ("delegate", {"task": "count"}) if lines[-1][1] == "go" else ("count_words", {"text": "a b c"})
        return Reply("Wait.", [("c", *tool)])

    with Provider(script) as provider:
        monkeypatch.chdir(tmp_path)
        for name, value in environment(provider).items():
            monkeypatch.setenv(name, value)
        main = runpy.run_path(str(EXAMPLES / "framework.py"))["main"]
        main("m", "go")
        main.__globals__["CONTEXT_CHARACTERS_MAX"] = 400
        main("m", "go")
    assert capsys.readouterr().out == "I got I got 3\n" * 2 and provider.refusals == []
    assert provider.requests[0]["tools"][0]["function"]["parameters"]["properties"] == {"task": {"type": "string"}}
    assert provider.requests[-1]["messages"][0]["content"] == "What happened so far: a count"
    assert len(Store("agents").keys()) == 3
