"""Bring the index up to date with the tapes.

What the index holds depends only on the tapes, never on the order or the steps in which they were read.
"""

import math
import os
import sqlite3
import time
from typing import TYPE_CHECKING

import tapehead
from tapehead import Bookmark, Frame, Reader
from tapehead.engine import disk
from tapehead.format import jsontext, merge_ranges
from tapehead.memory import frames
from tapehead.memory.home import MEMORIES, Progress, no_progress, tapes
from tapehead.memory.index import database, words
from tapehead.memory.index.database import MEMORY_TAPE, transaction
from tapehead.memory.index.rows import Rows

if TYPE_CHECKING:
    from tapehead.session import Branches

_STEP_SECONDS = 0.25  # the longest that other writers of the index wait, and the most that a kill undoes
_STEP_SIZE_MIN = 128 << 10  # bytes of frames, so that even the shortest deadline sees progress
_TITLED_SIZE_MAX = 2 << 20  # stored bytes. Finding a session's name reads all of its tape
_SWEEP_SECONDS = 1.0  # an update that has less time left does not start a sweep
_MERGED_SIZE_MIN = 1 << 20  # bytes of tapes that an update must have met, to be worth a merge
# A file that changes twice within one tick of the clock keeps its stamp. So this is added to the stamp of a file that
# has only just changed, and the next update looks at the file again.
_FRESH = "?"


def memories(db: sqlite3.Connection, home: str, deadline: float = math.inf) -> bool:
    """Take in the memory tape, and say whether there was time for all of it."""
    known = db.execute("SELECT stamp FROM tapes WHERE id = ?", (MEMORY_TAPE,)).fetchone()
    stamp = disk.stamp_of(os.path.join(home, MEMORIES))
    if known == (None if stamp is None else (stamp,)):
        return True
    # A hook that is short of time leaves an unchanged tape for later, so that it need not wait or stay silent.
    unchanged = known and (known[0] == f"{stamp}{_FRESH}" or _starts(known[0], stamp))
    if deadline != math.inf and unchanged and is_still_true(db, home, MEMORY_TAPE):
        return True
    return _catch_up(db, home, MEMORIES, deadline)


def everything(db: sqlite3.Connection, home: str, deadline: float = math.inf, progress: Progress = no_progress) -> None:
    """Take in every tape, as far as there is time. The deadline is on the monotonic clock."""
    if not memories(db, home, deadline):
        return
    folder = disk.stamp_of(home) or ""
    known = _stamps(db)
    changed = [
        (status.st_mtime_ns, name, status.st_size)
        for name, status in tapes(home)
        if name != MEMORIES and known.pop(name, None) != disk.stamp(status)
    ]
    changed.sort(reverse=deadline != math.inf)  # short of time, the newest matter most
    sizes = dict.fromkeys(known, 0) | {name: size for _, name, size in changed}
    with progress("Indexing", sum(sizes.values())) as advance:
        for number, (name, size) in enumerate(sizes.items()):
            if (number and time.monotonic() > deadline) or not _catch_up(db, home, name, deadline):
                return
            advance(size)
    if database.setting(db, "folder") != folder:
        database.set_setting(db, "folder", folder)
    if time.monotonic() + _SWEEP_SECONDS < deadline:
        words.sweep(db)
    if deadline == math.inf and len(sizes) > 1 and sum(sizes.values()) >= _MERGED_SIZE_MIN:
        words.merge(db)


def unread(db: sqlite3.Connection, home: str) -> list[tuple[str, disk.Status]]:
    """The transcripts' tapes that have not been read to their ends."""
    known = {name: stamp.removesuffix(_FRESH) for name, stamp in _stamps(db).items() if stamp}
    return [
        (name, status) for name, status in tapes(home) if name != MEMORIES and known.get(name) != disk.stamp(status)
    ]


def frames_read(db: sqlite3.Connection, name: str) -> int:
    rows = db.execute("SELECT frames FROM tapes WHERE name = ?", (os.fsencode(name),))
    return next((frames for (frames,) in rows), 0)


def _stamps(db: sqlite3.Connection) -> dict[str, str | None]:
    rows = db.execute("SELECT name, stamp FROM tapes WHERE id != ?", (MEMORY_TAPE,))
    return {os.fsdecode(name): stamp for name, stamp in rows}


