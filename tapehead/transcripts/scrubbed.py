"""Know a source's line again after `scrub` has changed the stored copy.

A hash of the old line would let a short secret be guessed, so none is kept. Each marker stands for any text.
"""

import re

from tapehead.format import SCRUB_MARKER

MARKER = SCRUB_MARKER.encode()

_REST_OF_STRING = re.compile(rb'(?:[^"\\]|\\.)*+')
_QUOTED = re.compile(b'"%s"(?=.)' % re.escape(MARKER), re.DOTALL)


def unquoted(stored: bytes) -> bytes:
    """Scrubbing puts a number's marker in quotes, so a marker that fills a string stands for its quotes too."""
    return _QUOTED.sub(MARKER, stored)


def covers(stored: bytes, line: bytes) -> bool:
    """Whether `stored` is `line` with values removed. A number that was removed has gained quotes."""
    return _covers(stored, line) or _covers(stored.replace(b'"%s"' % MARKER, MARKER), line)


def _covers(stored: bytes, line: bytes) -> bool:
    front, marker, last = unquoted(stored).rpartition(MARKER)
    if not marker or not line.endswith(last):
        return False
    end = _literal_end(front, line)
    return end is not None and end < len(line) - len(last)


def prefix_length(stored: bytes, line: bytes) -> int | None:
    """How much of the start of `line` is `stored`, with or without values removed."""
    if line.startswith(stored):
        return len(stored)
    stored = unquoted(stored)
    if not stored.endswith(MARKER):
        return _literal_end(stored, line)
    # Nothing tells where that last value ended, so it is taken to fill its string.
    start = _literal_end(stored.removesuffix(MARKER), line)
    rest = None if start is None else _REST_OF_STRING.match(line, start)
    return rest.end() if rest else None


def cut_short(stored: bytes, line: bytes) -> bytes | None:
    """What to store for an unfinished `line` that reaches into the first value removed from `stored`."""
    front, marker, _ = stored.partition(MARKER)
    before = unquoted(stored).partition(MARKER)[0]
    reaches = len(line) > len(before) and line.startswith(before) and line != front
    return front + marker if marker and reaches else None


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
