"""Serve one event of a harness."""

import os
from typing import Any

import tapehead
from tapehead.engine import disk, prepare_store
from tapehead.format import decode_text, encodable, jsontext
from tapehead.memory import frames, index, memories
from tapehead.memory.home import Home, session_id
from tapehead.memory.hooks import injection


def read_event(data: bytes) -> dict[str, Any]:
    """The event that a harness has written to the hook's standard input."""
    try:
        event = jsontext.loads(decode_text(data, "replace"))
    except ValueError as error:
        raise ValueError(f"standard input is not JSON ({error}).") from None
    if not isinstance(event, dict):
        raise ValueError("standard input is not a JSON object.")
    return event


def serve(home: Home, event: dict[str, Any]) -> dict[str, Any] | None:
    name, given, prompt, transcript = (
        value if isinstance(value := event.get(key), str) else ""
        for key in ("hook_event_name", "session_id", "prompt", "transcript_path")
    )
    session, pieces = session_id(given), list[injection.Piece]()
    resumed = name == "SessionStart" and event.get("source") in ("resume", "compact")
    # A resumed session is kept too: if it was killed, it ran no Stop hook for its last turn.
    if transcript and (resumed or name in ("Stop", "PreCompact", "SessionEnd")):
        try:
            keep(home, os.path.expanduser(transcript), session)
        except (tapehead.TapeError, OSError) as error:
            home.warn(str(error))
    if name == "SessionStart":
        pieces = injection.session_start(home, encodable(session) if resumed and session else None)
    elif name == "UserPromptSubmit":
        pieces = injection.prompt(home, prompt, session)
    if not pieces:
        return None
    return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": injection.joined(pieces)}}


@frames.without_lock_options()
def keep(home: Home, transcript: str, session: str | None) -> str:
    """Import what is new in a transcript and in those of its subagents, and index it."""
    from tapehead.memory.transcript import identify  # slow to import, and the prompt hook needs neither
    from tapehead.transcripts import NOT_RECALLED, PLAIN, format_named, import_into

    disk.status_of(transcript)  # fail before a store is made for nothing
    prepare_store(home.root)
    store = tapehead.Store(home.root)
    imported = import_into(transcript, store, lock_timeout=frames.LOCK_SECONDS)
    path = imported.tape
    if imported.format == PLAIN and imported.added:
        home.warn(f"{transcript}: {NOT_RECALLED}")
    for child in format_named(imported.format).subagents(transcript):
        # Some file systems keep times to two seconds only.
        if (
            child.stem not in store
            or disk.status_of(child).st_mtime + 2 > disk.status_of(store.path(child.stem)).st_mtime
        ):
            import_into(child, store, lock_timeout=frames.LOCK_SECONDS)
    with tapehead.open(path) as tape:
        own = identify(tape).session
    linked = index.read(home, lambda found: found.linked_session(path), injection.HOOK_SECONDS, quiet=True)
    if session and encodable(session) != (linked or own):
        memories.record(home, frames.Link(os.path.basename(path), encodable(session)))
    return path
