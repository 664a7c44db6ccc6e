"""Items: what happened in a conversation, in one form for every dialect and transcript format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from tapehead.messages import (
    DIALECTS,
    CallKey,
    CallState,
    CallTable,
    Context,
    Effect,
    Json,
    Message,
    Shell,
    ToolCall,
    clean,
    detach,
    parse,
)
from tapehead.transcripts import Action, Outcome, format_named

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
    "file",
]
_TOLD_OTHERWISE = (None, "message", "refusal", "thinking", "redacted_thinking", "tool_use", "tool_result")


@dataclass(slots=True)
class Item:
    """One thing that happened. A frame may hold several. `text` has no lone surrogates.

    `compaction`: `text` is the summary, and `target` the first frame kept. `rewind` and `replace`: `target`
    is the frame meant. `state`: `text` is the state that the call entered. `tools`: `arguments` is the list.
    `file`: `name` is the path of a file that the harness kept beside its transcript.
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
    nth: int = 0  # tells apart the calls of one frame that share an id
    state: CallState | None = None  # of a call, as far as the tape had been read when the item was given
    result_seq: int | None = None  # of a call's result, likewise
    call: "Item | None" = None  # on a result or state: its call, in the state that it has now
    result: "Item | None" = None  # on a call: its result, if a transcript had that first
    cut: bool = False  # on a rewind or restart: an imported file lost lines, and nobody took anything back
    format: str = ""  # of the transcript that it was imported from
    notice: bool = False  # on a message: the harness wrote it in the user's name
    shell: Shell | None = None  # on a message: the command that the user ran, or its output
    taken_back: bool = False  # the conversation went back to before it. What a call did has happened all the same
    interrupted: bool = False  # on a result: the harness stopped the call. `outcome` knows of more such cases
    effects: Sequence[Effect] = ()  # on a result: each thing that its call did, if it was a script
    blocks: Sequence[Json] = ()  # on a message or result: what `text` names only by type, such as "[image]"
    subagent: bool = False  # a subagent wrote it into its parent's transcript

    @property
    def typed(self) -> str:
        """The part of a message that the user wrote for the model."""
        is_users = self.type == "message" and self.role == "user" and not self.notice
        return format_named(self.format).typed(self.text) if is_users else ""

    @property
    def action(self) -> Action:
        """What a call does if it succeeds."""
        return format_named(self.format).action(self.name or "", self.arguments)

    @property
    def outcome(self) -> Outcome:
        """How a result's call ended."""
        outcome = format_named(self.format).outcome(self.name or "", self.text, self.error)
        if self.interrupted:
            outcome.interrupted, outcome.refusal = True, None
        if outcome.status is None:
            outcome.status = next((effect.status for effect in self.effects if effect.failed), None)
        return outcome

    @property
    def key(self) -> CallKey:
        """Names a call for good, although ids are used again."""
        return CallKey(self.seq, self.call_id or "", self.nth)


def describe_context(context: Context) -> Iterator[tuple[int | None, list[Item]]]:
    """Each message of a context, as its frame (None for a stand-in) and its items, whose `seq` is its index."""
    table = CallTable()
    for index, (seq, message) in enumerate(zip(context.seqs, context.messages, strict=True)):
        yield seq, [item for item, _ in message_items(index, 0.0, Message(context.dialect or "", message), table)]


def message_items(seq: int, time: float, event: Message, table: CallTable) -> list[tuple[Item, ToolCall | None]]:
    """A message's items, each with the call that it is or belongs to."""
    if (found := parse(event.dialect, event.message)) is None:
        return []
    dialect = DIALECTS[event.dialect]
    calls, results = found
    items: list[tuple[Item, ToolCall | None]] = []
    if calls:
        table.note_calls(seq, event, calls)
    if results:
        table.note_results(seq, event, results)
    for result in results:
        item = Item(seq, time, "result", "tool", clean(dialect.result_text(result)), result.id)
        item.error, item.interrupted, item.effects = result.error, event.interrupted, event.effects
        if _may_name_blocks(item.text):
            item.blocks = _without_text(dialect.output(result))
        if result.call is not None:
            item.name, item.call_seq = result.call.name, result.call.seq
        items.append((item, result.call))
    role = dialect.role(event.message)
    for thinking, text in dialect.said(event.message):
        if text and not text.isspace():
            kind: ItemType = "compaction" if event.summary else "thinking" if thinking else "message"
            item = Item(seq, time, kind, role, clean(text))
            item.notice, item.shell = event.notice, event.shell
            if not thinking and _may_name_blocks(text):
                content = event.message.get("content")
                item.blocks = _without_text(content if isinstance(content, list) else [event.message])
            items.append((item, None))
    for call in calls:
        items.append((call_item(time, role, call, call.arguments()), call))
        if call.state == "deferred":
            items.append((Item(seq, time, "state", None, call.state, call.id, call.name, call_seq=seq), call))
    if calls or results:
        detach(calls, results)
    return items


def _may_name_blocks(text: str) -> bool:
    return text.endswith("]") or "]\n" in text


def _without_text(content: Sequence[Any]) -> Sequence[Json]:
    blocks = (part for part in content if isinstance(part, dict) and "text" not in part)
    return [block for block in blocks if block.get("type") not in _TOLD_OTHERWISE] or ()


def call_item(time: float, role: str | None, call: ToolCall, arguments: Any) -> Item:
    item = Item(call.seq, time, "call", role, "", call.id, call.name, arguments)
    item.nth, item.state, item.result_seq = call.nth, call.state, call.result_seq
    return item


def text_of_messages(dialect: str, messages: Sequence[Json]) -> str:
    items = (item for message in messages for item, _ in message_items(0, 0.0, Message(dialect, message), CallTable()))
    return "\n".join(item.text for item in items if item.text)
