"""Tell a source's format and shape from its first records."""

from collections import Counter
from collections.abc import Iterable
from itertools import dropwhile, islice

import msgspec

from tapehead import Reader
from tapehead.format import BOM, FRAME_SIZE_MAX, jsontext
from tapehead.messages import Json
from tapehead.transcripts.abridge import abridged
from tapehead.transcripts.formats import CHAT, REGISTERED, is_chat_message
from tapehead.transcripts.parts import PLAIN, newest
from tapehead.transcripts.records import records
from tapehead.transcripts.stream import BLOCK_SIZE, Stream

BLANK = b" \t\r\n" + BOM

_SAMPLE_LINES = 50
_SAMPLE_SIZE_MAX = 8 << 20
_LINE_VALUES_MAX = 5000  # the sample's records are all held at once


class Sample(msgspec.Struct):
    format: str
    records: list[Json]
    document: bool  # JSON that is not a record a line, and that may hold messages


def detect_format(found: Iterable[Json]) -> str:
    """The format that these records are in. Every release adds record types, so most may be unknown."""
    listed = list(found)
    # Chat messages look like parts of many formats, so they count only where no harness is recognised.
    # A format may be a special case of one that was registered before it, so a record votes for the later one.
    harnesses = [format for format in reversed(REGISTERED.values()) if format is not CHAT]
    votes = Counter(filter(None, (next((f for f in harnesses if f.recognises(record)), None) for record in listed)))
    for format, count in votes.most_common(1):
        if count * 10 >= len(listed) or format.recognises(listed[0]):
            return format.name
    is_chat = listed and sum(map(CHAT.recognises, listed)) * 2 >= len(listed)
    return CHAT.name if is_chat and not any(map(CHAT.is_foreign, listed)) else PLAIN


def stored_format(tape: Reader) -> str:
    """The format that would be detected today in the lines that a tape holds."""
    lines = islice(newest(tape), _SAMPLE_LINES)
    return detect_format(record for _, line in lines for record in records(_short(line.data)))


def formats_without(found: list[Json]) -> set[str]:
    """The transcript formats in which none of these records means anything; none if there is no record."""
    return {name for name, format in REGISTERED.items() if found and not any(map(format.recognises, found))}


def sample(stream: Stream, *, expect_chat: bool = False) -> Sample:
    size = BLOCK_SIZE
    while True:
        head, whole = stream.head(size)
        lines = _first_lines(head, whole)
        found = [record for line in lines for record in records(_short(line))]
        format = detect_format(found)
        is_harness = format not in (CHAT.name, PLAIN)
        enough = is_harness or len(lines) == _SAMPLE_LINES or size >= _SAMPLE_SIZE_MAX
        if whole or size > FRAME_SIZE_MAX or (lines and enough):
            break
        size *= 2
    spread = _is_spread(head, lines, single=is_harness or any(map(is_chat_message, found)))
    del head, lines
    head = stream.head(_SAMPLE_SIZE_MAX)[0] if spread else b""
    return Sample(format, found, spread and (expect_chat or any(f'"{key}"'.encode() in head for key in message_keys())))


def message_keys() -> set[str]:
    """A JSON document without any of these keys holds no messages."""
    return {"role", *(format.document_key for format in REGISTERED.values() if format.document_key)}


def _short(line: bytes) -> bytes:
    return abridged(line, _LINE_VALUES_MAX)


def _is_spread(head: bytes, lines: list[bytes], *, single: bool) -> bool:
    """Whether the JSON is anything but a record a line. `single` says that a line is one message at most."""
    # A comment or a Markdown fence may come first.
    lines = list(dropwhile(lambda line: line.lstrip(BLANK)[:1] not in (b"[", b"{"), lines))
    if not lines:
        return False
    if jsontext.is_json(_short(lines[0])):
        return not single and not head[head.index(lines[0]) + len(lines[0]) :].strip(BLANK)
    return lines[0].strip(BLANK) in (b"[", b"{") or sum(bool(records(_short(line))) for line in lines) * 2 < len(lines)


def _first_lines(head: bytes, whole: bool) -> list[bytes]:
    lines: list[bytes] = []
    start = 0
    while len(lines) < _SAMPLE_LINES and start < len(head):
        end = head.find(b"\n", start)
        if end < 0 and not whole:
            break
        line = head[start:] if end < 0 else head[start:end]
        start += len(line) + 1
        if line.strip(BLANK):
            lines.append(line)
    return lines