def has_new_tapes(db: sqlite3.Connection, home: str) -> bool:
    """Whether a tape may have come, gone or been replaced since the last whole update. It costs one stat."""
    return not _starts(database.setting(db, "folder"), disk.stamp_of(home))


def _starts(known: str | None, stamp: str | None) -> bool:
    """Whether a file's stamp begins with all the fields of a known one.

    A stamp that another version of tapehead stored may have fewer fields, and `database` has added a colon to it.
    """
    return known is not None and f"{stamp}:".startswith(known.removesuffix(":") + ":")


def is_still_true(db: sqlite3.Connection, home: str, tape: int) -> bool:
    """Whether the tape still holds what the index has from it. For a search that had no time for an update."""
    name, stamp, bookmark = db.execute("SELECT name, stamp, bookmark FROM tapes WHERE id = ?", (tape,)).fetchone()
    path = os.path.join(home, os.fsdecode(name))
    try:
        if _starts(stamp, disk.stamp(disk.status_of(path))):
            return True
        if bookmark is None:  # another version read it
            return False
        with tapehead.open(path) as reader:
            return reader.holds(_bookmark(bookmark))
    except (tapehead.TapeError, OSError):
        return False


def damaged_frames(db: sqlite3.Connection, name: bytes) -> list[range]:
    row = db.execute("SELECT damaged FROM tapes WHERE name = ? AND damaged IS NOT NULL", (name,)).fetchone()
    return [range(*ends) for ends in jsontext.loads(row[0])] if row else []


def _catch_up(db: sqlite3.Connection, home: str, name: str, deadline: float) -> bool:
    """Read one tape in short transactions, and say whether there was time to reach its end."""
    branches: dict[bytes, Branches] = {}  # they reach to the tape's end, so its steps share them
    while True:
        with transaction(db, write=True):
            start = time.monotonic()
            done = _Step(db, home, name, branches).run(min(deadline, start + _STEP_SECONDS))
        time.sleep(min(time.monotonic() - start, 0.25) / 50)  # gives a waiting process its turn
        if done or time.monotonic() > deadline:
            return done


