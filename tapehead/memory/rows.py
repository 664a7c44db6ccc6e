"""Items out of the index."""

import os
import sqlite3
from collections.abc import Iterator

from tapehead.memory import database
from tapehead.memory.database import MEMORY_TAPE
from tapehead.memory.item import Item, Source, memory_id, transcript_id

STANDING = "archived IS NULL AND superseded_by IS NULL"

_SELECT = """
SELECT items.tape, name, frame, kind, time, digest, superseded_by, archived,
    coalesce(items.session, links.session, tapes.session),
    (SELECT CAST(text AS BLOB) FROM search WHERE rowid = items.id)
FROM items CROSS JOIN tapes ON tapes.id = items.tape LEFT JOIN links ON links.tape = name AND tapes.id != 0
"""


def select(db: sqlite3.Connection, home: str, where: str, *values: object) -> Iterator[Item]:
    for tape, name, frame, kind, time, digest, newer, reason, session, data in db.execute(
        f"{_SELECT} WHERE {where}", values
    ):
        # SQLite has no checksums, and a wrong memory is worse than a slow answer.
        if data is None or database.digest(data) != digest:
            raise sqlite3.DatabaseError("a text has changed")
        source = Source(os.path.join(home, os.fsdecode(name)), frame)
        id = memory_id(frame) if tape == MEMORY_TAPE else transcript_id(source)
        yield Item(id, kind, data.decode(), session, time, source, newer and memory_id(newer), reason)


def memories(db: sqlite3.Connection, home: str, where: str, *values: object, limit: int = -1) -> Iterator[Item]:
    """The memories that meet a condition, newest first."""
    return select(db, home, f"items.tape = {MEMORY_TAPE} AND {where} ORDER BY frame DESC LIMIT ?", *values, limit)


def count(db: sqlite3.Connection, where: str = "1", *values: object) -> int:
    return int(db.execute(f"SELECT count(*) FROM items WHERE {where}", values).fetchone()[0])


def linked(db: sqlite3.Connection, name: str) -> str | None:
    row = db.execute("SELECT session FROM links WHERE tape = ?", (os.fsencode(name),)).fetchone()
    return None if row is None else str(row[0])


def newest_text(db: sqlite3.Connection, home: str) -> str:
    """The last thing that a user asked or someone remembered."""
    where = "(items.tape = 0 OR kind = 'user') AND archived IS NULL"
    order = "ORDER BY time DESC, frame DESC, digest LIMIT 1"
    return next(
        (item.text for item in select(db, home, f"items.id = (SELECT id FROM items WHERE {where} {order})")), ""
    )
