"""Serve one event of a harness."""

import os
import time
from contextlib import suppress
from typing import Any

import tapehead
from tapehead.engine import disk
from tapehead.format import encodable
from tapehead.memory import frames, index, memories
from tapehead.memory.home import Home, session_id
from tapehead.memory.hooks import injection
from tapehead.memory.hooks.event import Event
from tapehead.memory.location import seen_from

_KEEPING = ("SessionStart", "Stop", "SubagentStop", "PreCompact", "SessionEnd")
_LOCK_SECONDS = 0.5  # a later hook catches up
_INDEX_WAIT_SECONDS = 0.5


def serve(home: Home, event: Event, *, keep_only: bool = False) -> dict[str, Any] | None:
    """Keep the transcripts that the event calls for, and return what the hook prints, if anything."""
    session = session_id(event.session)
    if event.name in _KEEPING:
        _keep_transcript(home, event, session)
    unkept, forked_from = _catch_up(home, event) if event.name == "SessionStart" else ([], "")
    if keep_only:
        return None
    home, pieces = seen_from(home, event.cwd), []
    if event.name == "SessionStart":
        goes_on = event.source in ("resume", "compact", "fork")
        pieces = injection.session_start(home, encodable(forked_from or session or "") if goes_on else None, unkept)
    elif event.name == "UserPromptSubmit":
        pieces = injection.prompt(home, event.prompt, session)
    injection.note_shown(home, session, pieces, anew=event.name == "PreCompact" or event.source in ("compact", "clear"))
    if not pieces:
        return None
    return {"hookSpecificOutput": {"hookEventName": event.name, "additionalContext": injection.joined(pieces)}}


def _keep_transcript(home: Home, event: Event, session: str | None) -> None:
    from tapehead.memory.hooks import keeping  # slow to import, and the prompt hook does not need it

    if event.name == "SubagentStop":
        transcript, session = event.subagent_transcript, None
        is_due = disk.is_file(transcript)
    elif event.name == "SessionStart":
        # A resumed session is kept too: if it was killed, it ran no Stop hook for its last turn.
        transcript = event.transcript
        is_due = event.source != "startup" and disk.exists(transcript)
    else:
        transcript, is_due = event.transcript, True
    if transcript and is_due:
        with keeping.warning_of_errors(home):
            keep(home, transcript, session, quick=event.name.endswith("Stop"), lock_timeout=_LOCK_SECONDS)


def _catch_up(home: Home, event: Event) -> tuple[list[index.Span], str]:
    """Keep the sessions that ended without a hook.

    Returns those that there was no time for, and the id of the session that this one is a fork of, if it is known.
    """
    from tapehead.memory.hooks import keeping

    unkept, forked_from = list[index.Span](), ""
    with keeping.warning_of_errors(home):
        unkept = keeping.catch_up(home, event.cwd or os.getcwd(), event.transcript)
        if event.source == "fork":
            forked_from = keeping.forked_from(event.transcript)
    return unkept, forked_from


def keep_if_running(home: Home, session: str | None) -> None:
    """If this session is the harness's that runs the caller, keep its turn so far."""
    running = session_id()
    if running and session_id(session) == running and running != os.environ.get("TAPEHEAD_SESSION", "").strip():
        from tapehead.memory.hooks.keeping import keep_running  # slow to import

        keep_running(home, running)


@frames.without_lock_options()
def keep(
    home: Home, transcript: str, session: str | None, *, quick: bool = False, lock_timeout: float | None = None
) -> str:
    """Import what is new in a transcript and in those that belong with it, and index it."""
    from tapehead.memory.hooks.keeping import keep_session  # slow to import, and the prompt hook needs neither
    from tapehead.memory.transcript import identify

    path = keep_session(home, transcript, quick=quick, lock_timeout=lock_timeout or frames.LOCK_SECONDS)

    def indexed(found: index.Index) -> str | None:
        found.update(time.monotonic() + injection.HOOK_SECONDS)
        return found.session_of(path)

    known = None
    with suppress(index.UnusableError):  # the tape has it all, and at worst a link is recorded twice
        known = index.use(home, indexed, wait=_INDEX_WAIT_SECONDS)
    if session and known is None:
        with tapehead.open(path) as tape:
            known = identify(tape).session
    if session and encodable(session) != known:
        memories.record(home, frames.Link(os.path.basename(path), encodable(session)), lock_timeout=lock_timeout)
    return path
