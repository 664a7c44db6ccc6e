"""Messages as values, with no I/O: events, calls and their results, and the providers' dialects."""

from tapehead.messages.calls import PENDING, RUNNABLE, Call, Ledger, Request, closed, encode_states, is_answered
from tapehead.messages.context import Context, State, parse, substitute
from tapehead.messages.dialects import DIALECTS
from tapehead.messages.dialects.base import NOTHING, Dialect, Found, Malformed, check_content, text_of, tool_name
from tapehead.messages.events import (
    Aborted,
    CallKey,
    CallState,
    Change,
    Compaction,
    Configure,
    Event,
    Json,
    Lost,
    Message,
    Replace,
    Restart,
    Rewind,
)
from tapehead.messages.values import SCRUB_MARKER, clean, encode, is_blank, json_text

__all__ = [
    "DIALECTS",
    "NOTHING",
    "PENDING",
    "RUNNABLE",
    "SCRUB_MARKER",
    "Aborted",
    "Call",
    "CallKey",
    "CallState",
    "Change",
    "Compaction",
    "Configure",
    "Context",
    "Dialect",
    "Event",
    "Found",
    "Json",
    "Ledger",
    "Lost",
    "Malformed",
    "Message",
    "Replace",
    "Request",
    "Restart",
    "Rewind",
    "State",
    "check_content",
    "clean",
    "closed",
    "encode",
    "encode_states",
    "is_answered",
    "is_blank",
    "json_text",
    "parse",
    "substitute",
    "text_of",
    "tool_name",
]
