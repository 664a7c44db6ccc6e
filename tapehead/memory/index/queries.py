"""`Index`: all that the rest of the package can ask of the database."""

import math
import os
import sqlite3
from collections import defaultdict
from contextlib import suppress

from tapehead.format import jsontext
from tapehead.memory.embedder import Embedder
from tapehead.memory.home import Home
from tapehead.memory.index import backlog, database, passages, ranking, relevance, shown, update, vectors, words
from tapehead.memory.index.database import MEMORY_TAPE, SAID, transaction
from tapehead.memory.index.rows import secret_frames
from tapehead.memory.index.search import Within
from tapehead.memory.index.sessions import SPAN_SIZE_MAX, Backlog, Span, Transcript
from tapehead.memory.item import Item, Source, memory_id, transcript_id
from tapehead.memory.session_ids import whole_id

_ITEMS = """
SELECT items.id, name, frame, start, items.size, digest, CAST(text AS BLOB), kind, time, superseded_by, archived,
    coalesce(items.session, links.session, tapes.session)
FROM items CROSS JOIN tapes ON tapes.id = items.tape LEFT JOIN links ON links.tape = name AND tapes.id != 0
"""
_TITLE = """
SELECT title FROM tapes JOIN transcripts USING (id, name)
WHERE title IS NOT NULL AND (name = ?1 OR transcripts.session = ?2) ORDER BY transcripts.child, name != ?1, name LIMIT 1
"""
_IS_WANTED = "session NOT IN (SELECT value FROM json_each(?1))"
_RECENT_SESSIONS = f"""
SELECT session, min(first), max(last), sum(size) FROM (
    SELECT session, (SELECT time FROM items WHERE tape = recent.id ORDER BY frame LIMIT 1) AS first, last_time AS last,
        (SELECT count(*) FROM (SELECT DISTINCT frame FROM items WHERE tape = recent.id LIMIT {SPAN_SIZE_MAX})) AS size
    FROM (SELECT * FROM transcripts WHERE last_time IS NOT NULL AND NOT child AND {_IS_WANTED}
        ORDER BY last_time DESC, name LIMIT 30) AS recent
    UNION ALL SELECT * FROM (SELECT session, time, time, 3 FROM items INDEXED BY items_by_time
        WHERE {SAID} AND (tape = 0) = 1 AND session IS NOT NULL AND {_IS_WANTED}
        ORDER BY time DESC, frame DESC LIMIT 30)
) GROUP BY session ORDER BY 3 DESC, 1
"""
_NEWEST_TEXT = """items.id = (SELECT id FROM items WHERE (tape = 0 OR kind = 'user') AND archived IS NULL
    ORDER BY time DESC, frame DESC, digest LIMIT 1)"""
_UNEMBEDDED = f"FROM items LEFT JOIN vectors USING (digest) WHERE {SAID} AND model IS NOT ?"
_STALE_VECTORS = f"vectors WHERE digest NOT IN (SELECT digest FROM items WHERE {SAID})"


