"""Serve one event of a harness."""

import os
import time
from contextlib import suppress
from typing import Any

import tapehead
from tapehead.engine import disk
from tapehead.format import decode_text, encodable, jsontext
from tapehead.memory import frames, index, memories
from tapehead.memory.home import Home, session_id
from tapehead.memory.hooks import injection
from tapehead.memory.location import seen_from

_KEEPING = ("SessionStart", "Stop", "SubagentStop", "PreCompact", "SessionEnd")
_LOCK_SECONDS = 0.5  # a later hook catches up
_INDEX_WAIT_SECONDS = 0.5


def read_event(data: bytes) -> dict[str, Any]:
    """The event that a harness has written to the hook's standard input."""
    try:
        event = jsontext.loads(decode_text(data, "replace"))
    except ValueError as error:
        raise ValueError(f"standard input is not JSON ({error}).") from None
    if not isinstance(event, dict):
        raise ValueError("standard input is not a JSON object.")
    return event


def serve(home: Home, event: dict[str, Any], *, keep_only: bool = False) -> dict[str, Any] | None:
    name, given, prompt, transcript, cwd = (
        value if isinstance(value := event.get(key), str) else ""
        for key in ("hook_event_name", "session_id", "prompt", "transcript_path", "cwd")
    )
    session, pieces = session_id(given), list[injection.Piece]()
    resumed = name == "SessionStart" and event.get("source") in ("resume", "compact", "fork")
    forked_from, unkept = "", list[index.Span]()
    if name in _KEEPING:
        forked_from, unkept = _keep_all(home, event, name, os.path.expanduser(transcript), session)
    if keep_only:
        return None
    home = seen_from(home, cwd)
    if name == "SessionStart":
        pieces = injection.session_start(home, encodable(forked_from or session or "") if resumed else None, unkept)
    elif name == "UserPromptSubmit":
        pieces = injection.prompt(home, prompt, session)
    injection.note_shown(
        home, session, pieces, anew=name == "PreCompact" or event.get("source") in ("compact", "clear")
    )
    if not pieces:
        return None
    return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": injection.joined(pieces)}}


def _keep_all(
    home: Home, event: dict[str, Any], name: str, transcript: str, session: str | None
) -> tuple[str, list[index.Span]]:
    """Keep what the event calls for. For a start, returns a fork's parent if that can be told, and what is not kept."""
    from tapehead.memory.hooks import keeping  # slow to import, and the prompt hook does not need it

    if name == "SubagentStop":
        own = event.get("agent_transcript_path")
        transcript, session = os.path.expanduser(own) if isinstance(own, str) and disk.is_file(own) else "", None
    # A resumed session is kept too: if it was killed, it ran no Stop hook for its last turn.
    if transcript and (name != "SessionStart" or (event.get("source") != "startup" and disk.exists(transcript))):
        with keeping.warning_of_errors(home):
            keep(home, transcript, session, quick=name.endswith("Stop"), lock_timeout=_LOCK_SECONDS)
    forked_from, unkept = "", []
    if name == "SessionStart":
        with keeping.warning_of_errors(home):
            unkept = keeping.catch_up(
                home, cwd if isinstance(cwd := event.get("cwd"), str) else os.getcwd(), transcript
            )
            forked_from = keeping.forked_from(transcript) if event.get("source") == "fork" else ""
    return forked_from, unkept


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
