"""A quick look at the tapes that the index has not read to their ends: whose they are, and when they end."""

import os
import sqlite3
import time
from contextlib import suppress
from itertools import islice

import tapehead
from tapehead.memory.home import Home
from tapehead.memory.index import update
from tapehead.memory.index.sessions import SPAN_SIZE_MAX, Backlog, Span, Transcript

_SECONDS = 1.0
_LOOKS_MIN = 8  # however short the time
_LAST_FRAMES = 200  # that are searched for text
_FEW = 3  # frames with text, under which they are counted


def look(db: sqlite3.Connection, home: Home, session: str | None) -> Backlog:
    """Tapes that are named after `session`, or linked to it, come first, and then those that were written last."""
    deadline, found = time.monotonic() + _SECONDS, Backlog([], [])
    links = {os.fsdecode(name): linked for name, linked in db.execute("SELECT tape, session FROM links")}
    unread = [
        (bool(session and (session in name or session == links.get(name))), status.st_mtime, name)
        for name, status in update.unread(db, home.root)
    ]
    for number, (_, written, name) in enumerate(sorted(unread, reverse=True)):
        if number >= _LOOKS_MIN and time.monotonic() > deadline:
            found.spans.append(Span("", written, written, 0))  # no tape was written before its last turn
            break
        with suppress(tapehead.TapeError, OSError):  # the index will warn of it
            _add(found, home, os.path.join(home.root, name), links.get(name), update.frames_read(db, name))
    return found


def _add(found: Backlog, home: Home, path: str, linked: str | None, unread: int) -> None:
    from tapehead.memory import transcript  # slow to import, and most often the index has read everything
    from tapehead.transcripts import skip_damage

    with tapehead.open(path) as tape:
        identity = transcript.identify(tape)
        last = islice(tape.replay(reverse=True, on_damage=skip_damage), _LAST_FRAMES)
        times = list(islice((frame.time for frame in last if any(transcript.texts(tape, frame))), _FEW))
        session = linked or identity.session
        found.transcripts.append(
            Transcript(path, session, identity.is_subagent, max(times, default=None), None, unread)
        )
        if times and not (identity.is_subagent or home.is_elsewhere(identity.folder)):
            size = len(times) if len(times) < _FEW else min(len(tape), SPAN_SIZE_MAX)
            found.spans.append(Span(session, next(tape.replay(on_damage=skip_damage)).time, max(times), size))
