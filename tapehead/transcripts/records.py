"""Find the JSON objects in a stored line."""

import re
from typing import Any

from tapehead.format import jsontext
from tapehead.messages import Json

# A power loss leaves NUL bytes, and joining files leaves their byte order marks.
_FILLER = re.compile("[ \t\r\n\0\ufeff]*")
# An object that is not a value of another one.
_FRESH_START = re.compile(r'(?<![:,\[ ])\{"')
_RESTARTS_MAX = 16


def records(data: bytes, *, whole: bool = False) -> list[Json]:
    """The objects in a line: one as a rule, several where a writer left out a newline.

    With `whole`, a line that also holds something else gives none.
    """
    try:
        value = jsontext.loads(data)
    except (ValueError, RecursionError):
        found, clean = rescue(data)
        return found if clean or not whole else []
    return [value] if isinstance(value, dict) else []


def head_records(data: bytes) -> list[Json]:
    """As `records`, but a document's text before its list of messages is a record too, once it is closed."""
    return records(data + b"]}" if data.rstrip().endswith(b"[") else data)


def rescue(data: bytes) -> tuple[list[Json], bool]:
    """The whole objects in a line that is not one JSON value, and whether it holds nothing else."""
    text = data.decode("utf-8", "replace")
    found = []
    position = restarts = 0
    while (position := skip_filler(text, position)) < len(text):
        try:
            if text[position] == "{":
                record, position = jsontext.loads_at(text, position)
                found.append(record)
                continue
        except (ValueError, RecursionError):
            pass
        # A writer that died inside a record leaves the next one on the same line.
        restarts += 1
        fresh = _FRESH_START.search(text, position + 1)
        if fresh is None or restarts > _RESTARTS_MAX:
            break
        position = fresh.start()
    return found, restarts == 0


def skip_filler(text: str, position: int) -> int:
    filler = _FILLER.match(text, position)
    return filler.end() if filler else position


def as_dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""
