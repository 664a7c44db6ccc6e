"""The LangGraph adapter's tapes, as the thread's list of messages. spec/adapters.md has the frames.

A checkpoint holds the whole list, and its events are what that adds to its parent's list.
"""

import weakref
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, TypedDict

from tapehead import DamagedTapeError, Reader
from tapehead.messages import Compaction, Event, Json, Lost, Message, text_of
from tapehead.transcripts import parts
from tapehead.transcripts.formats import shapes
from tapehead.transcripts.formats.base import Format, Link, counts
from tapehead.transcripts.frame_cache import FrameCache
from tapehead.transcripts.records import as_dict, as_text, records

DIALECT = "openai"
CHECKPOINT = "langgraph.checkpoint"
_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"} | {
    role: role for role in ("user", "assistant", "system", "developer", "tool")
}
_UNREADABLE = (DamagedTapeError, ValueError, TypeError, LookupError)
_LISTS_KEPT = 16
_VALUES_MAX = 5_000_000  # in one checkpoint. References can make a few frames stand for any number


class _LinkKeys(TypedDict, total=False):
    ns: Any
    id: Any
    parent: Any


class LangGraph(Format):
    name = "langgraph"
    dialect = DIALECT
    link_keys = _LinkKeys

    def link(self, record: Json) -> Link | None:
        if record.get("ns") != "":  # a subgraph's
            return None
        return Link(as_text(record.get("id")), as_text(record.get("parent")) or None, replaces=True)

    def line_events(self, found: list[Json], role: str, tape: Reader, seq: int) -> list[Event]:
        if role != "checkpoint" or not found or found[0].get("ns") != "":
            return []
        if (thread := _threads.get(tape)) is None:
            thread = _threads[tape] = _Thread(weakref.proxy(tape))
        try:
            old = thread.before(found[0], seq)
        except _UNREADABLE:
            old = []
        try:
            new = thread.messages(found[0], seq)
        except _UNREADABLE:
            return [Lost(range(seq, seq + 1))]
        if new[: len(old)] == old:
            return list(_events(new[len(old) :]))
        # Messages were removed or changed, as when a graph trims or sums up its history.
        known = set(map(repr, old))
        kept = len(new) - sum(1 for _ in takewhile(lambda message: repr(message) not in known, reversed(new)))
        changed = (text_of(_fields(each).get("content")) for each in new[:kept] if repr(each) not in known)
        rest = [event.message for event in _events(new[:kept])]
        return [Compaction(DIALECT, rest, None, "\n".join(changed)), *_events(new[kept:])]


class _Thread:
    """Reads stored values as plain ones. It keeps the last few lists, since each is built on an earlier one."""

    def __init__(self, tape: Reader) -> None:
        self._tape, self._frames = tape, FrameCache(tape)
        self._lists: dict[int, list[Any]] = {}
        self._room = 0

    def before(self, checkpoint: Json, seq: int) -> list[Any]:
        """The messages of the checkpoint's parent, or without one, of the checkpoint before it."""
        previous, parent = None, checkpoint.get("parent")
        for frame in self._tape.replay(stop=seq, kinds=CHECKPOINT, reverse=True, on_damage=parts.skip_damage):
            for record in records(frame.data):
                if record.get("ns") == "" and record.get("id") != checkpoint.get("id"):
                    if not parent or record.get("id") == parent:
                        return self.messages(record, frame.seq)
                    previous = previous or (record, frame.seq)
        return self.messages(*previous) if previous else []

    def messages(self, checkpoint: Json, seq: int) -> list[Any]:
        """The channel "messages", or else the first that holds a list of messages."""
        self._room, values = _VALUES_MAX, as_dict(checkpoint.get("values"))
        for name in ["messages"] if "messages" in values else values:
            kind, node = values[name]
            value = self._value(node, seq) if kind == "msgpack" and name != "__start__" else None
            if isinstance(value, list) and (name == "messages" or (value and _role(as_dict(value[0])))):
                return value
        return []

    def _value(self, node: Any, seq: int) -> Any:
        self._room -= 1
        if self._room < 0:
            raise ValueError("a checkpoint is too large")
        match node:
            case list():
                return [self._value(item, seq) for item in node]
            case {"$ref": int(at)} if len(node) == 1 and 0 <= at < seq:
                if at in self._lists or (frame := self._frames[at]).kind == "langgraph.list":
                    return self._list(at)
                if frame.kind != "langgraph.value":
                    raise ValueError(f"frame {at} was lost")
                return self._value(frame.json(), at)
            case {"$ext": [_, [_, _, fields, *_]]} if len(node) == 1:  # an object's module, class and fields
                return self._value(fields, seq)
            case {"$ref": _} if len(node) == 1:
                raise ValueError("a reference must lead to an earlier frame")
            case dict():
                return {key: self._value(value, seq) for key, value in node.items()}
        return node

    def _list(self, seq: int) -> list[Any]:
        chain: list[tuple[int, Any]] = []
        base: int | None = seq
        while base is not None and base not in self._lists:
            record = self._frames[base].json()
            chain.append((base, record["parts"]))
            if (base := record["base"] and record["base"]["$ref"]) is not None and not 0 <= base < chain[-1][0]:
                raise ValueError("a list's base must come before it")
        items = [] if base is None else self._lists.pop(base)
        if base is not None:
            self._lists[base] = items  # now the newest
        for at, pieces in reversed(chain):
            old, items = items, []
            for piece in pieces:
                items += self._value(piece["add"], at) if isinstance(piece, dict) else old[piece[0] : piece[1]]
                if len(items) > _VALUES_MAX:
                    raise ValueError("a list is too long")
        self._lists[seq] = items
        if len(self._lists) > _LISTS_KEPT:
            del self._lists[next(iter(self._lists))]
        return items


