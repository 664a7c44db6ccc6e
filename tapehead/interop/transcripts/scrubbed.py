"""Know a source's line again after `scrub` has changed the stored copy.

A hash of the old line would let a short secret be guessed, so none is kept. Each marker stands for any text.
"""

import re

from tapehead.session.values import SCRUB_MARKER

MARKER = SCRUB_MARKER.encode()

_REST_OF_STRING = re.compile(rb'(?:[^"\\]|\\.)*+')


def covers(stored: bytes, line: bytes) -> bool:
    """Whether `stored` is `line` with values removed."""
    front, marker, last = stored.rpartition(MARKER)
    if not marker or not line.endswith(last):
        return False
    end = _literal_end(front, line)
    return end is not None and end < len(line) - len(last)


def prefix_length(stored: bytes, line: bytes) -> int | None:
    """How much of the start of `line` is `stored`, with or without values removed."""
    if line.startswith(stored):
        return len(stored)
    if not stored.endswith(MARKER):
        return _literal_end(stored, line)
    # Nothing tells where that last value ended, so it is taken to fill its string.
    start = _literal_end(stored.removesuffix(MARKER), line)
    rest = None if start is None else _REST_OF_STRING.match(line, start)
    return rest.end() if rest else None


def cut_short(stored: bytes, line: bytes) -> bytes | None:
    """What to store for an unfinished `line` that reaches into the first value removed from `stored`."""
    front, marker, _ = stored.partition(MARKER)
    return front + marker if marker and len(line) > len(front) and line.startswith(front) else None


def _literal_end(stored: bytes, line: bytes) -> int | None:
    first, *others = stored.split(MARKER)
    if not line.startswith(first):
        return None
    position = len(first)
    for literal in others:
        position = line.find(literal, position + 1)
        if position < 0:
            return None
        position += len(literal)
    return position
