"""Checks what a caller adds and makes its frames, so that every refusal comes before the first write."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import msgspec

from tapehead.format import SCRUB_MARKER, jsontext
from tapehead.messages import (
    DIALECTS,
    CallTable,
    Dialect,
    Found,
    Json,
    Malformed,
    Message,
    ToolCall,
    check_content,
    encode,
    plain_output,
)

# Python parses JSON only as deep as its stack has room, and what is written must be readable from anywhere.
DEPTH_MAX = 256

MARKER = SCRUB_MARKER.encode()
_OPENINGS = {name: b'{"dialect":"%s","message":' % name.encode() for name in DIALECTS}


class RecordedResponse(list[Json]):
    """What a Playback answers with: a response's messages, and what was stored beside them."""

    meta: Json | None = None
    withheld = False


class Incoming(msgspec.Struct):
    """A message on its way to the tape. Its event holds a copy, so the caller may go on changing theirs."""

    event: Message
    found: Found
    body: bytes

    def payload(self) -> bytes:
        event = self.event
        extras: Json = {}
        if event.answers:
            extras["answers"] = [named and list(named) for named in event.answers]
        if event.error:
            extras["error"] = True
        if event.refused:
            extras["refused"] = True
        if event.defer:
            extras["defer"] = event.defer
        if event.withheld:
            extras["withheld"] = True
        if event.marks:
            extras["marks"] = event.marks
        if event.joined:
            extras["joined"] = True
        if event.after is not None:
            extras["after"] = event.after
        if event.meta is not None:
            extras["meta"] = event.meta
        ending = b"," + to_json(extras, "meta")[1:] if extras else b"}"
        return b"".join((_OPENINGS[event.dialect], self.body, ending))

    def as_system_prompt(self) -> Json | None:
        """The payload of a config frame, if the message is no more than a system prompt."""
        message = self.event.message
        if message.get("role") != "system" or not message.keys() <= {"role", "content", "type"}:
            return None
        if not isinstance(message["content"], str):
            return None
        meta = {} if self.event.meta is None else {"meta": copied(self.event.meta, "meta")}
        return {"dialect": self.event.dialect, "system": message["content"], **meta}


def to_json(value: Any, what: str) -> bytes:
    try:
        data = encode(value)
        if len(data) > 2 * DEPTH_MAX and data.count(b"[") + data.count(b"{") > DEPTH_MAX:
            _check_depth(jsontext.loads(data))
    except (TypeError, ValueError, RecursionError) as error:
        raise Malformed(f"{what} must be JSON ({error})") from error
    return data


def _check_depth(value: Any) -> None:
    level = [value] if type(value) in (dict, list) else []
    for _ in range(DEPTH_MAX):
        inside = (holder.values() if type(holder) is dict else holder for holder in level)
        level = [item for items in inside for item in items if type(item) in (dict, list)]
    if level:
        raise ValueError(f"it nests more than {DEPTH_MAX} levels deep")


def copied(value: Any, what: str) -> Any:
    return jsontext.loads(to_json(value, what))


def output(value: Any) -> Any:
    """A copy of a tool's output. Raises Malformed."""
    try:
        return copied(plain_output(value), "a result")
    except (TypeError, ValueError, RecursionError) as error:
        raise Malformed(f"a result must be JSON ({error.__cause__ or error})") from error


def take(dialect: Dialect, given: Any, meta: Json | None = None) -> list[Incoming]:
    """The messages in a dict, an SDK's object or a list of either. Raises Malformed."""
    if meta is not None and not isinstance(meta, dict):
        raise Malformed(f"meta must be a dict, not {type(meta).__name__}")
    if isinstance(given, RecordedResponse) and given.meta is not None:
        meta = given.meta | (meta or {})
    if isinstance(given, list | tuple):
        batch = [incoming for each in given for incoming in _unpacked(dialect, each)]
    else:
        batch = _unpacked(dialect, given)
    if not batch:
        raise Malformed("there is no message in it")
    if isinstance(given, RecordedResponse):
        for each in batch[1:]:
            each.event.joined = True
        if given.withheld:
            _withhold(batch)
    if meta is not None:
        last = batch[-1].event
        last.meta = meta if last.meta is None else last.meta | meta
    if len(batch) > 1:
        for before, incoming in pairwise(batch):
            incoming.event.joined |= dialect.continues(before.event.message, incoming.event.message)
    for incoming in batch:
        if incoming.found[0]:
            _withhold_unless_whole(dialect, batch)
            break
    return batch


