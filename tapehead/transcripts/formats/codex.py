"""Codex's rollouts. They wrap Responses API items; the earliest releases wrote the items bare."""

from weakref import WeakKeyDictionary

from tapehead import Reader
from tapehead.messages import Compaction, Configure, Event, Json, Message
from tapehead.transcripts import parts as frames
from tapehead.transcripts.formats import shapes
from tapehead.transcripts.records import as_dict, as_text

DIALECT = "responses"
_WRAPPERS = ("session_meta", "response_item", "event_msg", "turn_context", "compacted", "world_state")
_ROLES = {"session_meta": "setup", "compacted": "compact"}
TYPES_WITH_ROLES = tuple(_ROLES)
_META_KINDS = [kind for kind, part in frames.PARTS.items() if (part.format, part.role) == ("codex", "setup")]
# For each open tape, how many frames were read and what was found. A Reader's frames never change.
_firsts_of: WeakKeyDictionary[Reader, tuple[int, set[int]]] = WeakKeyDictionary()


def recognises(record: Json) -> bool:
    if record.get("type") in _WRAPPERS:
        return isinstance(record.get("payload"), dict)
    return record.get("record_type") == "state" or _is_bare_item(record)


def role(record: Json) -> str:
    return _ROLES.get(as_text(record.get("type")), "")


def events(record: Json, tape: Reader, seq: int) -> list[Event]:
    kind, payload = record.get("type"), as_dict(record.get("payload"))
    if kind == "response_item":
        return [Message(DIALECT, _item(payload))] if _is_sent(payload) else []
    if kind == "compacted":
        return [_compaction(payload)]
    if kind == "session_meta":
        base = payload.get("base_instructions")
        system = as_text(as_dict(base).get("text") or base or payload.get("instructions"))
        return [Configure(DIALECT, {"system": system})] if system and _is_first_meta(tape, seq) else []
    return [Message(DIALECT, _item(record))] if _is_bare_item(record) else []


def _is_bare_item(record: Json) -> bool:
    kind = as_text(record.get("type"))
    if kind == "message":
        content = record.get("content")
        first = as_dict(content[0]) if isinstance(content, list) and content else {}
        return first.get("type") in ("input_text", "output_text", "input_image")
    if kind == "reasoning":
        return isinstance(record.get("summary"), list)
    return kind in ("function_call", "function_call_output", "local_shell_call") and "call_id" in record


def _is_sent(item: object) -> bool:
    """Codex keeps its own snapshots for undo among the items."""
    return isinstance(item, dict) and item.get("type") not in (None, "ghost_snapshot", "other")


def _item(stored: Json) -> Json:
    # Codex writes null for a field that it would leave out of a request.
    item = {key: value for key, value in stored.items() if value is not None}
    kind = item.get("type")
    if kind == "message" and isinstance(item.get("content"), list):
        item["content"] = shapes.blocks(item["content"], DIALECT)
    elif kind == "function_call":
        item["arguments"] = shapes.text(item.get("arguments"))
    elif kind in ("function_call_output", "custom_tool_call_output"):
        given = item.get("output")  # early releases wrap it: {"content": ..., "success": ...}
        item["output"] = shapes.output(as_dict(given).get("content", given), DIALECT)
    return item


def _compaction(payload: Json) -> Compaction:
    summary, history = as_text(payload.get("message")), payload.get("replacement_history")
    if isinstance(history, list):
        return Compaction(DIALECT, [_item(item) for item in history if _is_sent(item)], None, summary)
    message = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": summary}]}
    return Compaction(DIALECT, [message], None, summary)


def _is_first_meta(tape: Reader, seq: int) -> bool:
    """A fork copies its parent's `session_meta` after its own."""
    if seq == 0:
        return True
    read, firsts = _firsts_of.get(tape, (0, set()))
    if seq >= read:
        read = len(tape)
        firsts = _first_metas(tape, read)
        _firsts_of[tape] = read, firsts
    return seq in firsts


def _first_metas(tape: Reader, stop: int) -> set[int]:
    """The places of the `session_meta` lines that had no other before them in their version of the source."""
    metas, firsts, standing = set(), set(), None
    kinds = (*_META_KINDS, frames.AGAIN, frames.CUT, frames.TRIM)
    for frame in tape.replay(stop=stop, kinds=kinds, on_damage=frames.skip_damage):
        if frame.kind in (frames.CUT, frames.TRIM):
            if standing is not None and (start := frames.number_in(frame, "from")) is not None and start <= standing:
                standing = None
        elif frame.kind != frames.AGAIN or frames.number_in(frame, "frame") in metas:
            metas.add(frame.seq)
            if standing is None:
                firsts.add(standing := frame.seq)
    return firsts
