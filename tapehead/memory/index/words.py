"""The full-text table. It holds each item's stems, and none of its text.

Before SQLite 3.43, a row leaves such a table only if it is given its terms again. The tape may be gone by then, so
they are read back from the table itself. That is why terms are stemmed before they go in: a stem's stem may differ.
"""

import sqlite3

from tapehead.memory.index import database
from tapehead.memory.index.terms import terms

_CACHED_MAX = 200_000
_stems: dict[str, str] = {}


def stems(db: sqlite3.Connection, words: list[str]) -> list[str]:
    """Each term's English stem, from FTS5's own stemmer."""
    global _stems
    known = _stems = _stems if len(_stems) < _CACHED_MAX else {}  # not cleared, since other threads read it
    if new := [word for word in set(words).difference(known) if word.isascii()]:
        db.execute("CREATE VIRTUAL TABLE IF NOT EXISTS temp.words USING fts5 (text, content='', tokenize=porter)")
        db.execute("CREATE VIRTUAL TABLE IF NOT EXISTS temp.stems USING fts5vocab (words, instance)")
        db.execute("INSERT INTO words (rowid, text) VALUES (1, ?)", (" ".join(new),))
        known.update({new[offset]: stem for stem, offset in db.execute("SELECT term, offset FROM stems")})
        db.execute("INSERT INTO words (words) VALUES ('delete-all')")
    return list(map(known.get, words, words))


def add(db: sqlite3.Connection, row: int | None, text: str) -> None:
    # No search asks for a phrase, and a term's places take fewer bytes when they lie together.
    db.execute("INSERT INTO search (rowid, terms) VALUES (?, ?)", (row, " ".join(sorted(stems(db, terms(text))))))


def note_deletion(db: sqlite3.Connection) -> None:
    """Note that items were deleted. No search finds them, but their words stay in the file until `sweep` runs."""
    database.set_setting(db, "unswept", "")


def sweep(db: sqlite3.Connection) -> None:
    """Take the words of deleted items out of the file. It reads the whole table, so one sweep serves many tapes."""
    if database.setting(db, "unswept") is None:
        return
    with database.transaction(db, write=True):
        db.execute("CREATE VIRTUAL TABLE IF NOT EXISTS temp.places USING fts5vocab (main, search, instance)")
        gone = "SELECT rowid FROM search EXCEPT SELECT id FROM items"
        held = dict(db.execute(f"SELECT doc, group_concat(term, ' ') FROM places WHERE doc IN ({gone}) GROUP BY doc"))
        rows = [(row, held.get(row, "")) for (row,) in db.execute(gone)]
        db.executemany("INSERT INTO search (search, rowid, terms) VALUES ('delete', ?, ?)", rows)
        db.execute("INSERT INTO search (search) VALUES ('optimize')")
        db.execute("DELETE FROM settings WHERE key = 'unswept'")
    database.shrink(db)


def merge(db: sqlite3.Connection) -> None:
    """Merge the table's segments. Each repeats the terms, and a search reads a piece of every one."""
    db.execute("INSERT INTO search (search, rank) VALUES ('merge', -2000)")
    database.shrink(db)
