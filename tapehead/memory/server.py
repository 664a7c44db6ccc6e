"""Runs the MCP server. One process serves a whole session, so the embedding model loads once."""

from collections.abc import Callable

from tapehead.extras import require
from tapehead.memory.front import Memory


def serve_mcp(memory: Memory, parse_time: Callable[[str], float]) -> None:
    """Serve on standard input and output, until the input ends. `parse_time` reads the tools' since and until."""
    require("mcp.server.mcpserver", "mcp")
    from tapehead.memory.server_tools import build

    build(memory, parse_time).run("stdio")
