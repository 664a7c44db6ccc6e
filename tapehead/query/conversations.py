"""The rows of the views of conversations in `sql`. docs/many-tapes.md has the columns."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from tapehead import Reader
from tapehead.engine import OnDamage
from tapehead.messages import CallKey, clean, json_text
from tapehead.session import every_call, history, precedence, responses

Rows: TypeAlias = Iterator[tuple[Any, ...]]  # each starts with a frame's number and its time


def messages(tape: Reader, stop: int, on_damage: OnDamage) -> Rows:
    for item in history(tape, 0, stop, on_damage):
        if item.type == "message":
            yield item.seq, item.time, item.format or "session", item.role, item.text, item.typed, item.taken_back


def calls(tape: Reader, stop: int, on_damage: OnDamage) -> Rows:
    """A call's row comes with its result, or at the end if it has none."""
    states = every_call(tape, stop - 1, on_damage).by_key if stop else {}
    waiting: dict[CallKey, tuple[Any, ...]] = {}
    for item in history(tape, 0, stop, on_damage):
        if item.type == "call":
            state = states[item.key].state if item.key in states else item.state
            told = clean([item.call_id, item.name, json_text(clean(item.arguments))])
            waiting[item.key] = (item.seq, item.time, item.format or "session", *told, state, item.taken_back)
        call, result = (item.call, item) if item.type == "result" else (item, item.result)
        if call and result and (row := waiting.pop(call.key, None)):
            outcome = result.outcome
            yield *row, outcome.failed or outcome.refusal is not None, result.text
    yield from ((*row, None, None) for row in waiting.values())


def usage(tape: Reader, stop: int, on_damage: OnDamage) -> Rows:
    rank = precedence(tape)
    return ((*response[1:], response.key, rank) for response in responses(tape, on_damage) if response.seq < stop)
