"""Claude Code's records. Its messages are Anthropic's own."""

from itertools import islice

from tapehead import Reader
from tapehead.messages import Compaction, Event, Json, Message
from tapehead.transcripts import parts as frames
from tapehead.transcripts.formats import shapes
from tapehead.transcripts.records import as_dict, as_text, records, without

DIALECT = "anthropic"
TYPES_WITH_ROLES = ("system",)
_SIDE_RECORD_KEYS = {"summary": "leafUuid", "file-history-snapshot": "messageId"}
_BOUNDARY_DISTANCE_MAX = 8  # frames between a boundary and its summary


def recognises(record: Json) -> bool:
    kind = as_text(record.get("type"))
    if kind in ("user", "assistant") and as_dict(record.get("message")).get("role") == kind:
        return True
    if kind in _SIDE_RECORD_KEYS:
        return _SIDE_RECORD_KEYS[kind] in record
    if kind in ("queue-operation", "permission-mode", "last-prompt", "custom-title"):
        return "sessionId" in record
    return bool(kind) and "sessionId" in record and "parentUuid" in record


def role(record: Json) -> str:
    return "compact" if _is_boundary(record) and _first_preserved(record) is None else ""


def events(record: Json, tape: Reader, seq: int) -> list[Event]:
    if role(record):
        return [Compaction(DIALECT)]
    speaker, body = record.get("type"), as_dict(record.get("message"))
    content = body.get("content")
    if speaker not in ("user", "assistant") or not isinstance(content, str | list):
        return []
    # An API error is written as if the model had said it, and is never sent back.
    if record.get("isApiErrorMessage") is True:
        return []
    if isinstance(content, list):
        content = [_block(block) for block in shapes.blocks(content, DIALECT)]
    message = {"role": speaker, "content": content}
    if record.get("isCompactSummary") is True:
        return [_summary(message, tape, seq)]
    response = as_text(body.get("id")) if speaker == "assistant" else ""
    meta = without(body, ("role", "content", "type"))
    return [Message(DIALECT, message, response=response or None, meta=meta or None)]


def _block(block: Json) -> Json:
    if block["type"] == "tool_use" and not isinstance(block.get("input"), dict):
        return block | {"input": {}}
    if block["type"] == "tool_result" and block.get("content") is not None:
        return block | {"content": shapes.output(block["content"], DIALECT)}
    return block


def _is_boundary(record: Json) -> bool:
    return record.get("type") == "system" and record.get("subtype") == "compact_boundary"


def _first_preserved(boundary: Json) -> str | None:
    details = as_dict(boundary.get("compactMetadata"))
    listed = as_dict(details.get("preservedMessages")).get("uuids")
    first = listed[0] if isinstance(listed, list) and listed else None
    return as_text(first or as_dict(details.get("preservedSegment")).get("headUuid")) or None


def _summary(message: Json, tape: Reader, seq: int) -> Event:
    """Messages that a boundary preserves go after the summary, so the compaction waits until here."""
    earlier = tape.replay(stop=seq, reverse=True, internal=True, on_damage=frames.skip_damage)
    for frame in islice(earlier, _BOUNDARY_DISTANCE_MAX):
        line = frames.line_of(tape, frame, frames.skip_damage) if frame.kind == frames.AGAIN else frame
        for boundary in filter(_is_boundary, records(line.data) if line else ()):
            if (first := _first_preserved(boundary)) is None:
                return Message(DIALECT, message, summary=True)
            keep_from = frames.find_back(tape, frame.seq, "uuid", first)
            return Compaction(DIALECT, [message], keep_from, _text_of(message["content"]))
    return Message(DIALECT, message, summary=True)


def _text_of(content: str | list[object]) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(as_text(as_dict(block).get("text")) for block in content)
