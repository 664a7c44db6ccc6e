"""Messages on a tape: the context by replay, mending by appending, and deltas only live."""

from tapehead.session.core import Session
from tapehead.session.errors import CallStateError, MessageError, SessionError, UnknownCallError
from tapehead.session.items import Item, describe, history
from tapehead.session.ledger import Call
from tapehead.session.live import Listener, LiveEvent, Stream
from tapehead.session.loop import arun, run
from tapehead.session.state import Context

__all__ = [
    "Call",
    "CallStateError",
    "Context",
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
    "history",
    "run",
]