def _withhold_unless_whole(dialect: Dialect, batch: Sequence[Incoming]) -> None:
    """If any part of a response says that it was cut short or refused, none of its calls may run."""
    responses: list[list[Incoming]] = []
    for each in batch:
        if not each.event.joined:
            responses.append([])
        responses[-1].append(each)
    for response in responses:
        if any(dialect.stops_calls(each.event.message, each.event.meta or {}) for each in response):
            _withhold(response)


def _withhold(response: Sequence[Incoming]) -> None:
    for each in response:
        each.event.withheld = bool(each.found[0])


def _unpacked(dialect: Dialect, given: Any) -> list[Incoming]:
    body = to_json(given, "a message")
    message = _object(jsontext.loads(body))
    if (response := dialect.unpack(message)) is None:
        return [_incoming(dialect, message, body)]
    batch = [_incoming(dialect, _object(each), jsontext.dumps(each)) for each in response[0]]
    if batch:
        batch[-1].event.meta = response[1] or None
        for each in batch[1:]:
            each.event.joined = True
        if dialect.response_stops_calls(message, response[1]):
            _withhold(batch)
    return batch


def _object(value: Any) -> Json:
    if type(value) is not dict:
        raise Malformed(f"a message must be a dict or an SDK's object, not {type(value).__name__}")
    return value


def _incoming(dialect: Dialect, message: Json, body: bytes) -> Incoming:
    # JSON that is UTF-8 can hold a lone surrogate only as an escape.
    event = Message(dialect.name, message, imported=False, encodable=b"\\ud" not in body)
    event.unmarked = MARKER not in body
    return Incoming(event, dialect.parse(message), body)


def mark_failed(batch: Sequence[Incoming]) -> None:
    results = [incoming for incoming in batch if incoming.found[1]]
    if not results:
        raise Malformed("error=True is for a result, and there is none in it")
    for incoming in results:
        incoming.event.error = True


def mark_deferred(batch: Sequence[Incoming], ids: Iterable[str]) -> list[str]:
    """Returns the ids that name no call in the batch."""
    unused = dict.fromkeys([ids] if isinstance(ids, str) else ids, True)
    for incoming in batch:
        incoming.event.defer = [call.id for call in incoming.found[0] if call.id in unused]
        unused.update(dict.fromkeys(incoming.event.defer, False))
    return [call_id for call_id, missing in unused.items() if missing]


def name_answers(batch: Sequence[Incoming], table: CallTable) -> None:
    """Note which earlier call each result answers, so that every later reading pairs them alike."""
    taken: list[ToolCall] = []
    asked_here: set[str] = set()
    for incoming in batch:
        calls, results = incoming.found
        for call in calls:
            asked_here.add(call.id)
        answers: list[tuple[int, int] | None] = []
        for result in results:
            answered = None if result.id in asked_here else table.newest_open(result.id, taken)
            answers.append(None if answered is None else (answered.seq, answered.nth))
            if answered is not None:
                taken.append(answered)
        if any(answers):
            incoming.event.answers = answers


def one(dialect: Dialect, given: Any) -> Incoming:
    batch = take(dialect, given)
    if len(batch) != 1:
        raise Malformed(f"one message is needed, not {len(batch)}")
    return batch[0]


def settings(system: Any, tools: Any) -> Json:
    """Copies of those of the two that are given. No tools are stored as null."""
    given: Json = {}
    if system is not ...:
        given["system"] = system = copied(system, "the system prompt")
        if system is not None:
            check_content(system, frozenset())
    if tools is not ...:
        tools = copied(tools, "the tools")
        if tools is not None and not (isinstance(tools, list) and all(type(t) is dict for t in tools)):
            raise Malformed("tools must be a list of the provider's tool definitions")
        given["tools"] = tools or None
    return given
