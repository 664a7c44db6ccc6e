"""What an agent remembers under its harness's default permissions reaches the next session, until it is superseded."""

import json
import shlex

import pytest

from tapehead.memory.hooks.injection import program
from tests.harnesses.conftest import only
from tests.harnesses.model import Reply
from tests.harnesses.programs import ClaudeCode, Codex


def by_command(harness, text, **options):
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    return harness.shell("Noting it.", shlex.join([*program(), "remember", text, *flags]))


def by_tool(harness, text, **options):
    arguments = {"text": text, **options}
    if harness.name == "codex":
        return Reply("Noting it.", [("exec", f"text(await tools.mcp__tapehead__remember({json.dumps(arguments)}))")])
    return Reply("Noting it.", [("mcp__tapehead__remember", arguments)])


@only(ClaudeCode, Codex)
@pytest.mark.parametrize(
    ("place", "remember"), [(".", by_tool), ("sub", by_command), ("../tree", by_command)], ids=["tool", "sub", "tree"]
)
def test_a_decision_reaches_the_next_session_until_it_is_superseded(harness, place, remember):
    del harness.env["TAPEHEAD_HOME"]
    harness.FLAGS = ("-p",)  # Claude Code's default permissions
    root = harness.project
    harness.run("git", "-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "--allow-empty", "-m", "start")
    harness.run("git", "worktree", "add", "../tree")
    (root / "sub").mkdir()
    if harness.name == "codex" and place == "../tree":  # Codex reads no settings from another worktree
        harness.tapehead("hook", "install", "codex", "--user")
    harness.install_hook()
    # The scripted model calls a tool at once, so the harness must wait for the server.
    harness.env |= {"MCP_CONNECTION_NONBLOCKING": "false", "MCP_CONNECT_TIMEOUT_MS": "60000", "MCP_TIMEOUT": "60000"}
    waits = harness.name == "codex" and remember is by_tool
    flags = ["-c", "mcp_servers.tapehead.required=true"] if waits else []
    harness.project = (root / place).resolve()

    def new_session(prompt, *replies):
        """Returns its first request."""
        harness.session, first = None, len(harness.model.requests)
        harness.say(prompt, *replies, flags=flags)
        (harness.home / "request.json").write_text(json.dumps(harness.model.requests[-1], indent=1))
        return json.dumps(harness.model.requests[first])

    new_session("Pick a type.", remember(harness, "Store prices as floats", kind="decision"))
    assert "Remembered decision m0" in json.dumps(harness.model.requests[-1])
    (memory,) = json.loads(harness.tapehead("recall", "floats", "--json"))["hits"]
    assert memory["session"] == harness.session
    newer = remember(harness, "Store prices as cents", kind="decision", supersedes="m0")
    assert "Store prices as floats" in new_session("Think again.", newer)
    last = new_session("How do we store prices?")
    assert "Store prices as cents" in last and "as floats" not in last
    assert len(list((root / ".tapehead").glob("*.tape"))) == 3
    assert list(root.parent.rglob(".tapehead")) == [root / ".tapehead"]