class _Step:
    """One transaction's worth of one tape. It looks at the file afresh, since others index it too."""

    def __init__(self, db: sqlite3.Connection, home: str, name: str, branches: "dict[bytes, Branches]") -> None:
        self.db, self.path, self.branches = db, os.path.join(home, name), branches
        self.is_memory = name == MEMORIES
        self.name = os.fsencode(name)
        (free,) = db.execute("SELECT coalesce(max(id), 0) + 1 FROM tapes").fetchone()
        db.execute(
            "INSERT OR IGNORE INTO tapes (id, name, frames) VALUES (?, ?, 0)",
            (MEMORY_TAPE if self.is_memory else free, self.name),
        )
        self.id, self.stamp, self.bookmark, self.size, self.frames, self.problem = db.execute(
            "SELECT id, stamp, bookmark, size, frames, problem FROM tapes WHERE name = ?", (self.name,)
        ).fetchone()
        self.damaged = damaged_frames(db, self.name)
        self.rows = Rows(db, self.id, self.name)

    def run(self, deadline: float) -> bool:
        try:
            status = disk.status_of(self.path)  # before reading, so that a later append is never missed
        except (FileNotFoundError, NotADirectoryError):
            self._forget()
            self.db.execute("DELETE FROM tapes WHERE id = ?", (self.id,))
            return True
        if (stamp := disk.stamp(status)) == self.stamp:
            return True
        has_changed = self.stamp not in (None, stamp + _FRESH)
        kept: str | None = stamp + _FRESH * disk.is_fresh(status)
        try:
            with tapehead.open(self.path) as tape:
                done = self._read(tape, has_changed, deadline)
        except (tapehead.TapeError, OSError) as error:
            self._forget()
            self._complain(error)
            done = True
            # What the system refused may work next time, with the file unchanged.
            kept = kept if isinstance(error, tapehead.TapeError) else None
        ranges = jsontext.dumps([[lost.start, lost.stop] for lost in self.damaged]).decode() if self.damaged else None
        self.rows.set(stamp=kept if done else None, problem=self.problem, damaged=ranges)
        return done

    def _read(self, tape: Reader, has_changed: bool, deadline: float) -> bool:
        if not (self.bookmark and tape.holds(_bookmark(self.bookmark)) and self._same_damage(tape, has_changed)):
            self._forget()
        if not self.is_memory and tape.size != self.size and self._has_gone_back(tape):
            self._forget(keep_secret_frames=True)
        is_current = 0 < self.frames == len(tape)
        stop = len(tape) if is_current else self._add_frames(tape, deadline)
        torn = tape.torn if stop == len(tape) else None
        self.rows.set(bookmark=bytes(tape.bookmark()), size=tape.size, frames=stop, torn=torn and torn.frames)
        if stop == len(tape) and not (is_current or self.is_memory) and tape.size <= _TITLED_SIZE_MAX:
            self.rows.set_title(tape)
        return stop == len(tape)

    def _branches(self, tape: Reader) -> "Branches":
        from tapehead.session import Branches

        known = self.branches.get(key := bytes(tape.bookmark()))
        if known is None or known.start > self.frames:
            known = self.branches[key] = Branches(tape, self.frames)
        return known

    def _has_gone_back(self, tape: Reader) -> bool:
        """Whether the new frames take back, replace or bring back any that were read before."""
        if not 0 < self.frames < len(tape) or (branches := self._branches(tape)).last_change < self.frames:
            return False
        sql = "SELECT frame, turn FROM items WHERE tape = ? AND frame >= ?"
        rows = self.db.execute(sql, (self.id, branches.first)).fetchall()
        return branches.revived or any(
            branches.is_replaced(seq) or (turn and branches.is_taken_back(seq)) for seq, turn in rows
        )

    def _same_damage(self, tape: Reader, has_changed: bool) -> bool:
        """Whether the frames that cannot be read are still the same ones, which a bookmark does not tell.

        Damaged frames may have been restored from a backup, so they are tried again. If the file changed without
        growing, any frame may differ, so all are tried.
        """
        found: list[range] = []
        for part in [range(self.frames)] if has_changed and tape.size == self.size else self.damaged:
            for _ in tape.columns(part.start, part.stop, on_damage=lambda error: found.append(error.lost)):
                pass
        return merge_ranges(found) == merge_ranges(self.damaged)

    def _add_frames(self, tape: Reader, deadline: float) -> int:
        """Add frames until the deadline, and return the one at which the next step starts."""
        add = (
            self._add_record if self.is_memory else self.rows.transcript_adder(tape, self.frames, self._branches(tape))
        )
        size = 0
        for frame in tape.replay(self.frames, on_damage=self._note_damage):
            if not add(frame):
                self._forget(keep_secret_frames=True)
                return 0
            if (size := size + len(frame.data)) >= _STEP_SIZE_MIN and time.monotonic() > deadline:
                return frame.seq + 1
        return len(tape)

    def _add_record(self, frame: Frame) -> bool:
        try:
            record = frames.decode(frame)
        except ValueError as error:
            self._complain(tapehead.TapeError(f"frame {frame.seq} is no valid {frame.kind} and is left out: {error}"))
        else:
            self.rows.add_record(frame, record)
        return True

    def _note_damage(self, error: tapehead.DamagedTapeError) -> None:
        self.damaged.append(error.lost)
        self._complain(error)

    def _complain(self, error: tapehead.TapeError | OSError) -> None:
        """Only a tape's first problem is kept."""
        self.problem = self.problem or database.problem_text(error)

    def _forget(self, *, keep_secret_frames: bool = False) -> None:
        """Delete what was read from the tape, so that reading starts again at its first frame."""
        if self.db.execute("DELETE FROM items WHERE tape = ?", (self.id,)).rowcount:
            words.note_deletion(self.db)
        self.db.execute("DELETE FROM own_calls WHERE tape = ?", (self.id,))
        self.db.execute("DELETE FROM taken_back WHERE tape = ?", (self.id,))
        if not keep_secret_frames:
            self.db.execute("DELETE FROM secret_frames WHERE tape = ?", (self.id,))
        if self.is_memory:
            self.db.execute("DELETE FROM links")
            self.db.execute("DELETE FROM settings WHERE key = 'model'")
        self.frames, self.problem, self.damaged = 0, None, []
        self.rows.set(
            bookmark=None, frames=0, torn=None, key=None, session=None, last_time=None, compacted=None, title=None
        )


def _bookmark(data: bytes) -> Bookmark:
    try:
        return Bookmark.from_bytes(data)
    except (ValueError, TypeError):
        raise sqlite3.DatabaseError("a bookmark has changed") from None
