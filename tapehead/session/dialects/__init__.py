"""The message formats that a session can hold."""

from tapehead.session.dialects.anthropic import Anthropic
from tapehead.session.dialects.base import Dialect
from tapehead.session.dialects.chat import Chat
from tapehead.session.dialects.responses import Responses

DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (Chat(), Anthropic(), Responses())}
