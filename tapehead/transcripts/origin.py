"""What a tape says of the source that it was imported from."""

import os
import re
from typing import Any

import msgspec

from tapehead import Reader
from tapehead.transcripts.formats import FORMATS
from tapehead.transcripts.parts import PARTS, SOURCE, skip_damage
from tapehead.transcripts.stream import ENCODINGS

LABEL_KEY = "import"
SUFFIX = re.compile(r"(\.(?:jsonl|ndjson|json|traj))?(\.(?:gz|zst))?$", re.IGNORECASE)


class Origin(msgspec.Struct):
    source: str  # an absolute path, or "-"
    format: str
    encoding: str
    detected: bool  # False if the user named the format


def key_of(source: str) -> str:
    """A file's name without its suffixes."""
    name = os.path.basename(source)
    return SUFFIX.sub("", name) or name


def first_origin(tape: Reader) -> Origin | None:
    """The source as it was when the tape was made. This reads nothing but the label."""
    return _parse(tape.label.meta.get(LABEL_KEY))


def origin(tape: Reader) -> Origin | None:
    """The source as of the last import; None if the tape is not an imported one."""
    for frame in tape.replay(kinds=SOURCE, reverse=True, on_damage=skip_damage):
        return _parse(frame.json())
    return first_origin(tape) or _from_first_frame(tape)


def _from_first_frame(tape: Reader) -> Origin | None:
    """Salvage cannot bring back a label that was destroyed, but a frame's kind names the format."""
    for frame in tape.replay(stop=1, on_damage=skip_damage):
        if frame.kind in PARTS and (format := PARTS[frame.kind].format):
            return Origin("-", format, "utf-8", True)
    return None


def _parse(value: Any) -> Origin | None:
    if not isinstance(value, dict) or value.get("format") not in FORMATS or value.get("encoding") not in ENCODINGS:
        return None
    return Origin(str(value.get("source")), value["format"], value["encoding"], value.get("detected") is not False)
