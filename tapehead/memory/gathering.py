"""Collect a handover from the memories and the tapes."""

import os
import sqlite3
from typing import Any

import tapehead
from tapehead import Reader
from tapehead.memory import indexing, rows
from tapehead.memory.handover import Handover
from tapehead.memory.item import Item, utc

_QUICK_SIZE = 4 << 20  # stored bytes from a tape's end that the hook reads, about 20 MB of transcript
_QUICK_HEAD_FRAMES = 100
_QUICK_COUNT = 400  # more items than any hook can inject
_TAPES = "SELECT id, name, session, child, last_time, key FROM transcripts WHERE last_time IS NOT NULL AND {}"


def of_session(db: sqlite3.Connection, home: str, session: str, *, quick: bool = False) -> Handover:
    """With `quick`, the work is bounded: only the newest memories, and the two ends of a long tape."""
    tapes = db.execute(_TAPES.format("?1 IN (session, key)"), (session,)).fetchall()
    (remembered,) = db.execute("SELECT max(time) FROM items WHERE tape = 0 AND session = ?", (session,)).fetchone()
    times = [time for time in (remembered, *(tape[4] for tape in tapes)) if time is not None]
    title = f"Session {session}" + (f", last active {utc(max(times))}" if times else "")
    return _gather(db, home, title, "items.session = ?", session, tapes, None, quick)


def of_window(db: sqlite3.Connection, home: str, since: float) -> Handover:
    tapes = db.execute(_TAPES.format("last_time >= ?"), (since,)).fetchall()
    return _gather(db, home, f"All sessions since {utc(since)}", "time >= ?", since, tapes, since, False)


def last_active(db: sqlite3.Connection) -> str | None:
    """A subagent does not count: some are started before the user has said anything."""
    row = db.execute(
        """SELECT * FROM (SELECT session, time FROM items INDEXED BY items_by_time
                WHERE (tape = 0) = 1 AND session IS NOT NULL ORDER BY time DESC, frame DESC LIMIT 1)
            UNION ALL SELECT session, last_time FROM transcripts WHERE last_time IS NOT NULL AND NOT child
            ORDER BY 2 DESC, 1 LIMIT 1"""
    ).fetchone()
    return None if row is None else str(row[0])


def standing(
    db: sqlite3.Connection, home: str, kind: str, where: str, *values: object, quick: bool
) -> tuple[list[Item], int]:
    """The memories of a kind that still hold, and the count of those that `quick` leaves out."""
    where = f"kind = '{kind}' AND {rows.STANDING} AND {where}"
    found = list(rows.memories(db, home, where, *values, limit=_QUICK_COUNT if quick else -1))
    return found, rows.count(db, f"tape = 0 AND {where}", *values) - len(found) if len(found) == _QUICK_COUNT else 0


def _gather(
    db: sqlite3.Connection,
    home: str,
    title: str,
    where: str,
    value: object,
    tapes: list[Any],
    since: float | None,
    quick: bool,
) -> Handover:
    decisions, fixes, notes = (
        standing(db, home, kind, where, value, quick=quick) for kind in ("decision", "fix", "note")
    )
    parents = {session for _, _, session, child, _, _ in tapes if not child}
    tapes.sort(key=lambda tape: (tape[3], -tape[4], tape[1]))
    parts = []
    for id, name, session, child, _, _ in tapes[: 8 if quick else None]:
        try:
            with tapehead.open(os.path.join(home, os.fsdecode(name))) as tape:
                known = indexing.telling(db, id)
                parts.append(_digest(tape, session, known, since, quick=quick, child=child and session in parents))
        except (tapehead.TapeError, FileNotFoundError):  # replaced just now; the next sync will tell
            continue
    states = [item for state, _ in parts for item in state]
    histories = [item for _, history in parts for item in history]
    return Handover(title, decisions[0], fixes[0], states + notes[0] + histories, (decisions[1], fixes[1], notes[1]))


def _digest(
    tape: Reader, session: str, telling: list[int], since: float | None, *, quick: bool, child: bool
) -> tuple[list[Item], list[Item]]:
    from tapehead.memory.digest import Digest
    from tapehead.memory.trail import Trail
    from tapehead.memory.transcript import Masker

    trail = Trail(tape, Masker(tape, telling))
    start = 0
    if quick and tape.size > _QUICK_SIZE:
        start = next((part.first for part in tape.segments() if part.end >= tape.size - _QUICK_SIZE), 0)
        trail.read(stop=min(start, _QUICK_HEAD_FRAMES))
        trail.skip(start)
    trail.read(start, since=since)
    digest = Digest(trail, session)
    return ([], digest.of_subagent()) if child else (digest.state(), digest.history())
