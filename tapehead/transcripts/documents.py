"""Cut JSON that is not a record a line into frames, between its messages.

That is a chat log saved as one document, and also a transcript that a tool has indented or put in a list.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from tapehead.format import jsontext
from tapehead.transcripts.detect import detect_format, message_keys
from tapehead.transcripts.formats import CHAT, is_chat_message, is_tool_list
from tapehead.transcripts.parts import PLAIN
from tapehead.transcripts.records import as_dict, skip_filler

_DEPTH_MAX = 8
_OPENING = re.compile(r"^[ \t\r\ufeff]*(?=[\[{])", re.MULTILINE)
_COMMA = re.compile(r"[ \t\r\n]*,")


class Piece(msgspec.Struct):
    """A part of a document. Only a record is JSON by itself."""

    data: bytes
    end: bytes
    role: str
    is_record: bool
    line: int = 0  # on which a record starts


class _Span(NamedTuple):
    start: int
    end: int
    role: str = ""
    begins_run: bool = False


class _Broken(Exception):
    pass


class Document:
    """`format` is PLAIN if it holds no messages. `broken_line` is the line at which it stops being JSON."""

    def __init__(self, data: bytes) -> None:
        self.format = PLAIN
        self.broken_line: int | None = None
        self._text = data.decode("utf-8", "surrogateescape")
        self._spans: list[_Span] = []
        self._keys = message_keys()
        try:
            self._top_level()
        except _Broken as broken:
            self.broken_line = self._text.count("\n", 0, broken.args[0]) + 1

    def pieces(self) -> Iterator[Piece]:
        text, position = self._text, 0
        line, counted = 1, 0
        for start, end, role, begins_run in self._spans:
            if begins_run or text[position:start].strip(" \t\r\n"):
                yield Piece(self._bytes(position, start), b"", "run" if begins_run else "", False)
                position = start
            comma = _COMMA.match(text, end)
            stop = comma.end() - 1 if comma else end
            line, counted = line + text.count("\n", counted, start), start
            yield Piece(self._bytes(position, stop), b"," if comma else b"", role, True, line)
            position = comma.end() if comma else end
        if position < len(text):
            yield Piece(self._bytes(position, len(text)), b"", "", False)

    def _bytes(self, start: int, end: int) -> bytes:
        return self._text[start:end].encode("utf-8", "surrogateescape")

    def _top_level(self) -> None:
        """One value, or records one after another."""
        values: list[tuple[int, int, Any]] = []
        opening = _OPENING.search(self._text)
        position = opening.end() if opening else len(self._text)
        while position < len(self._text) and (found := self._try(position)):
            values.append((position, found[1], found[0]))
            position = skip_filler(self._text, found[1])
        self._sequence(values, 0)
        if position < len(self._text):
            self._descend(position, 0)
            raise _Broken(position)

    def _try(self, position: int) -> tuple[Any, int] | None:
        try:
            return jsontext.loads_at(self._text, position)
        except (ValueError, RecursionError):
            return None

    def _sequence(self, values: list[tuple[int, int, Any]], depth: int) -> None:
        """Take neighbouring values as a run if they are messages, or else look inside each."""
        objects = [(start, end, value) for start, end, value in values if isinstance(value, dict)]
        format = detect_format(value for _, _, value in objects)
        if format == CHAT.name and not any(is_chat_message(value) for _, _, value in objects):
            format = PLAIN
        if format == PLAIN or self.format not in (PLAIN, format):
            for start, _, value in values:
                if _holds_messages(value, _DEPTH_MAX - depth, self._keys):
                    self._descend(start, depth)
            return
        self.format = format
        for index, (start, end, value) in enumerate(objects):
            first = format == CHAT.name and index == 0
            self._spans.append(_Span(start, end, CHAT.role(value, leading=True) if first else "", first))

    def _descend(self, position: int, depth: int) -> None:
        closer = {"[": "]", "{": "}"}.get(self._text[position : position + 1])
        if closer is None or depth >= _DEPTH_MAX:
            return
        members, failed_at = self._members(position + 1, closer)
        known = len(self._spans)
        if closer == "]":
            self._sequence([member[1:] for member in members], depth + 1)
        else:
            is_marked = any(key in self._keys - {"role"} for key, *_ in members)
            for _, start, _, value in members:
                if is_marked or _holds_messages(value, _DEPTH_MAX - depth, self._keys):
                    self._descend(start, depth + 1)
            self._add_tools(members, known)
        if failed_at is not None:
            if closer == "}" or len(self._spans) == known or not self._is_last_span(members):
                self._descend(failed_at, depth + 1)
            raise _Broken(failed_at)

    def _is_last_span(self, members: list[tuple[Any, int, int, Any]]) -> bool:
        """Whether these members were taken as messages. What broke off after them is then one too."""
        return bool(members) and self._spans[-1].start == members[-1][1]

    def _members(self, position: int, closer: str) -> tuple[list[tuple[Any, int, int, Any]], int | None]:
        """A container's members as key, start, end and value, and where the first bad one starts."""
        text = self._text
        members: list[tuple[Any, int, int, Any]] = []
        while text[(position := skip_filler(text, position)) : position + 1] != closer:
            key = None
            if closer == "}":
                if (found := self._try(position)) is None:
                    return members, position
                key, position = found[0], skip_filler(text, skip_filler(text, found[1]) + 1)
            if (found := self._try(position)) is None:
                return members, position
            members.append((key, position, found[1], found[0]))
            comma = _COMMA.match(text, found[1])
            position = comma.end() if comma else found[1]
        return members, None

    def _add_tools(self, members: list[tuple[Any, int, int, Any]], known: int) -> None:
        """A request's `tools` belong to the one run beside them, whichever of the two comes first."""
        spans = self._spans[known:]
        tools = [_Span(a, b, "tools") for key, a, b, value in members if key == "tools" and is_tool_list(value)]
        if not tools or sum(span.begins_run for span in spans) != 1:
            return
        if tools[0].start >= spans[-1].end:
            self._spans.append(tools[0])
        elif tools[0].end <= spans[0].start:
            self._spans[known : known + 1] = [tools[0]._replace(begins_run=True), spans[0]._replace(begins_run=False)]


def _holds_messages(value: Any, depth: int, keys: set[str]) -> bool:
    if not keys.isdisjoint(as_dict(value)):
        return True
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth > 0 and any(_holds_messages(item, depth - 1, keys) for item in inner)
