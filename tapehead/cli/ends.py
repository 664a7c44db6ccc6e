"""What `info` and `ls` say of a tape from its two ends."""

from typing import Any

from tapehead import Reader


def facts(path: str, tape: Reader) -> dict[str, Any]:
    writing, torn = tape.writing, tape.torn
    state = "torn" if torn else "writing" if writing else "closed" if tape.was_closed else "unclosed"
    return {
        "path": path,
        "id": tape.label.id,
        "created": tape.label.created,
        "frames": len(tape),
        "size": tape.size,
        "state": state,
        "torn": torn and {"offset": torn.offset, "end": torn.end, "frames": torn.frames},
    }
