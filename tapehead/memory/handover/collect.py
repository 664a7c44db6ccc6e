"""Collect a handover from the memories and the tapes."""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from operator import attrgetter

import tapehead
from tapehead.engine import disk
from tapehead.format import encodable
from tapehead.memory import index
from tapehead.memory.handover import losses
from tapehead.memory.handover.report import Handover
from tapehead.memory.home import MEMORIES, Home, session_id, session_variables
from tapehead.memory.index import Index, Span, Transcript
from tapehead.memory.item import KINDS, Item, RefusedError, check_times, utc
from tapehead.memory.session_ids import UnknownSessionError

# A quick handover is for a hook, and its work is bounded: the newest memories, and the two ends of a few tapes.
QUICK_COUNT = 400  # memories of each kind; more than any hook can inject
_QUICK_SESSIONS = 3
_SLIGHT_SIZE = 2  # a question and its answer
_QUICK_TAPES = 8
_QUICK_SIZE = 4 << 20  # stored bytes from a tape's end, about 20 MB of transcript
_QUICK_HEAD_FRAMES = 100


def hand_over(home: Home, session: str | None, since: float | None, until: float | None) -> Handover:
    check_times(since=since, until=until)
    if since is None and until is not None:
        raise RefusedError("a handover's window of time needs a start.", hint="Give --since too.")
    if since is not None and session is not None:
        raise RefusedError("a handover is of a session or of a time, not both.")
    if since is None and (session := session_id(session)) is None:
        raise RefusedError(
            f"there is no session id: none of {', '.join(session_variables())} is set.",
            hint="Give --session-id, or --since for every session's work in a window of time.",
        )

    def work(found: Index) -> Handover:
        whole = _of_session(found, _named(found, session or "")) if since is None else _of_window(found, since, until)
        return _with_lost_memories(found, whole)

    return index.read(home, work, warnings_of=Handover.warnings)


def _named(found: Index, session: str) -> str:
    """An unknown session is no error, because a program may ask before the session has done anything."""
    if session != session_id():
        try:
            return found.session_named(encodable(session))
        except UnknownSessionError as error:
            found.home.warn(str(error))
    return encodable(session)


def for_session_start(found: Index, resumed: str | None, unkept: list[Span]) -> list[Handover]:
    """The resumed session's quick handover, or for a new one those of the latest work. There is at least one.

    The index may lag behind the tapes, and the sessions in `unkept` are not on tapes in full. Where that leaves it
    unclear which session came last, the handover is empty, so that it is never that of the wrong session.
    """
    backlog = found.backlog(resumed)
    if resumed is None:
        elsewhere = found.sessions_elsewhere()
        spans = _merged(found.recent_sessions(elsewhere) + backlog.spans + unkept)
        spans = [span for span in spans if span.session not in elsewhere]
        sessions = [span.session for span in _latest(list(takewhile(attrgetter("session"), spans)))]
        if not sessions and not all(span.session for span in backlog.spans):
            found.home.warn('there is no handover until the index has caught up. "tapehead worker --once" sees to it.')
    else:
        sessions = [resumed] if resumed else []
    handovers = [_of_session(found, session, backlog.transcripts, quick=True) for session in sessions]
    if not handovers or (resumed and not handovers[0].items()):
        handovers = [Handover("", [], [], [])]
    return [_with_lost_memories(found, handovers[0]), *handovers[1:]]


def _merged(spans: list[Span]) -> list[Span]:
    """One for each session, the last active first."""
    merged: dict[str, Span] = {}
    for span in sorted(spans, key=lambda span: -span.last):
        whole = merged.setdefault(span.session, span)
        whole.first, whole.size = min(whole.first, span.first), max(whole.size, span.size)
    return list(merged.values())


def _latest(spans: list[Span]) -> list[Span]:
    """The sessions to hand over, out of these, which come newest first.

    The newest is always one. An older one joins it if those chosen so far are much smaller, or ran at the same time.
    """
    chosen = spans[:1]
    for span in spans[1:]:
        size = max(each.size for each in chosen)
        is_the_work = size <= _SLIGHT_SIZE or size * 10 <= span.size
        if span.size > _SLIGHT_SIZE and (is_the_work or any(span.last > each.first for each in chosen)):
            chosen.append(span)
    return chosen[:_QUICK_SESSIONS]


