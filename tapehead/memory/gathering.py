"""Collect a handover from the memories and the tapes."""

import os
import sqlite3
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import tapehead
from tapehead import Reader
from tapehead.memory import home as layout
from tapehead.memory import indexing, losses, rows
from tapehead.memory.database import MEMORY_TAPE
from tapehead.memory.handover import Handover
from tapehead.memory.item import Item, utc

if TYPE_CHECKING:
    from tapehead.memory.trail import Trail

_QUICK_SIZE = 4 << 20  # stored bytes from a tape's end that the hook reads, about 20 MB of transcript
_QUICK_HEAD_FRAMES = 100
_QUICK_COUNT = 400  # more items than any hook can inject
_TAPES = "SELECT id, name, session, child, last_time, key FROM transcripts WHERE {}"


def of_session(db: sqlite3.Connection, home: str, session: str) -> Handover:
    return _with_lost_memories(db, home, _of_session(db, home, session, quick=False))


def of_window(db: sqlite3.Connection, home: str, since: float) -> Handover:
    tapes = db.execute(_TAPES.format("last_time >= ?"), (since,)).fetchall()
    found = _gather(db, home, f"All sessions since {utc(since)}", "time >= ?", since, tapes, since, False)
    lost = []
    # All that a tape had in the window may be lost. Only the file's own time is then left to tell.
    for id, name, session, *_ in db.execute(
        _TAPES.format("last_time IS NULL OR last_time < ? ORDER BY name"), (since,)
    ):
        with suppress(FileNotFoundError):
            if os.path.getmtime(path := os.path.join(home, os.fsdecode(name))) >= since:
                lost += _losses(db, id, path, session)
    return _with_lost_memories(db, home, found._replace(rest=lost + found.rest))


def for_session_start(db: sqlite3.Connection, home: str, resumed: str | None) -> Handover:
    """The resumed session's own handover if it has one, and else that of the session that was last active."""
    found = _of_session(db, home, resumed, quick=True) if resumed else Handover("", [], [], [])
    if not any(found[1:4]) and (last := _last_active(db)):
        found = _of_session(db, home, last, quick=True)
    return _with_lost_memories(db, home, found)


def _of_session(db: sqlite3.Connection, home: str, session: str, *, quick: bool) -> Handover:
    """With `quick`, the work is bounded: only the newest memories, and the two ends of a long tape."""
    tapes = db.execute(_TAPES.format("?1 IN (session, key)"), (session,)).fetchall()
    (remembered,) = db.execute("SELECT max(time) FROM items WHERE tape = 0 AND session = ?", (session,)).fetchone()
    times = [time for time in (remembered, *(tape[4] for tape in tapes)) if time is not None]
    title = f"Session {session}" + (f", last active {utc(max(times))}" if times else "")
    return _gather(db, home, title, "items.session = ?", session, tapes, None, quick)


def _with_lost_memories(db: sqlite3.Connection, home: str, handover: Handover) -> Handover:
    """Nothing tells whose a lost memory was, so every handover names it."""
    return handover._replace(rest=_losses(db, MEMORY_TAPE, os.path.join(home, layout.MEMORIES), None) + handover.rest)


def _losses(db: sqlite3.Connection, id: int, path: str, session: str | None) -> list[Item]:
    try:
        with tapehead.open(path) as tape:
            return losses.of_tape(tape, indexing.damaged(db, id), session)
    except (tapehead.TapeError, OSError):  # indexing warns of a file that cannot be opened
        return []


def _last_active(db: sqlite3.Connection) -> str | None:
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
    parents = {session for _, _, session, child, last_time, _ in tapes if not child and last_time is not None}
    tapes.sort(key=lambda tape: (tape[4] is None, bool(tape[3]), -(tape[4] or 0), tape[1]))
    lost, states, histories = list[Item](), list[Item](), list[Item]()
    for id, name, session, child, _, _ in tapes[: 8 if quick else None]:
        from tapehead.memory.digest import Digest  # slow to import, and many sessions have only memories

        try:
            with tapehead.open(os.path.join(home, os.fsdecode(name))) as tape:
                trail = _follow(tape, indexing.telling(db, id), since, quick=quick)
                lost += losses.of_tape(tape, indexing.damaged(db, id) + trail.damaged, session)
                digest = Digest(trail, session)
                if child and session in parents:
                    histories += digest.of_subagent()
                else:
                    states += digest.state()
                    histories += digest.history()
        except (tapehead.TapeError, OSError):  # indexing warns of it, now or next time
            continue
    rest = lost + states + notes[0] + histories
    return Handover(title, decisions[0], fixes[0], rest, (decisions[1], fixes[1], notes[1]))


def _follow(tape: Reader, telling: list[int], since: float | None, *, quick: bool) -> "Trail":
    from tapehead.memory.trail import Trail
    from tapehead.memory.transcript import Masker

    trail = Trail(tape, Masker(tape, telling))
    start = 0
    if quick and tape.size > _QUICK_SIZE:
        start = next((part.first for part in tape.segments() if part.end >= tape.size - _QUICK_SIZE), 0)
        trail.read(stop=min(start, _QUICK_HEAD_FRAMES))
        trail.skip(start)
    trail.read(start, since=since)
    return trail
