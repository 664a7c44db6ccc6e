"""What goes into the index for each frame of a tape."""

import os
import sqlite3
from collections.abc import Callable
from typing import TYPE_CHECKING

from tapehead import Frame, Reader
from tapehead.format import encodable
from tapehead.memory import frames
from tapehead.memory.index import database, words
from tapehead.memory.index.database import MEMORY_TAPE
from tapehead.memory.text import split

if TYPE_CHECKING:
    from tapehead.session import Branches, Item

# What people said and chose to keep counts for more than what tools read and printed.
_WEIGHTS = {
    "decision": 15,
    "fix": 14,
    "note": 13,
    "user": 10,
    "assistant": 10,
    "summary": 10,
    "thinking": 7,
    "call": 6,
    "result": 6,
}
_SUPERSEDED_WEIGHT = 5
_TURNS = ("user", "assistant", "summary")
_UNTITLED = "SELECT 1 FROM tapes WHERE id = ? AND title IS NULL"
_SEEN = """
UPDATE tapes SET last_time = max(coalesce(last_time, ?1), ?1), compacted = coalesce(?2, compacted) WHERE id = ?3
"""


def secret_frames(db: sqlite3.Connection, name: bytes) -> list[int]:
    """The frames of a tape from which a `Masker` learns its secrets."""
    sql = "SELECT frame FROM secret_frames WHERE tape = (SELECT id FROM tapes WHERE name = ?) ORDER BY frame"
    return [frame for (frame,) in db.execute(sql, (name,))]


class Rows:
    """Writes the rows of one tape, which has this id and this name in the table `tapes`."""

    def __init__(self, db: sqlite3.Connection, id: int, name: bytes) -> None:
        self._db, self._id, self._name = db, id, name

    def set(self, **columns: object) -> None:
        """Change the tape's own row."""
        names = ", ".join(f"{name} = ?" for name in columns)
        self._db.execute(f"UPDATE tapes SET {names} WHERE id = ?", (*columns.values(), self._id))

    def set_title(self, tape: Reader) -> None:
        """If the session has been given a name, that replaces its first request as the title."""
        from tapehead.memory import transcript
        from tapehead.transcripts import title_of

        if name := title_of(tape):
            self.set(title=transcript.title(name, transcript.Masker(tape, secret_frames(self._db, self._name))))

    def add_record(self, frame: Frame, record: frames.Record | None) -> None:
        """Add a frame of the memory tape."""
        match record:
            case frames.Remember():
                if record.supersedes is not None:
                    change = f"superseded_by = ?, weight = {_SUPERSEDED_WEIGHT}, restored = NULL"
                    self._change_memory(record.supersedes, change, frame.seq)
                self._add(frame, record.kind, record.text, {"text": record.text, "session": record.session})
            case frames.Archive():
                self._change_memory(record.memory, "archived = ?", record.reason)
            case frames.Restore():
                self._change_memory(record.memory, "archived = NULL, restored = ?", frame.seq)
            case frames.Link():
                self._db.execute("REPLACE INTO links VALUES (?, ?)", (record.tape.encode(), record.session))
            case frames.Model():
                database.set_setting(self._db, "model", record.model or "")

    def transcript_adder(self, tape: Reader, start: int, branches: "Branches") -> Callable[[Frame], bool]:
        """A function that adds a transcript's frames, in order, from `start` on.

        It returns False if the tape must be read again, because text that was added earlier has proved to be secret.
        """
        from tapehead.memory import transcript  # slow to import, and most searches find nothing new
        from tapehead.session import describe

        if not transcript.is_identity_settled(tape, start):
            identity = transcript.identify(tape)
            self.set(key=identity.key, session=identity.session, child=identity.is_subagent, folder=identity.folder)
        self._note_taken_back(tape, start)
        masker = transcript.Masker(tape, secret_frames(self._db, self._name))
        sql = "SELECT coalesce(max(turn), 0) FROM items WHERE tape = ? AND turn IS NOT NULL"
        (turn,) = self._db.execute(sql, (self._id,)).fetchone()

        def is_own(item: "Item") -> bool:
            """Whether this is a call that runs tapehead, or its result, which may come in a later update."""
            key = (self._id, encodable(item.call_id or "").encode())
            if item.type == "call" and transcript.is_own(item):
                self._db.execute("REPLACE INTO own_calls VALUES (?, ?)", key)
                return True
            if item.type == "call":  # ids are used again
                self._db.execute("DELETE FROM own_calls WHERE tape = ? AND id = ?", key)
            sql = "SELECT 1 FROM own_calls WHERE tape = ? AND id = ?"
            return item.type == "result" and self._db.execute(sql, key).fetchone() is not None

        def add(frame: Frame) -> bool:
            nonlocal turn
            items = describe(tape, frame)
            if values := [value for _, text in transcript.texts_of(items) for value in masker.learn(text)]:
                self._db.execute("INSERT OR IGNORE INTO secret_frames VALUES (?, ?)", (self._id, frame.seq))
                if transcript.is_said_before(tape, frame.seq, values):
                    return False
            if branches.is_replaced(frame.seq):
                return True
            if branches.is_taken_back(frame.seq):  # what a call did has happened all the same
                items = [item for item in items if item.type in ("call", "result")]
            found = list(transcript.texts_of(item for item in items if not is_own(item)))
            turn += any(kind in _TURNS for kind, _ in found)
            for kind, text in found:
                if kind == "user" and self._db.execute(_UNTITLED, (self._id,)).fetchone():
                    self.set(title=transcript.title(text, masker))
                for offset, passage in split(masker.mask(text)):
                    place = {"start": offset, "size": len(passage), "turn": turn if kind in _TURNS else None}
                    self._add(frame, kind, passage, place)
                self._db.execute(_SEEN, (frame.time, frame.seq if kind == "summary" else None, self._id))
            return True

        return add

    def _note_taken_back(self, tape: Reader, start: int) -> None:
        """Later tapes are asked again, since they may have been read before this one had the frames that they name."""
        from tapehead.transcripts import later_reverts, taken_back_by

        def name(path: str) -> bytes:
            return os.path.join(os.path.dirname(self._name), os.fsencode(os.path.basename(path)))

        sql = "REPLACE INTO taken_back SELECT id, ?, ? FROM tapes WHERE name = ?"
        for by, taken in (later_reverts(tape) | ({} if start else {tape.path: taken_back_by(tape)})).items():
            self._db.executemany(sql, [(name(path), first, name(by)) for path, first in taken.items()])

    def _add(self, frame: Frame, kind: str, text: str, columns: dict[str, object]) -> None:
        values = (self._id, frame.seq, kind, frame.time, database.digest(text.encode()), _WEIGHTS[kind])
        names, marks = ", ".join(columns), ", ?" * len(columns)
        sql = f"INSERT INTO items (tape, frame, kind, time, digest, weight, {names}) VALUES (?, ?, ?, ?, ?, ?{marks})"
        words.add(self._db, self._db.execute(sql, (*values, *columns.values())).lastrowid, text)

    def _change_memory(self, memory: int, change: str, value: object) -> None:
        self._db.execute(f"UPDATE items SET {change} WHERE tape = ? AND frame = ?", (value, MEMORY_TAPE, memory))
