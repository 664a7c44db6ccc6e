"""Lets each harness's agent remember and recall without being asked: by three commands, and by the MCP server."""

import os
import re
import shlex
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NamedTuple

from tapehead.format import jsontext
from tapehead.memory.hooks.files import Edits, member, parsing
from tapehead.memory.hooks.injection import program
from tapehead.memory.item import RefusedError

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
    """The ways in which an agent may run tapehead. It is told the whole path, and may shorten it."""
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
                if not (server and target.project):  # only a project's own servers need enabling
                    enabled[:] = [name for name in enabled if name != SERVER]
                elif SERVER not in enabled:
                    enabled.append(SERVER)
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
    grants = [Grant(path, told) for path in target.settings]
    return [*grants, Grant(listing, _SERVER_TOLD)] if server else grants


# The server's table, from its header to its last setting. Blank lines and comments after that belong to the next table.
# Codex may add to the file, so no comment marks where the table ends.
_CODEX_TABLE = re.compile(
    rf"""(?:^\r?\n)? ^[ \t]* \[mcp_servers\.{SERVER}[.\]].*\n?
    (?: (?:[ \t]*+(?:\#.*)?\r?\n)*+ [ \t]*+[^\[\s#].*\n? )*""",
    re.MULTILINE | re.VERBOSE,
)
# Codex passes few variables on to a server unless they are named.
_CODEX_VARIABLES = ("TAPEHEAD_HOME", "TAPEHEAD_SESSION", "XDG_DATA_HOME", "HF_HOME", "CODEX_HOME")


def _codex(edits: Edits, target: Target, commands: bool, server: bool) -> list[Grant]:
    rules, config = os.path.join(target.folder, "rules", "tapehead.rules"), os.path.join(target.folder, "config.toml")
    lines = [f'prefix_rule(pattern = {_literal([*words, COMMANDS])}, decision = "allow")\n' for words in _spellings()]
    edits.put(rules, "".join(lines).encode() if commands else None)
    with parsing(config, "TOML"):
        before = edits.read(config).decode()
        after = _with_server(before) if server else _CODEX_TABLE.sub("", before)
        if after != before:
            # The file is edited as text, to keep its comments and layout, so check that nothing else has changed.
            if _server_and_rest(after)[1] != _server_and_rest(before)[1]:
                raise RefusedError(
                    f"its [mcp_servers.{SERVER}] cannot be changed without changing other settings.",
                    config,
                    hint="Remove that part by hand, and try again.",
                )
            edits.put(config, after.encode() or None)
    grants = [Grant(rules, f"{_COMMANDS_TOLD}, outside the sandbox")]
    return [*grants, Grant(config, f"{_SERVER_TOLD}, and {_TOOLS_TOLD}")] if server else grants


def _with_server(config: str) -> str:
    """Codex's settings with a table for this installation's server. One that is there already stays as it is."""
    command, *args = program()
    if _server_and_rest(config)[0].get("command") == command:
        return config
    table = {
        "command": command,
        "args": [*args, "mcp"],
        "env_vars": _CODEX_VARIABLES,
        "startup_timeout_sec": 30,
        "default_tools_approval_mode": "approve",
    }
    text = _CODEX_TABLE.sub("", config)
    added = f"\n[mcp_servers.{SERVER}]\n" + "".join(f"{key} = {_literal(value)}\n" for key, value in table.items())
    if text and not text.endswith("\n"):
        added = "\n" + added
    return text + (added.replace("\n", "\r\n") if "\r\n" in text else added)


def _server_and_rest(config: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The server's table in Codex's settings, and all the other settings."""
    import tomllib  # slow to import

    settings = tomllib.loads(config.removeprefix("\ufeff"), parse_float=str)  # nan would not equal itself
    servers = settings.setdefault("mcp_servers", {})
    if not isinstance(servers, dict) or not isinstance(own := servers.pop(SERVER, {}), dict):
        raise ValueError(f'"mcp_servers.{SERVER}" is not a table')
    return own, settings


def _literal(value: object) -> str:
    """JSON's strings and lists are also TOML's and Starlark's."""
    return jsontext.dumps(value).decode()


_HARNESSES: dict[str, Callable[[Edits, Target, bool, bool], list[Grant]]] = {
    "claude-code": _claude_code,
    "codex": _codex,
}