def _of_session(found: Index, session: str, unread: Sequence[Transcript] = (), *, quick: bool = False) -> Handover:
    own = [*found.transcripts(session), *(tape for tape in unread if tape.session == session)]
    tapes = list({tape.path: tape for tape in own}.values())
    times = [time for time in (found.last_remembered(session), *(tape.last_time for tape in tapes)) if time is not None]
    title = f"Session {session}" + (f", last active {utc(max(times))}" if times else "")
    return _collect(found, title, tapes, session=session, quick=quick)


def _of_window(found: Index, since: float, until: float | None) -> Handover:
    active, lost = [], []
    for tape in found.transcripts():
        if tape.last_time is not None and tape.last_time >= since:
            active.append(tape)
            continue
        # All that the tape had in the window may be lost. Only the file's own time is then left to tell.
        with suppress(FileNotFoundError):
            if disk.status_of(tape.path).st_mtime >= since:
                lost += _losses(found, tape.path, tape.session)
    title = f"All sessions since {utc(since)}" + ("" if until is None else f", until {utc(until)}")
    handover = _collect(found, title, active, since=since, until=until)
    return handover._replace(rest=lost + handover.rest)


def _with_lost_memories(found: Index, handover: Handover) -> Handover:
    """Nothing tells whose a lost memory was, so every handover names it."""
    return handover._replace(rest=_losses(found, os.path.join(found.home.root, MEMORIES), None) + handover.rest)


def _losses(found: Index, path: str, session: str | None) -> list[Item]:
    try:
        with tapehead.open(path) as tape:
            return losses.of_tape(tape, found.damaged_frames(path), session)
    except (tapehead.TapeError, OSError):  # the index warns of a file that cannot be opened
        return []


def _collect(
    found: Index,
    title: str,
    tapes: list[Transcript],
    *,
    session: str | None = None,
    since: float | None = None,
    until: float | None = None,
    quick: bool = False,
) -> Handover:
    (decisions, fixes, notes), left_out = zip(
        *(
            found.standing(kind, session=session, since=since, until=until, limit=QUICK_COUNT if quick else -1)
            for kind in KINDS
        ),
        strict=True,
    )
    parents = {tape.session for tape in tapes if not tape.is_subagent and tape.last_time is not None}
    tapes.sort(key=lambda tape: (tape.last_time is None, bool(tape.is_subagent), -(tape.last_time or 0)))
    lost, states, histories = list[Item](), list[Item](), list[Item]()
    for tape in tapes[: _QUICK_TAPES if quick else None]:
        # These are slow to import, and many sessions have only memories.
        from tapehead.memory.handover.activity import Activity
        from tapehead.memory.handover.outline import Outline
        from tapehead.memory.transcript import Masker

        # The index warns of a tape that cannot be read, now or next time.
        with suppress(tapehead.TapeError, OSError), tapehead.open(tape.path) as reader:
            start = 0
            if quick and reader.size > _QUICK_SIZE:
                start = next((part.first for part in reader.segments() if part.end >= reader.size - _QUICK_SIZE), 0)
            head, masker = min(start, _QUICK_HEAD_FRAMES), Masker(reader, found.secret_frames(tape.path))
            if tape.unread is not None:  # the index cannot say which of those frames give secrets away
                masker.read(reader, tape.unread, head)
                masker.read(reader, max(tape.unread, start), len(reader))
            activity = Activity(reader, masker)
            if start:
                activity.read(stop=head)
                activity.skip(start)
            later = None if until is None else next(reader.replay(since=until, on_damage=lambda _: None), None)
            activity.read(start, None if later is None else later.seq, since=since)
            lost += losses.of_tape(reader, found.damaged_frames(tape.path) + activity.damaged, tape.session)
            outline = Outline(activity, tape.session)
            if tape.is_subagent and tape.session in parents:
                histories += outline.of_subagent()
            else:
                states += outline.state()
                histories += outline.history()
    return Handover(title, decisions, fixes, lost + states + notes + histories, left_out)
