"""The transcript formats, one file each. Nothing outside this package names a harness's fields, tools or tags."""

from tapehead.transcripts.formats.base import Action, Format, Hooks, Link, Outcome, SessionInfo, Usage, counts
from tapehead.transcripts.formats.openai_chat import is_chat_message, is_tool_list, tools_events
from tapehead.transcripts.formats.registry import (
    CHAT,
    FORMATS,
    REGISTERED,
    format_named,
    format_of,
    harnesses,
    register,
)

__all__ = [
    "CHAT",
    "FORMATS",
    "REGISTERED",
    "Action",
    "Format",
    "Hooks",
    "Link",
    "Outcome",
    "SessionInfo",
    "Usage",
    "counts",
    "format_named",
    "format_of",
    "harnesses",
    "is_chat_message",
    "is_tool_list",
    "register",
    "tools_events",
]
