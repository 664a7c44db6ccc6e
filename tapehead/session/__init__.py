"""Conversations on tapes: record and resume one, run the agent loop, and read what happened. See docs/sessions.md."""

from tapehead.messages import Call, Context
from tapehead.session.branches import Branches
from tapehead.session.calls import every_call
from tapehead.session.drivers import current_call
from tapehead.session.errors import CallStateError, MessageError, PlaybackError, SessionError, UnknownCallError
from tapehead.session.frames import session_kinds
from tapehead.session.items import Item, describe_context
from tapehead.session.live import Listener, LiveEvent, Stream
from tapehead.session.loop import arun, run
from tapehead.session.outcomes import changed_files, last_trouble, trouble, without_colour
from tapehead.session.playback import Playback
from tapehead.session.reading import History, describe, history
from tapehead.session.session import DialectName, Session
from tapehead.session.usage import Response, precedence, responses

__all__ = [
    "Branches",
    "Call",
    "CallStateError",
    "Context",
    "DialectName",
    "History",
    "Item",
    "Listener",
    "LiveEvent",
    "MessageError",
    "Playback",
    "PlaybackError",
    "Response",
    "Session",
    "SessionError",
    "Stream",
    "UnknownCallError",
    "arun",
    "changed_files",
    "current_call",
    "describe",
    "describe_context",
    "every_call",
    "history",
    "last_trouble",
    "precedence",
    "responses",
    "run",
    "session_kinds",
    "trouble",
    "without_colour",
]