_threads: weakref.WeakKeyDictionary[Reader, _Thread] = weakref.WeakKeyDictionary()


def _fields(stored: Any) -> Json:
    """A graph may keep LangChain's messages, OpenAI's, or pairs of a role and a text."""
    is_pair = isinstance(stored, list) and len(stored) == 2
    return {"role": stored[0], "content": stored[1]} if is_pair else as_dict(stored)


def _role(fields: Json) -> str | None:
    return _ROLES.get(as_text(fields.get("role") or fields.get("type")))


def _events(listed: list[Any]) -> Iterator[Message]:
    for fields in map(_fields, listed):
        if (role := _role(fields)) is None:
            continue
        content = fields.get("content")
        blocks: list[Any] = content if isinstance(content, list) else [content]
        thoughts = [block for block in blocks if as_dict(block).get("type") in ("thinking", "reasoning")]
        said = [block for block in blocks if block not in thoughts and not _is_call(as_dict(block))]
        message: Json = {"role": role, "content": text_of(said)}
        if thinking := text_of([block.get(block["type"]) for block in thoughts]):
            message["reasoning_content"] = thinking
        if role == "tool":
            message["tool_call_id"] = as_text(fields.get("tool_call_id"))
        elif role == "assistant" and (calls := list(_calls(fields))):
            message["tool_calls"] = calls
        meta = _meta(fields)
        response = as_text(fields.get("id")) if meta else ""
        yield Message(DIALECT, message, response or None, fields.get("status") == "error", meta=meta)


def _is_call(block: Json) -> bool:
    """The message's `tool_calls` repeat these."""
    return block.get("type") in ("tool_use", "tool_call", "function_call")


def _calls(fields: Json) -> Iterator[Json]:
    for given in (fields.get("tool_calls"), fields.get("invalid_tool_calls")):
        for call in map(as_dict, given) if isinstance(given, list) else ():
            body = as_dict(call.get("function")) or {"name": call.get("name"), "arguments": call.get("args")}
            function = {"name": as_text(body.get("name")), "arguments": shapes.text(body.get("arguments"))}
            yield {"id": as_text(call.get("id")), "type": "function", "function": function}


def _meta(fields: Json) -> Json | None:
    """LangChain counts the cache's tokens within the input. Here they stand beside it, as Anthropic has them."""
    if not (used := as_dict(fields.get("usage_metadata"))):
        return None
    sent, made = counts(used, "input_tokens", "output_tokens")
    read, written = counts(used.get("input_token_details"), "cache_read", "cache_creation")
    told = as_dict(fields.get("response_metadata"))
    usage = {"input_tokens": sent - read - written, "output_tokens": made}
    usage |= {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    return {"model": as_text(told.get("model_name") or told.get("model")), "usage": usage}
