"""What each session already has in its context. No tape records this, so a new index lets an item come once more."""

import sqlite3
import time

from tapehead.memory.index.database import MEMORY_TAPE, transaction
from tapehead.memory.index.search import Hit

_KEPT_SECONDS = 30 * 86400.0
_START = b""  # in place of a tape's name, marks when a session's context last began anew
_IN_OWN_WORDS = """
SELECT 1 FROM items INDEXED BY items_by_digest CROSS JOIN transcripts ON transcripts.id = tape
WHERE (tape = 0 OR turn IS NOT NULL) AND digest = :digest
    AND transcripts.session = :session AND NOT child AND frame >= coalesce(compacted, 0)
"""
_REMEMBERED = """
SELECT 1 FROM items WHERE id = :row AND session = :session
    AND time >= coalesce((SELECT time FROM shown WHERE session = :session AND name = x''), 0)
"""
_INJECTED = "SELECT 1 FROM shown WHERE session = :session AND name = :name AND frame = -:back"


def has(db: sqlite3.Connection, session: str, hit: Hit) -> bool:
    """Whether the session was given this, said it or remembered it, since its last compaction."""
    sql = f"{_INJECTED} UNION ALL {_REMEMBERED if hit.tape == MEMORY_TAPE else _IN_OWN_WORDS}"
    return db.execute(sql, hit._asdict() | {"session": session}).fetchone() is not None


def note(db: sqlite3.Connection, session: str, places: list[tuple[bytes, int]], *, anew: bool) -> None:
    """The session was given these frames of these tapes. With `anew`, it has lost all that it had before."""
    now = time.time()
    with transaction(db, write=True):
        if anew:
            db.execute("DELETE FROM shown WHERE session = ? OR time < ?", (session, now - _KEPT_SECONDS))
        rows = [(session, *place, now) for place in [*places, *[(_START, 0)] * anew]]
        db.executemany("REPLACE INTO shown VALUES (?, ?, ?, ?)", rows)
