"""Bring the index up to date with the tapes.

What the index holds depends only on the tapes, never on the order or the steps in which they were read.
"""

import math
import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeAlias

import tapehead
from tapehead import Frame, Reader
from tapehead.memory import database, frames
from tapehead.memory import home as layout
from tapehead.memory.database import MEMORY_TAPE, transaction
from tapehead.memory.item import storable
from tapehead.memory.terms import terms
from tapehead.memory.text import split

_STEP_SECONDS = 0.25  # the longest that other writers of the index wait, and the most that a kill undoes
_STEP_SIZE_MIN = 128 << 10  # bytes of frames, so that even the shortest deadline sees progress
# What people said and chose to keep counts for more than what tools read and printed.
WEIGHTS = {
    "decision": 1.5,
    "fix": 1.4,
    "note": 1.3,
    "user": 1.0,
    "assistant": 1.0,
    "summary": 1.0,
    "thinking": 0.7,
    "call": 0.6,
    "result": 0.6,
}
_SUPERSEDED_WEIGHT = 0.5
_SEEN = """
UPDATE tapes SET last_time = max(coalesce(last_time, ?1), ?1), compacted = coalesce(?2, compacted) WHERE id = ?3
"""


# Takes a title and a total, and gives a function that is told each amount done.
Progress: TypeAlias = Callable[[str, float], AbstractContextManager[Callable[[float], object]]]


def no_progress(title: str, total: float) -> AbstractContextManager[Callable[[float], object]]:
    return nullcontext(lambda amount: None)


def sync_memories(db: sqlite3.Connection, home: str, deadline: float = math.inf) -> bool:
    """Take in the memory tape, and say whether there was time for all of it."""
    known = db.execute("SELECT stamp FROM tapes WHERE id = ?", (MEMORY_TAPE,)).fetchone()
    stamp = layout.stamp_of(os.path.join(home, layout.MEMORIES))
    if known == (None if stamp is None else (stamp,)):
        return True
    return _catch_up(db, home, layout.MEMORIES, deadline)


def sync(db: sqlite3.Connection, home: str, deadline: float = math.inf, progress: Progress = no_progress) -> bool:
    """Take in every tape, and say whether there was time. The deadline is on the monotonic clock."""
    if not sync_memories(db, home, deadline):
        return False
    folder = layout.stamp_of(home) or ""
    rows = db.execute("SELECT name, stamp FROM tapes WHERE id != ?", (MEMORY_TAPE,))
    known = {os.fsdecode(name): stamp for name, stamp in rows}
    changed = [
        (status.st_mtime_ns, name, status.st_size)
        for name, status in layout.tapes(home)
        if name != layout.MEMORIES and known.pop(name, None) != layout.stamp(status)
    ]
    changed.sort(reverse=deadline != math.inf)  # short of time, the newest matter most
    sizes = dict.fromkeys(known, 0) | {name: size for _, name, size in changed}
    with progress("Indexing", sum(sizes.values())) as advance:
        for number, (name, size) in enumerate(sizes.items()):
            if (number and time.monotonic() > deadline) or not _catch_up(db, home, name, deadline):
                return False
            advance(size)
    if database.setting(db, "folder") != folder:
        database.set_setting(db, "folder", folder)
    return True


def has_new_tapes(db: sqlite3.Connection, home: str) -> bool:
    """Whether a tape may have come, gone or been replaced since the last whole sync. It costs one stat."""
    return database.setting(db, "folder") != layout.stamp_of(home)


def problems(db: sqlite3.Connection, home: str) -> list[str]:
    rows = db.execute("SELECT name, problem FROM tapes WHERE problem IS NOT NULL ORDER BY name")
    return [f"{os.path.join(home, os.fsdecode(name))}: {problem}" for name, problem in rows]


def telling(db: sqlite3.Connection, tape: int) -> list[int]:
    return [frame for (frame,) in db.execute("SELECT frame FROM telling WHERE tape = ? ORDER BY frame", (tape,))]


def _catch_up(db: sqlite3.Connection, home: str, name: str, deadline: float) -> bool:
    while True:
        with transaction(db, write=True):
            start = time.monotonic()
            done = _Step(db, home, name).run(min(deadline, start + _STEP_SECONDS))
        time.sleep(min(time.monotonic() - start, 0.25) / 50)  # gives a waiting process its turn
        if done or time.monotonic() > deadline:
            return done


