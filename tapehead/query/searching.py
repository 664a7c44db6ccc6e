"""Find text in a tape, also where JSON has escaped it."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from tapehead import Frame, Reader
from tapehead.query.turns import is_conversation, item_text, item_title

_EXCERPT_MARGIN = 120  # characters on each side of a match
# JSON writers leave these characters as they are, so a frame without the bytes cannot hold the text.
_NEVER_ESCAPED = re.compile(r"[A-Za-z0-9_ -]+")


class Hit(msgspec.Struct):
    where: str
    """The turn's title in a conversation, such as "user" or "call Bash". Elsewhere, the frame's kind."""
    text: str
    """The line, cut down to the text around the match."""


def grep(
    tape: Reader, pattern: str, *, fixed: bool = False, ignore_case: bool = False, raw: bool = False, **filters: Any
) -> Iterator[tuple[Frame, list[Hit]]]:
    """Each frame that matches a regular expression, or with `fixed` a text. The `filters` are `replay`'s.

    A session is searched as a conversation, unless `raw` asks for its frames as they are.
    """
    search = _Search(pattern, fixed=fixed, ignore_case=ignore_case, raw=raw)
    return ((frame, hits) for frame in tape.replay(**filters) if (hits := search.hits(tape, frame)))


class _Search:
    def __init__(self, pattern: str, *, fixed: bool, ignore_case: bool, raw: bool) -> None:
        flags = re.MULTILINE | (re.IGNORECASE if ignore_case else 0)
        self._pattern = re.compile(re.escape(pattern) if fixed else pattern, flags)
        self._needle = pattern.encode() if _NEVER_ESCAPED.fullmatch(pattern) else b""
        self._ignore_case, self._raw = ignore_case, raw
        self._is_about_json = raw or '"' in pattern
        if ignore_case:
            self._needle = self._needle.lower()

    def hits(self, tape: Reader, frame: Frame) -> list[Hit]:
        """The matches in what the frame says in a conversation. If that has none, those in the rest of its payload."""
        if not self._may_match(frame.data):
            return []
        if not self._raw and is_conversation(frame):
            from tapehead.session import describe  # slow to load, and other tapes do not need it

            found = [
                Hit(item_title(item), text) for item in describe(tape, frame) for text in self._lines(item_text(item))
            ]
            if found:
                return found
            # Every record has keys such as "is_error", which would drown a search for a word.
            if not self._is_about_json and (values := list(_strings(frame, keys=False))):
                return [Hit(frame.kind, line) for text in values for line in self._lines(text)]
        stored = frame.data.decode("utf-8", "backslashreplace").lstrip("\ufeff").removesuffix("\r")
        lines = list(self._lines(stored)) or [line for text in _strings(frame) for line in self._lines(text)]
        return [Hit(frame.kind, text) for text in lines]

    def _may_match(self, data: bytes) -> bool:
        if self._needle in (data.lower() if self._ignore_case else data):
            return True
        # A letter may be written as \u0041, and the Kelvin sign and Turkish letters fold to ASCII ones.
        return b"\\u00" in data or (self._ignore_case and (b"\\u" in data or not data.isascii()))

    def _lines(self, text: str) -> Iterator[str]:
        """Each line with a match, cut down to the text around it."""
        position = 0
        while position <= len(text) and (match := self._pattern.search(text, position)):
            start = text.rfind("\n", 0, match.start()) + 1
            end = text.find("\n", match.end())
            end = len(text) if end < 0 else end
            left, right = max(start, match.start() - _EXCERPT_MARGIN), min(end, match.end() + _EXCERPT_MARGIN)
            yield ("..." if left > start else "") + text[left:right].strip() + ("..." if right < end else "")
            position = end + 1


def _strings(frame: Frame, *, keys: bool = True) -> Iterator[str]:
    """The texts and numbers in a JSON payload, without their escapes."""
    try:
        pending = [frame.json()]
    except (ValueError, RecursionError):
        return
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif type(value) in (int, float):
            yield str(value)
        elif isinstance(value, dict):
            pending += reversed([part for pair in value.items() for part in pair[not keys :]])
        elif isinstance(value, list):
            pending += reversed(value)
