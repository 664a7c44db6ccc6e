"""All that happened on a tape, in one form for every dialect."""

import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import tapehead
from tapehead import Frame, Reader
from tapehead.messages import (
    DIALECTS,
    Aborted,
    Change,
    Compaction,
    Configure,
    Event,
    Json,
    Ledger,
    Message,
    Replace,
    Restart,
    Rewind,
    clean,
    is_blank,
    parse,
    text_of,
    tool_name,
)
from tapehead.session import frames
from tapehead.session.frames import OnDamage

ItemType: TypeAlias = Literal[
    "message",
    "thinking",
    "call",
    "result",
    "system",
    "tools",
    "compaction",
    "restart",
    "rewind",
    "replace",
    "state",
    "aborted",
]


@dataclass(slots=True)
class Item:
    """One thing that happened. A frame may hold several. `text` has no lone surrogates.

    `compaction`: `text` is the summary, and `target` the first frame kept. `rewind` and `replace`: `target`
    is the frame meant. `state`: `text` is the state that the call entered. `tools`: `arguments` is the list.
    """

    seq: int
    time: float
    type: ItemType
    role: str | None = None  # user, assistant, system, developer or tool
    text: str = ""
    call_id: str | None = None
    name: str | None = None  # the tool's
    arguments: Any = None
    error: bool = False
    call_seq: int | None = None  # of the call that a result or state belongs to, if that came earlier
    target: int | None = None


def history(
    tape: Reader | str | os.PathLike[str], start: int = 0, stop: int | None = None, on_damage: OnDamage = None
) -> Iterator[Item]:
    """Stream a tape's items in the order of its frames, compacted and rewound ones too."""
    with nullcontext(tape) if isinstance(tape, Reader) else tapehead.open(tape) as reader:
        ledger = Ledger()
        for frame in reader.replay(start, stop, kinds=list(frames.KINDS), on_damage=on_damage):
            events = frames.events_of(reader, frame)
            news = [event for event in events if not (isinstance(event, Message) and event.again)]
            yield from _items(frame.seq, frame.time, news, ledger)


def describe(tape: Reader, frame: Frame) -> list[Item]:
    """The items of one frame; none if it is no part of a session. Results lack their call's name."""
    return list(_items(frame.seq, frame.time, frames.events_of(tape, frame), Ledger()))


def describe_message(dialect: str, message: Json) -> list[Item]:
    """The items of one message of a context. Their `seq` and `time` are 0."""
    return list(_message(0, 0.0, Message(dialect, message), Ledger()))


def _items(seq: int, time: float, events: Sequence[Event], ledger: Ledger) -> Iterator[Item]:
    for event in events:
        match event:
            case Message():
                yield from _message(seq, time, event, ledger)
            case Configure(settings=settings):
                if "system" in settings:
                    yield Item(seq, time, "system", "system", clean(text_of(settings["system"])))
                if "tools" in settings:
                    tools = clean(settings["tools"] or [])
                    yield Item(seq, time, "tools", text=", ".join(map(tool_name, tools)), arguments=tools)
            case Compaction():
                # Without keep_from, the messages repeat earlier ones.
                told = event.summary or ("" if event.keep_from is None else _text(event.dialect, event.messages))
                yield Item(seq, time, "compaction", text=clean(told), target=event.keep_from)
            case Restart():
                ledger.restart()
                yield Item(seq, time, "restart")
            case Rewind():
                yield Item(seq, time, "rewind", target=event.to)
            case Replace():
                told = _text(event.dialect, [event.message] if event.message else [])
                yield Item(seq, time, "replace", text=told, target=event.target)
            case Change():
                for key in event.calls:
                    name = ledger.calls[key].name if key in ledger.calls else None
                    yield Item(seq, time, "state", text=event.state, call_id=key.id, name=name, call_seq=key.seq)
            case Aborted():
                yield Item(seq, time, "aborted", "assistant", clean(event.error), error=True)


def _message(seq: int, time: float, event: Message, ledger: Ledger) -> Iterator[Item]:
    if (found := parse(event.dialect, event.message)) is None:
        return
    dialect = DIALECTS[event.dialect]
    calls, results = found
    ledger.note_calls(seq, event, calls)
    ledger.note_results(seq, event, results)
    for result in results:
        item = Item(seq, time, "result", "tool", clean(dialect.result_text(result)), result.id, error=result.error)
        if result.call is not None:
            item.name, item.call_seq = result.call.name, result.call.seq
        yield item
    role = dialect.role(event.message)
    for thinking, text in dialect.said(event.message):
        if not is_blank(text):
            kind: ItemType = "compaction" if event.summary else "thinking" if thinking else "message"
            yield Item(seq, time, kind, role, clean(text))
    for call in calls:
        yield Item(seq, time, "call", role, call_id=call.id, name=call.name, arguments=call.arguments())
        if call.state == "deferred":
            yield Item(seq, time, "state", text=call.state, call_id=call.id, name=call.name, call_seq=seq)
        call.raw, call.part = None, {}  # the ledger outlives the frame


def _text(dialect: str, messages: Sequence[Json]) -> str:
    items = (item for message in messages for item in describe_message(dialect, message))
    return "\n".join(item.text for item in items if item.text)
