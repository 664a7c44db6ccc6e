"""What the index tells of sessions and their tapes."""

import msgspec

SPAN_SIZE_MAX = 200


class Transcript(msgspec.Struct):
    """What the index knows of a session's tape."""

    path: str
    session: str
    is_subagent: bool
    last_time: float | None  # None if it has no text that can be read
    compacted: int | None  # the frame of its last summary
    unread: int | None = None  # the frame from which the index has not read it


class Span(msgspec.Struct):
    """When a session was at work."""

    session: str  # empty for work that nobody has looked at yet
    first: float
    last: float
    size: int  # its frames that have text, up to SPAN_SIZE_MAX. A memory counts as three


class Backlog(msgspec.Struct):
    """The tapes that the index has yet to read, and their sessions."""

    transcripts: list[Transcript]
    spans: list[Span]
