"""The message formats that a session can hold."""

from tapehead.messages.dialects.anthropic import Anthropic
from tapehead.messages.dialects.anthropic_request import is_signed_summary
from tapehead.messages.dialects.base import (
    NOTHING,
    ContextMessage,
    Dialect,
    Draft,
    Found,
    Malformed,
    Request,
    Tool,
    check_content,
    text_of,
    tool_name,
    without,
)
from tapehead.messages.dialects.chat import Chat
from tapehead.messages.dialects.responses import Responses

__all__ = [
    "DIALECTS",
    "NOTHING",
    "ContextMessage",
    "Dialect",
    "Draft",
    "Found",
    "Malformed",
    "Request",
    "Tool",
    "check_content",
    "is_signed_summary",
    "text_of",
    "tool_name",
    "without",
]

DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (Chat(), Anthropic(), Responses())}
