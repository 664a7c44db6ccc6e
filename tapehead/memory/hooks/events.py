"""Serve one event of a harness."""

import os
from typing import Any

import tapehead
from tapehead.engine import disk
from tapehead.format import decode_text, encodable, jsontext
from tapehead.memory import frames, index, memories
from tapehead.memory.home import Home, session_id
from tapehead.memory.hooks import injection

_KEEPING = ("SessionStart", "Stop", "SubagentStop", "PreCompact", "SessionEnd")
_LOCK_SECONDS = 1.0  # a later hook catches up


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
    name, given, prompt, transcript = (
        value if isinstance(value := event.get(key), str) else ""
        for key in ("hook_event_name", "session_id", "prompt", "transcript_path")
    )
    session, pieces = session_id(given), list[injection.Piece]()
    resumed = name == "SessionStart" and event.get("source") in ("resume", "compact", "fork")
    handed_over = session if resumed else None
    if name in _KEEPING:
        forked_from = _keep_all(home, event, name, os.path.expanduser(transcript), session)
        handed_over = forked_from or handed_over
    if keep_only:
        return None
    if name == "SessionStart":
        pieces = injection.session_start(home, encodable(handed_over) if handed_over else None)
    elif name == "UserPromptSubmit":
        pieces = injection.prompt(home, prompt, session)
    injection.note_shown(
        home, session, pieces, anew=name == "PreCompact" or event.get("source") in ("compact", "clear")
    )
    if not pieces:
        return None
    return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": injection.joined(pieces)}}


def _keep_all(home: Home, event: dict[str, Any], name: str, transcript: str, session: str | None) -> str:
    """Keep what the event calls for. For a fork that is starting, returns its parent's id if that can be told."""
    from tapehead.memory.hooks import keeping  # slow to import, and the prompt hook does not need it

    if name == "SubagentStop":
        own = event.get("agent_transcript_path")
        transcript, session = os.path.expanduser(own) if isinstance(own, str) and disk.is_file(own) else "", None
    # A resumed session is kept too: if it was killed, it ran no Stop hook for its last turn.
    if transcript and (name != "SessionStart" or (event.get("source") != "startup" and disk.exists(transcript))):
        with keeping.warning_of_errors(home):
            keep(home, transcript, session, quick=name.endswith("Stop"), lock_timeout=_LOCK_SECONDS)
    if name == "SessionStart":
        with keeping.warning_of_errors(home):
            keeping.catch_up(home, cwd if isinstance(cwd := event.get("cwd"), str) else os.getcwd(), transcript)
            return keeping.forked_from(transcript) if event.get("source") == "fork" else ""
    return ""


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
    with tapehead.open(path) as tape:
        own = identify(tape).session
    linked = index.read(home, lambda found: found.linked_session(path), injection.HOOK_SECONDS, quiet=True)
    if session and encodable(session) != (linked or own):
        memories.record(home, frames.Link(os.path.basename(path), encodable(session)))
    return path