class _Step:
    """One transaction's worth of one tape. It looks at the file afresh, since others index it too."""

    def __init__(self, db: sqlite3.Connection, home: str, name: str) -> None:
        self.db, self.path = db, os.path.join(home, name)
        self.is_memory = name == layout.MEMORIES
        key = os.fsencode(name)
        (free,) = db.execute("SELECT coalesce(max(id), 0) + 1 FROM tapes").fetchone()
        db.execute(
            "INSERT OR IGNORE INTO tapes (id, name, frames) VALUES (?, ?, 0)",
            (MEMORY_TAPE if self.is_memory else free, key),
        )
        self.id, self.stamp, self.label, self.frames, self.anchor, self.problem = db.execute(
            "SELECT id, stamp, label, frames, anchor, problem FROM tapes WHERE name = ?", (key,)
        ).fetchone()

    def run(self, deadline: float) -> bool:
        stamp = layout.stamp_of(self.path)  # before reading, so that a later append is never missed
        if stamp is None:
            self._forget()
            self.db.execute("DELETE FROM tapes WHERE id = ?", (self.id,))
            return True
        if stamp == self.stamp:
            return True
        try:
            with tapehead.open(self.path) as tape:
                done = self._read(tape, stamp, deadline)
        except (tapehead.TapeError, OSError) as error:
            self._forget()
            self._complain(error)
            done = True
            # What the system refused may work next time, with the file unchanged.
            stamp = stamp if isinstance(error, tapehead.TapeError) else None
        self._set(stamp=stamp if done else None, problem=self.problem)
        return done

    def _read(self, tape: Reader, stamp: str, deadline: float) -> bool:
        if not self._continues(tape, stamp):
            self._forget()
        add = self._add_record if self.is_memory else self._transcript_adder(tape)
        stop, size = len(tape), 0
        for frame in tape.replay(self.frames, on_damage=self._complain):
            if not add(frame):
                self._forget(keep_telling=True)
                self._set(label=tape.label.id, anchor=None)
                return False
            if (size := size + len(frame.data)) >= _STEP_SIZE_MIN and time.monotonic() > deadline:
                stop = frame.seq + 1
                break
        self._set(label=tape.label.id, frames=stop, anchor=_anchor(tape, stop))
        if stop == len(tape) and tape.torn and not self.problem:
            self.problem = (
                f"ends in a torn tail with {tape.torn.frames} whole frames, which are left out. "
                'Run "tapehead recover" on it.'
            )
        return stop == len(tape)

    def _continues(self, tape: Reader, stamp: str) -> bool:
        """Whether the file is the one that was read before, and has only grown."""
        if self.stamp is not None and (self.problem or self.stamp.split(":")[1] == stamp.split(":")[1]):
            return False
        return bool(
            tape.label.id == self.label and len(tape) >= self.frames and _anchor(tape, self.frames) == self.anchor
        )

    def _complain(self, error: Exception) -> None:
        told = error.strerror if isinstance(error, OSError) else str(error).removeprefix(f"{self.path}: ")
        self.problem = self.problem or storable(told or str(error))

    def _set(self, **columns: object) -> None:
        names = ", ".join(f"{name} = ?" for name in columns)
        self.db.execute(f"UPDATE tapes SET {names} WHERE id = ?", (*columns.values(), self.id))

    def _forget(self, *, keep_telling: bool = False) -> None:
        self.db.execute("DELETE FROM search WHERE rowid IN (SELECT id FROM items WHERE tape = ?)", (self.id,))
        self.db.execute("DELETE FROM items WHERE tape = ?", (self.id,))
        if not keep_telling:
            self.db.execute("DELETE FROM telling WHERE tape = ?", (self.id,))
        if self.is_memory:
            self.db.execute("DELETE FROM links")
            self.db.execute("DELETE FROM settings WHERE key = 'model'")
        self.frames, self.problem = 0, None
        self._set(label=None, frames=0, key=None, session=None, last_time=None, compacted=None)

    def _add(self, frame: Frame, kind: str, text: str, session: str | None = None) -> None:
        row = self.db.execute(
            "INSERT INTO items (tape, frame, kind, time, digest, weight, session) VALUES (?, ?, ?, ?, ?, ?, ?)",
            (self.id, frame.seq, kind, frame.time, database.digest(text.encode()), WEIGHTS[kind], session),
        ).lastrowid
        self.db.execute("INSERT INTO search (rowid, terms, text) VALUES (?, ?, ?)", (row, " ".join(terms(text)), text))

    def _transcript_adder(self, tape: Reader) -> Callable[[Frame], bool]:
        """The function says False if the tape must be read again, since earlier text is now known to be secret."""
        from tapehead.memory import transcript  # slow to import, and most searches find nothing new

        self._set(**transcript.identify(tape)._asdict())
        masker = transcript.Masker(tape, telling(self.db, self.id))

        def add(frame: Frame) -> bool:
            found = list(transcript.texts(tape, frame))
            if values := [value for _, text in found for value in masker.learn(text)]:
                self.db.execute("INSERT OR IGNORE INTO telling VALUES (?, ?)", (self.id, frame.seq))
                if any(map(self._holds, values)):
                    return False
            for kind, text in found:
                for passage in split(masker.mask(text)):
                    self._add(frame, kind, passage)
                self.db.execute(_SEEN, (frame.time, frame.seq if kind == "summary" else None, self.id))
            return True

        return add

    def _holds(self, value: str) -> bool:
        sql = "SELECT 1 FROM items CROSS JOIN search ON search.rowid = id WHERE tape = ? AND instr(text, ?)"
        return self.db.execute(sql, (self.id, value)).fetchone() is not None

    def _add_record(self, frame: Frame) -> bool:
        try:
            record = frames.decode(frame)
        except ValueError as error:
            self._complain(ValueError(f"frame {frame.seq} is no valid {frame.kind} and is left out: {error}"))
            return True
        match record:
            case frames.Remember():
                if record.supersedes is not None:
                    change = f"superseded_by = ?, weight = {_SUPERSEDED_WEIGHT}, restored = NULL"
                    self._change(record.supersedes, change, frame.seq)
                self._add(frame, record.kind, record.text, record.session)
            case frames.Archive():
                self._change(record.memory, "archived = ?", record.reason)
            case frames.Restore():
                self._change(record.memory, "archived = NULL, restored = ?", frame.seq)
            case frames.Link():
                self.db.execute("REPLACE INTO links VALUES (?, ?)", (record.tape.encode(), record.session))
            case frames.Model():
                database.set_setting(self.db, "model", record.model or "")
        return True

    def _change(self, memory: int, change: str, value: object) -> None:
        self.db.execute(f"UPDATE items SET {change} WHERE tape = ? AND frame = ?", (value, MEMORY_TAPE, memory))


def _anchor(tape: Reader, count: int) -> int | None:
    """Tells whether the frames that were indexed are still there: a power loss can void the unsynced ones."""
    try:
        last = tape[count - 1] if count else None
    except tapehead.DamagedTapeError:
        return None
    return last and database.digest(f"{last.time}{last.kind}".encode() + last.data)