class Index:
    """One connection to a store's index. Tapes are named by their paths, and deadlines are on the monotonic clock."""

    def __init__(self, db: sqlite3.Connection, home: Home) -> None:
        self._db, self.home = db, home

    def update_memories(self, deadline: float = math.inf) -> bool:
        """Take in the memory tape, and say whether there was time for all of it."""
        return update.memories(self._db, self.home.root, deadline)

    def update(self, deadline: float = math.inf) -> None:
        update.everything(self._db, self.home.root, deadline, self.home.progress)

    def update_if_new_tapes(self, deadline: float) -> None:
        """Update only if a tape has come, gone or been replaced. Finding that none has costs one stat."""
        if update.has_new_tapes(self._db, self.home.root):
            with suppress(sqlite3.OperationalError):  # busy: another process is indexing them
                update.everything(self._db, self.home.root, deadline)

    def backlog(self, session: str | None) -> Backlog:
        """What an update had no time for. The tapes of `session` are looked at first."""
        return backlog.look(self._db, self.home, session)

    def optimize(self) -> None:
        words.merge(self._db)

    def search(self, query: str, limit: int, within: Within, embedder: Embedder | None) -> list[Item]:
        with transaction(self._db, write=False):
            hits = ranking.best(self._db, query, limit, within, embedder)
            return list(self._rows([hit.row for hit in hits]).values())

    def bearing(self, topic: list[str], session: str | None, limit: int) -> list[Item]:
        """What bears on a prompt and is new to the session. The index may lag, so it checks the tapes of its hits."""
        with transaction(self._db, write=False):
            hits = relevance.bearing(self._db, topic)
            hits = [hit for hit in hits if not (session and shown.has(self._db, session, hit))]
            memories = [hit for hit in hits if hit.tape == MEMORY_TAPE]
            messages = [hit for hit in hits if hit.tape != MEMORY_TAPE][:limit]
            tapes = {hit.tape for hit in memories + messages}
            stale = {tape for tape in tapes if not update.is_still_true(self._db, self.home.root, tape)}
            return list(self._rows([hit.row for hit in memories + messages if hit.tape not in stale]).values())

    def note_shown(self, session: str, sources: list[Source], *, anew: bool) -> None:
        shown.note(self._db, session, [(self._name(tape), frame) for tape, frame in sources], anew=anew)

    def title(self, item: Item) -> str:
        """The title of an item's session; empty if it has none."""
        return next((title for (title,) in self._db.execute(_TITLE, (self._name(item.source.tape), item.session))), "")

    def around(self, path: str, frame: int, count: int) -> list[Item]:
        """A frame's passages, with `count` before them and `count` after."""
        sides = (
            "< :frame ORDER BY frame DESC, id DESC LIMIT :count",
            "= :frame",
            "> :frame ORDER BY frame, id LIMIT :count",
        )
        sql = "SELECT id FROM items WHERE tape = (SELECT id FROM tapes WHERE name = :name) AND frame "
        values = {"name": self._name(path), "frame": frame, "count": count}
        return list(self._rows(sorted(id for side in sides for (id,) in self._db.execute(sql + side, values))).values())

    def memory(self, frame: int | None) -> Item | None:
        return next(iter(self._memories("frame = ?", frame)), None)

    def memories(self, *, archived: bool) -> list[Item]:
        """The memories that are archived, or those that are not. Newest first, as all lists of memories are."""
        return self._memories("archived IS NOT NULL" if archived else "archived IS NULL")

    def standing(
        self,
        kind: str,
        *,
        session: str | None = None,
        since: float | None = None,
        until: float | None = None,
        limit: int = -1,
    ) -> tuple[list[Item], int]:
        """The memories of a kind that are neither archived nor superseded, and how many `limit` leaves out."""
        given = {"kind = ?": kind, "items.session = ?": session, "time >= ?": since, "time < ?": until}
        tests = {test: value for test, value in given.items() if value is not None}
        where = " AND ".join([*tests, "archived IS NULL AND superseded_by IS NULL"])
        found = self._memories(where, *tests.values(), limit=limit)
        if len(found) != limit:
            return found, 0
        return found, self._count(f"items WHERE tape = 0 AND {where}", *tests.values()) - limit

    def restored_frames(self) -> set[int]:
        return {frame for (frame,) in self._db.execute("SELECT frame FROM items WHERE tape = 0 AND restored")}

    def last_remembered(self, session: str) -> float | None:
        sql = "SELECT max(time) FROM items WHERE tape = 0 AND session = ?"
        time: float | None = self._db.execute(sql, (session,)).fetchone()[0]
        return time

    def recent_sessions(self, without: set[str]) -> list[Span]:
        """Sessions, the last active first. Subagents do not count: some start before the user has said anything."""
        return [Span(*row) for row in self._db.execute(_RECENT_SESSIONS, (jsontext.dumps(list(without)).decode(),))]

    def sessions_elsewhere(self) -> set[str]:
        """The sessions of other projects."""
        if self.home.is_foreign is None:
            return set()
        rows = self._db.execute("SELECT session, folder FROM transcripts WHERE NOT child")
        return {session for session, folder in rows if self.home.is_elsewhere(folder)}

    def session_named(self, given: str) -> str:
        """As `whole_id`, among the sessions that have a tape or a memory. A subagent's id is its tape's key."""
        sql = """SELECT session FROM transcripts UNION SELECT key FROM transcripts WHERE child
            UNION SELECT session FROM items WHERE tape = 0"""
        keys = {key for (key,) in self._db.execute("SELECT key FROM transcripts")}
        return whole_id(given, {id for (id,) in self._db.execute(sql) if id}, keys)

    def newest_text(self) -> str:
        """The last thing that a user asked or someone remembered."""
        return next((item.text for item in self._items(_NEWEST_TEXT).values()), "")

    def transcripts(self, session: str | None = None) -> list[Transcript]:
        """Those of a session, which a tape's key can name too, or else all. They are sorted by name."""
        return self._transcripts("?1 IS NULL OR ?1 IN (session, key)", session)

    def session_of(self, path: str) -> str | None:
        rows = self._db.execute("SELECT session FROM transcripts WHERE name = ?", (self._name(path),))
        return next((session for (session,) in rows), None)

    def damaged_frames(self, path: str) -> list[range]:
        return update.damaged_frames(self._db, self._name(path))

    def secret_frames(self, path: str) -> list[int]:
        """The frames that a `Masker` needs."""
        return secret_frames(self._db, self._name(path))

    def problems(self) -> dict[str, str]:
        """A warning for each tape that could not be read in full, by its path."""
        found = {}
        for name, problem, torn in self._db.execute(
            "SELECT name, problem, torn FROM tapes WHERE problem IS NOT NULL OR torn IS NOT NULL ORDER BY name"
        ):
            tail = f'ends in a torn tail with {torn} whole frames, which are left out. Run "tapehead recover" on it.'
            found[self._path(name)] = f"{self._path(name)}: {problem or tail}"
        return found

    def item_count(self) -> int:
        return self._count("items")

    def tape_count(self) -> int:
        return self._count("tapes WHERE bookmark IS NOT NULL")

    def model(self) -> str | None:
        """The embedding model: None if none was ever chosen, and empty if embeddings are turned off."""
        return database.setting(self._db, "model")

    def embedding_health(self, embedder: Embedder) -> tuple[int, int, int]:
        """The number of vectors that are missing, that have outlived their text, and that another model made."""
        sql = f"SELECT count(DISTINCT digest) FILTER (WHERE model IS NULL), count(DISTINCT digest) {_UNEMBEDDED}"
        missing, lacking = self._db.execute(sql, (embedder.fingerprint,)).fetchone()
        return missing, self._count(_STALE_VECTORS), lacking - missing

    def unembedded(self, embedder: Embedder) -> list[int]:
        """An id for each text that has no vector from this model: memories first, and the newest first."""
        sql = f"SELECT id {_UNEMBEDDED} GROUP BY digest ORDER BY tape != 0, time DESC"
        return [id for (id,) in self._db.execute(sql, (embedder.fingerprint,))]

    def embed(self, embedder: Embedder, ids: list[int]) -> None:
        texts = {item.text: vectors.pieces(item.text) for item in self._rows(ids).values()}
        embedded = iter(embedder.embed_all([piece for pieces in texts.values() for piece in pieces]))
        made = [
            (database.digest(text.encode()), embedder.fingerprint, b"".join(next(embedded) for _ in pieces))
            for text, pieces in texts.items()
        ]
        if made:
            with transaction(self._db, write=True):
                self._db.executemany("REPLACE INTO vectors VALUES (?, ?, ?)", made)

    def drop_stale_vectors(self) -> None:
        self._db.execute(f"DELETE FROM {_STALE_VECTORS}")

    def _rows(self, rows: list[int]) -> dict[int, Item]:
        """The items of these rows, in this order, without those that their tapes no longer have."""
        found = self._items(f"items.id IN ({', '.join(map(str, rows))})")
        return {row: found[row] for row in rows if row in found}

    def _items(self, where: str, *values: object) -> dict[int, Item]:
        rows = self._db.execute(f"{_ITEMS} WHERE {where}", values).fetchall()
        wanted = defaultdict[bytes, list[passages.Place]](list)
        for row in rows:
            if row[3] is not None:
                wanted[row[1]].append(passages.Place(*row[2:6]))
        read = {
            name: passages.read(self._path(name), places, secret_frames(self._db, name))
            for name, places in wanted.items()
        }
        items = {}
        for row, name, frame, start, size, digest, data, kind, time, newer, reason, session in rows:
            source = Source(self._path(name), frame)
            if start is not None:
                if text := read[name].get(passages.Place(frame, start, size, digest)):
                    items[row] = Item(transcript_id(source), kind, text, session, time, source)
            # SQLite has no checksums, and a wrong memory is worse than a slow answer.
            elif data is None or database.digest(data) != digest:
                raise sqlite3.DatabaseError("a text has changed")
            else:
                newer = newer and memory_id(newer)
                items[row] = Item(memory_id(frame), kind, data.decode(), session, time, source, newer, reason)
        return items

    def _memories(self, where: str, *values: object, limit: int = -1) -> list[Item]:
        where = f"items.tape = {MEMORY_TAPE} AND {where} ORDER BY frame DESC LIMIT ?"
        return list(self._items(where, *values, limit).values())

    def _transcripts(self, where: str, value: object) -> list[Transcript]:
        sql = f"SELECT name, session, child, last_time, compacted FROM transcripts WHERE {where} ORDER BY name"
        return [Transcript(self._path(name), *fields) for name, *fields in self._db.execute(sql, (value,))]

    def _count(self, rows: str, *values: object) -> int:
        return int(self._db.execute(f"SELECT count(*) FROM {rows}", values).fetchone()[0])

    def _path(self, name: bytes) -> str:
        return os.path.join(self.home.root, os.fsdecode(name))

    def _name(self, path: str) -> bytes:
        return os.fsencode(os.path.relpath(path, self.home.root))
