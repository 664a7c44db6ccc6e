"""The message formats that a session can hold."""

from tapehead.messages.dialects.anthropic import Anthropic
from tapehead.messages.dialects.base import Dialect
from tapehead.messages.dialects.chat import Chat
from tapehead.messages.dialects.responses import Responses

DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (Chat(), Anthropic(), Responses())}
