"""The event that a harness gives to the hook."""

import os
from typing import Any, Self

import msgspec

from tapehead.format import decode_text, jsontext


class Event(msgspec.Struct):
    """The fields that tapehead uses. One that is missing, or is not text, is empty."""

    name: str  # such as SessionStart
    source: str  # why a session starts: startup, resume, compact, fork or clear
    session: str
    cwd: str
    prompt: str
    transcript: str
    subagent_transcript: str

    @classmethod
    def of(cls, fields: dict[str, Any]) -> Self:
        def text(key: str) -> str:
            return value if isinstance(value := fields.get(key), str) else ""

        return cls(
            name=text("hook_event_name"),
            source=text("source"),
            session=text("session_id"),
            cwd=text("cwd"),
            prompt=text("prompt"),
            transcript=os.path.expanduser(text("transcript_path")),
            subagent_transcript=os.path.expanduser(text("agent_transcript_path")),
        )


def read_fields(data: bytes) -> dict[str, Any]:
    """The JSON object that a harness has written to the hook's standard input."""
    try:
        fields = jsontext.loads(decode_text(data, "replace"))
    except ValueError as error:
        raise ValueError(f"standard input is not JSON ({error}).") from None
    if not isinstance(fields, dict):
        raise ValueError("standard input is not a JSON object.")
    return fields
