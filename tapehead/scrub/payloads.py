"""Puts the marker in a payload, and leaves it as usable as it was. No other byte changes."""

import base64
import re
from collections import Counter
from collections.abc import Callable, Iterator

from tapehead.format import jsontext
from tapehead.scrub import secrets
from tapehead.scrub.escapes import Layer
from tapehead.scrub.finder import Finder
from tapehead.scrub.secrets import Found

_MARKER = secrets.MARKER.encode()
_SHORT_MARKER = b"[removed]"

# Kinds whose keys, roles and small numbers are read by tapehead or a framework.
_OWN_KINDS = ("tape.", "session.", "import.", "memory.", "claude-agent.", "langgraph.", "openai-agents.")
_FRAME_NUMBER_DIGITS_MAX = 7
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|-?[0-9][0-9.eE+-]*+')
_BEFORE_TAG = re.compile(rb'"(?:role|type|dialect)": ?\Z')
_NAME = re.compile(rb'"[\w$]{1,40}"')
_AFTER_KEY = re.compile(rb"\s*:")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_IMAGE = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)
_LANGGRAPH_BYTES = re.compile(rb'(\{"\$(?:bytes|msgpack)":")([A-Za-z0-9+/=]*+)(?="\})')

Edit = tuple[Found, bytes]


def hidden_parts(data: bytes, kind: str) -> Iterator[bytes]:
    """The bytes that a payload holds as base64, such as a pickle in a checkpoint."""
    if kind.startswith("langgraph."):
        yield from (base64.b64decode(match[2]) for match in _LANGGRAPH_BYTES.finditer(data))


class Cleaner:
    """Cleans payloads, and counts."""

    def __init__(self, finder: Finder) -> None:
        self._finder = finder
        self.removed: Counter[str] = Counter()
        self.spared = 0

    def payload(self, data: bytes, kind: str, *, detect: bool) -> bytes:
        if kind.startswith("langgraph."):
            data = _LANGGRAPH_BYTES.sub(lambda match: match[1] + self._base64(match[2], detect), data)
        return self._clean(data, detect, lambda found: self._edits(data, kind, found))

    def binary(self, data: bytes, *, detect: bool) -> bytes:
        return self._clean(data, detect, lambda found: self._same_length(data, found))

    def _base64(self, text: bytes, detect: bool) -> bytes:
        return base64.b64encode(self.binary(base64.b64decode(text), detect=detect))

    def _clean(self, data: bytes, detect: bool, edit: Callable[[list[Found]], Iterator[Edit]]) -> bytes:
        found, spared = self._finder.find(data, detect=detect)
        self.spared += spared
        if not found:
            return data
        parts, position = [], 0
        for (start, end, rule), marker in edit(found):
            parts += [data[position:start], marker]
            position = end
            self.removed[rule] += 1
        return b"".join([*parts, data[position:]])

    def _edits(self, data: bytes, kind: str, found: list[Found]) -> Iterator[Edit]:
        is_json = jsontext.is_json(data)
        if not is_json and not kind.startswith("import.") and _is_binary(data):
            return self._same_length(data, found)
        layer = Layer(data)
        found = secrets.merge(Found(*layer.widened(start, end), rule) for start, end, rule in found)
        if is_json:
            return self._in_json(data, found, kind.startswith(_OWN_KINDS))
        return ((hit, _MARKER) for hit in found)

    def _same_length(self, data: bytes, found: list[Found]) -> Iterator[Edit]:
        """A binary format has lengths that would have to change too."""
        if _IMAGE.match(data):
            self.spared += len(found)
            return
        for hit in found:
            size = hit.end - hit.start
            yield hit, next(m for m in (_MARKER, _SHORT_MARKER, b"") if len(m) <= size).ljust(size, b"*")

    def _in_json(self, data: bytes, found: list[Found], is_own: bool) -> Iterator[Edit]:
        """Only the insides of strings and whole numbers are replaced, so that JSON stays JSON."""
        for token, hit in _overlaps(data, found):
            start, end = token.span()
            if data[start] == ord('"'):
                part = Found(max(hit.start, start + 1), min(hit.end, end - 1), hit.rule)
                if part.start >= part.end:
                    continue
                if is_own and _is_name(data, start, end) and not secrets.is_distinctive(data[part.start : part.end]):
                    self.spared += 1
                else:
                    yield part, _MARKER
            elif (hit.start, hit.end) == (start, end) and (not is_own or end - start > _FRAME_NUMBER_DIGITS_MAX):
                yield hit, b'"%s"' % _MARKER
            else:
                self.spared += 1


def _overlaps(data: bytes, found: list[Found]) -> Iterator[tuple[re.Match[bytes], Found]]:
    waiting = found[::-1]
    for token in _TOKEN.finditer(data):
        while waiting and waiting[-1].start < token.end():
            if waiting[-1].end > token.start():
                yield token, waiting[-1]
            if waiting[-1].end > token.end():
                break
            waiting.pop()
        if not waiting:
            return


def _is_name(data: bytes, start: int, end: int) -> bool:
    """Whether the string is a field's name, a role or a type. A key that is a path, say, is data."""
    if not _NAME.fullmatch(data, start, end):
        return False
    return bool(_AFTER_KEY.match(data, end) or _BEFORE_TAG.search(data, max(0, start - 12), start))


def _is_binary(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return True
    return _CONTROL.search(data) is not None
