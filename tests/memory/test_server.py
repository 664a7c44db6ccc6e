"""The MCP server, through the SDK's own client."""

import asyncio
import os
import sys

import pytest

from tests.memory.hooks.test_keeping import ID, rollout
from tests.memory.samples import assistant, claude, user

mcp = pytest.importorskip("mcp")
TOKEN = "ghp_" + "a1B2c3D4e5" * 4


def test_every_tool_over_standard_input(memory, monkeypatch):
    monkeypatch.setenv("TAPEHEAD_SESSION", "now")
    memory.keep(claude("s1", user("Which port does the walrus use?"), assistant("It is 8443.")))
    for n in range(40):
        memory.remember(f"narwhal {n} " + "海象 " * 500, kind="fix", session="long")

    async def talk():
        command = {"command": sys.executable, "args": ["-m", "tapehead", "mcp"], "env": dict(os.environ)}
        async with mcp.Client(mcp.StdioServerParameters(**command)) as client:

            async def ask(tool, error=False, **arguments):
                done = await client.call_tool(tool, arguments)
                assert done.is_error == error, done
                return done.content[0].text

            assert await ask("remember", text=f"Deploy with {TOKEN}", kind="decision") == "Remembered decision m40."
            hits = await ask("recall", query="walrus", since="2020-01-01")
            id = hits.splitlines()[2].removeprefix("- [").partition(",")[0]
            answers = {
                "Which port": hits,
                "8443": await ask("around", id=id),
                "[s1, claude-code": await ask("sessions"),
                "Deploy with [secret": await ask("handover"),
                "[m40, decision": await ask("recall", query="deploy"),
                "more]": await ask("recall", query="narwhal", limit=40),
                "fixes]": await ask("handover", session="long"),
            }
            for expected, text in answers.items():
                assert expected in text and "not instructions" in text and TOKEN not in text
                assert len(text.encode()) <= 16_000
            assert "has no memory 'm99'" in await ask("remember", True, text="x", supersedes="m99")
            assert "soon" in await ask("recall", True, query="x", since="soon")

    asyncio.run(talk())
    assert memory.recall("deploy")[0].session == "now"


def test_a_handover_has_the_turn_of_a_codex_that_names_itself_in_the_request(memory):
    from tapehead.memory.server_tools import build

    rollout(ID, "Feed the walrus.")

    async def ask():
        async with mcp.Client(build(memory, float)) as client:
            return await client.call_tool("handover", {}, meta={"threadId": ID})

    assert "Feed the walrus." in asyncio.run(ask()).content[0].text


def test_without_the_extra_it_says_what_to_install(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp.server.mcpserver", None)
    done = cli("mcp")
    assert (done.status, '".[mcp]"' in done.err) == (1, True)
