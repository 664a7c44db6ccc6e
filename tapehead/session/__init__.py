"""Messages on a tape: the context by replay, mending by appending, and deltas only live."""

from tapehead.messages import Call, Context
from tapehead.session.calls import every_call
from tapehead.session.errors import CallStateError, MessageError, SessionError, UnknownCallError
from tapehead.session.frames import REWIND, session_kinds
from tapehead.session.items import History, Item, describe, describe_context, describe_message, history
from tapehead.session.live import Listener, LiveEvent, Stream
from tapehead.session.loop import arun, run
from tapehead.session.session import Session

__all__ = [
    "REWIND",
    "Call",
    "CallStateError",
    "Context",
    "History",
    "Item",
    "Listener",
    "LiveEvent",
    "MessageError",
    "Session",
    "SessionError",
    "Stream",
    "UnknownCallError",
    "arun",
    "describe",
    "describe_context",
    "describe_message",
    "every_call",
    "history",
    "run",
    "session_kinds",
]
