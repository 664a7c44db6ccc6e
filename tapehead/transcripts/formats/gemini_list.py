"""Gemini CLI's list of messages, as the records that set, rewind and patch it leave it."""

from collections.abc import Iterable, Iterator
from weakref import WeakKeyDictionary

from tapehead import Reader
from tapehead.messages import Json
from tapehead.transcripts import parts
from tapehead.transcripts.records import as_dict, as_text, records

# For each open tape, the last frame that `list_before` was asked for, and its answer. A Reader's frames never change.
_last_list: WeakKeyDictionary[Reader, tuple[int, list[Json]]] = WeakKeyDictionary()


def new_list(record: Json) -> list[Json] | None:
    """The messages that take the place of all earlier ones, if the record sets them."""
    listed = as_dict(record.get("$set", record)).get("messages")
    return _objects(listed) if isinstance(listed, list) else None


def calls_in(message: Json) -> list[Json]:
    return _objects(message.get("toolCalls"))


def before(tape: Reader, seq: int, known: tuple[int, list[Json]] | None = None) -> Iterator[Json]:
    """The records before a frame, newest first, back to the last one that set the whole list.

    `known` is a frame and the list before it, which then stands for the records there.
    """
    stop = seq
    for frame in tape.replay(stop=seq, reverse=True, internal=True, on_damage=parts.skip_damage):
        if frame.seq >= stop:
            continue
        if known and frame.seq + 1 == known[0]:
            yield {"messages": known[1]}
            return
        if frame.kind in (parts.CUT, parts.TRIM) and (start := parts.number_in(frame, "from")) is not None:
            stop = start
        line = parts.line_of(tape, frame, parts.skip_damage)
        for record in reversed(records(line.data)) if line and line.kind in parts.PARTS else ():
            yield record
            if new_list(record):
                return


def list_before(tape: Reader, seq: int) -> list[Json]:
    """Asked for one frame after another, it reads each record once."""
    listed = replayed(reversed(list(before(tape, seq, _last_list.get(tape)))))
    _last_list[tape] = seq, listed
    return listed


def replayed(changes: Iterable[Json]) -> list[Json]:
    """The list of messages that these records leave. A message that is patched becomes a new object."""
    found: dict[str, Json] = {}
    for record in changes:
        if (listed := new_list(record)) is not None:
            found = {as_text(each.get("id")): each for each in listed}
        elif patch := as_dict(record.get("$patch")):
            _apply(patch, found)
        elif own := as_text(record.get("id")):
            found[own] = record
        elif target := as_text(record.get("$rewindTo")):
            while found and found.popitem()[0] != target:
                pass
    return list(found.values())


def _apply(patch: Json, found: dict[str, Json]) -> None:
    for update in (patch, *_objects(patch.get("updates"))):
        if (own := as_text(update.get("id"))) and own in found:
            found[own] = _updated(found[own], update)
    for own in _ids(patch.get("removeIds")):
        found.pop(own, None)
    found |= {own: found.pop(own) for own in _ids(patch.get("orderIds")) if own in found}


def _updated(message: Json, update: Json) -> Json:
    results = {as_text(call.get("id")): {"result": call["result"]} for call in calls_in(update) if "result" in call}
    calls = [call | results.get(as_text(call.get("id")), {}) for call in calls_in(message)]
    return message | {"content": update.get("content", message.get("content")), "toolCalls": calls}


def _objects(value: object) -> list[Json]:
    return list(map(as_dict, value)) if isinstance(value, list) else []


def _ids(value: object) -> list[str]:
    return list(map(as_text, value)) if isinstance(value, list) else []
