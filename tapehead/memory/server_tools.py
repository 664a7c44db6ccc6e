"""The MCP server's tools. Importing this needs the `mcp` extra."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

import tapehead
from tapehead.format import encodable
from tapehead.memory import archive, index
from tapehead.memory.front import Memory
from tapehead.memory.handover import item_line
from tapehead.memory.home import Home, no_progress, session_id
from tapehead.memory.hooks import SERVER, keep_running
from tapehead.memory.item import Item, utc
from tapehead.memory.recalled import CLOSE, OPEN, hit_line
from tapehead.memory.text import PASSAGE_SIZE, PER_TOKEN, clip, excerpt, weight
from tapehead.scrub import mask

TOKENS_MAX = 4000  # of one answer
_HIT_SIZE = 600
_READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_APPENDS = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)

Time = Annotated[str | None, Field(description="An age such as 12h or 7d, or a date such as 2026-03-01T09:30.")]
Count = Annotated[int, Field(ge=1, le=50)]


def build(memory: Memory, parse_time: Callable[[str], float]) -> MCPServer[Any]:
    """`parse_time` gives the Unix time of a text, or raises ValueError."""
    server: MCPServer[Any] = MCPServer(SERVER, version=tapehead.__version__, log_level="WARNING")

    home = Home(memory.root, lambda _: None, no_progress)

    def when(text: str | None) -> float | None:
        return parse_time(text) if text else None

    def titles(items: list[Item]) -> list[str]:
        return index.read(home, lambda found: list(map(found.title, items)), only_memories=True)

    @server.tool(annotations=_READS, structured_output=False)
    def recall(
        query: str, limit: Count = 10, since: Time = None, until: Time = None, session: str | None = None
    ) -> str:
        """Search this project's memories and earlier sessions, best first. The query is plain text."""
        with _as_tool_errors():
            hits = memory.recall(query, limit=limit, since=when(since), until=when(until), session=session)
            words = index.query_terms(query)
            shown = (excerpt(mask(hit.text), words, _HIT_SIZE) for hit in hits)
            return _labelled(list(map(hit_line, hits, titles(hits), shown)))

    @server.tool(annotations=_READS, structured_output=False)
    def around(id: str, count: Annotated[int, Field(ge=0, le=5)] = 3) -> str:
        """Read a hit in full, with `count` passages before it and after it. `id` is the first word of its label."""
        with _as_tool_errors():
            items = memory.around(id, count=count)
            size = PASSAGE_SIZE * (2 * count + 1) // len(items) if len(items) > 1 else TOKENS_MAX - 200
            return _labelled([hit_line(item, "", clip(mask(item.text), max(size, 200))) for item in items])

    @server.tool(annotations=_APPENDS, structured_output=False)
    def remember(
        context: Context[Any, Any],
        text: str,
        kind: Literal["decision", "fix", "note"] = "note",
        supersedes: Annotated[str | None, Field(description="The id of the memory that this one replaces.")] = None,
    ) -> str:
        """Record a decision, a fix or a note for later sessions. Every new session is told the standing decisions."""
        with _as_tool_errors():
            item = memory.remember(text, kind=kind, supersedes=supersedes, session=_caller(context))
            return f"Remembered {item.kind} {item.id}."

    @server.tool(annotations=_READS, structured_output=False)
    def handover(context: Context[Any, Any], session: str | None = None, since: Time = None, until: Time = None) -> str:
        """Sum up a session, by default this one; or else what all sessions did in a window of time."""
        with _as_tool_errors():
            if (given := session) and given != _caller(context):  # the agent would not see a mere warning
                session = index.read(home, lambda found: found.session_named(encodable(given)))
            session = session or (None if since else _caller(context))
            if session and session == _caller(context) != session_id():  # `handover` goes by the environment alone
                keep_running(home, session)
            found = memory.handover(session=session, since=when(since), until=when(until))
            groups = ("decisions", "fixes", "rest")
            masked: Any = {name: [it._replace(text=mask(it.text)) for it in getattr(found, name)] for name in groups}
            return _labelled([line.text for line in found._replace(**masked).fit(TOKENS_MAX - 100).lines()])

    @server.tool(annotations=_READS, structured_output=False)
    def sessions(limit: Count = 20, since: Time = None, until: Time = None, file: str | None = None) -> str:
        """List this project's sessions, newest first. `file` keeps those that changed that file."""
        with _as_tool_errors():
            roots = [memory.root] if memory.exists() else []
            found = archive.sessions(roots, since=when(since), until=when(until), file=file)
            own = [each for each in found if each.parent is None][:limit]
            return _labelled([item_line(f"[{each.id}, {each.format}, {utc(each.end)}]", each.title) for each in own])

    return server


def _caller(context: Context[Any, Any]) -> str | None:
    """Codex names its session in each request. Claude Code names it in the server's environment."""
    thread = dict(context.request_context.meta or {}).get("threadId")
    return session_id() or (thread if isinstance(thread, str) else None)


@contextmanager
def _as_tool_errors() -> Iterator[None]:
    """The SDK hides the message of any other error from the model."""
    try:
        yield
    except (tapehead.TapeError, OSError, ValueError) as error:
        raise ToolError(clip(str(error), 1000)) from error


def _labelled(lines: list[str]) -> str:
    room = (TOKENS_MAX - 50) * PER_TOKEN
    kept = [line for line in lines if (room := room - weight(line)) >= 0]
    more = f"[left out: {len(lines) - len(kept)} more]\n" if len(kept) < len(lines) else ""
    return f"{OPEN}{''.join(kept)}{more}{CLOSE}" if lines else "Nothing found."
