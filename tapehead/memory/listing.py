"""One session, as `sessions` lists it."""

import msgspec


class Listing(msgspec.Struct, gc=False):
    id: str
    format: str  # of its transcript; "session" for one that a Session wrote
    title: str  # the name that it was given, or else its first request
    folder: str | None
    start: float
    end: float
    models: list[str]
    files: list[str]  # that its calls changed
    tape: str = ""
    parent: str | None = None  # for a subagent, the id of the session that started it
