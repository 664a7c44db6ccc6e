"""Lets each harness's agent remember and recall without being asked: by three commands, and by the MCP server."""

import os
import re
import shlex
from collections.abc import Callable
from importlib.util import find_spec
from typing import NamedTuple

from tapehead.format import jsontext
from tapehead.memory.hooks.files import Edits, member, parsing
from tapehead.memory.hooks.injection import program

SERVER = "tapehead"
COMMANDS = ("remember", "recall", "handover")
TOOLS = (*COMMANDS, "sessions", "around")


class Grant(NamedTuple):
    path: str
    what: str


class Target(NamedTuple):
    folder: str  # the harness's own, in the project or in the user's home
    settings: list[str]  # the files that have the hook
    project: str | None


def set_access(edits: Edits, harness: str, target: Target, *, allowed: bool) -> list[Grant]:
    """Give the access or take it back, and return what is given."""
    grants = _HARNESSES[harness](edits, target, allowed, allowed and find_spec("mcp") is not None)
    return grants if allowed else []


def _spellings() -> list[list[str]]:
    """The agent is told the whole path, and may shorten it."""
    return [["tapehead"], program()]


_COMMANDS_TOLD = f"allowed the commands tapehead {', '.join(COMMANDS)}"
_SERVER_TOLD = f'registered the MCP server "{SERVER}"'
_TOOLS_TOLD = f"allowed its tools {', '.join(TOOLS)}"
_CLAUDE_RULE = re.compile(rf"Bash\((.*[/ ])?tapehead'? ({'|'.join(COMMANDS)}):\*\)|mcp__{SERVER}__({'|'.join(TOOLS)})")


def _claude_code(edits: Edits, target: Target, commands: bool, server: bool) -> list[Grant]:
    rules = [f"Bash({shlex.join([*words, name])}:*)" for words in _spellings() for name in COMMANDS if commands]
    rules += [f"mcp__{SERVER}__{tool}" for tool in TOOLS if server]
    for path in target.settings:
        with edits.json(path, keep_empty=path == target.settings[0]) as settings:
            with member(settings, "permissions", dict) as permissions, member(permissions, "allow", list) as allow:
                allow[:] = [rule for rule in allow if rule in rules or not _CLAUDE_RULE.fullmatch(str(rule))]
                allow += [rule for rule in rules if rule not in allow]
            with member(settings, "enabledMcpjsonServers", list) as enabled:
                if (SERVER in enabled) != (server and bool(target.project)):
                    (enabled.remove if SERVER in enabled else enabled.append)(SERVER)
    users = os.path.join(os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~"), ".claude.json")
    listing = os.path.join(target.project, ".mcp.json") if target.project else os.path.abspath(users)
    with edits.json(listing) as settings, member(settings, "mcpServers", dict) as servers:
        command, *args = program()
        if not server:
            servers.pop(SERVER, None)
        else:
            with member(servers, SERVER, dict) as entry:
                entry |= {"command": command, "args": [*args, "mcp"]}
    told = f"{_COMMANDS_TOLD}, and the MCP tools {', '.join(TOOLS)}" if server else _COMMANDS_TOLD
    return [*(Grant(path, told) for path in target.settings), *[Grant(listing, _SERVER_TOLD)] * server]


# From the table's header to the next table that is not within it. Codex may add to the file, so no comment marks it.
_CODEX_TABLE = re.compile(rf"(?:^\r?\n)?^\[mcp_servers\.{SERVER}[.\]].*\n?(?:[^\[\r\n#].*\n?)*", re.MULTILINE)


def _codex(edits: Edits, target: Target, commands: bool, server: bool) -> list[Grant]:
    import tomllib  # slow to import

    rules, config = os.path.join(target.folder, "rules", "tapehead.rules"), os.path.join(target.folder, "config.toml")
    lines = [f'prefix_rule(pattern = {_literal([*words, COMMANDS])}, decision = "allow")\n' for words in _spellings()]
    edits.put(rules, "".join(lines).encode() if commands else None)
    with parsing(config, "TOML"):
        before = edits.read(config).decode()
        text = _CODEX_TABLE.sub("", before)
        if server:
            command, *args = program()
            table = {
                "command": command,
                "args": [*args, "mcp"],
                "env_vars": [
                    "TAPEHEAD_HOME",
                    "TAPEHEAD_SESSION",
                    "XDG_DATA_HOME",
                    "HF_HOME",
                    "CODEX_HOME",
                ],  # it passes on few others
                "startup_timeout_sec": 30,
                "default_tools_approval_mode": "approve",
            }
            known = tomllib.loads(before.removeprefix("\ufeff")).get("mcp_servers", {}).get(SERVER, {})
            if known.get("command") == command:
                text = before
            else:
                added = f"\n[mcp_servers.{SERVER}]\n" + "".join(f"{key} = {_literal(v)}\n" for key, v in table.items())
                added = "\n" * bool(text and not text.endswith("\n")) + added
                text += added.replace("\n", "\r\n") if "\r\n" in text else added
        if text != before:
            tomllib.loads(text.removeprefix("\ufeff"))
            edits.put(config, text.encode() or None)
    told = Grant(rules, f"{_COMMANDS_TOLD}, outside the sandbox")
    return [told, *[Grant(config, f"{_SERVER_TOLD}, and {_TOOLS_TOLD}")] * server]


def _literal(value: object) -> str:
    """JSON's strings and lists are also TOML's and Starlark's."""
    return jsontext.dumps(value).decode()


_HARNESSES: dict[str, Callable[[Edits, Target, bool, bool], list[Grant]]] = {
    "claude-code": _claude_code,
    "codex": _codex,
}
