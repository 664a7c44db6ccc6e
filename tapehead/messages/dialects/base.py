"""What every dialect provides, and the parts of building a request that they share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

import msgspec
import xxhash

from tapehead.messages import blocks
from tapehead.messages.calls import RUNNABLE, ToolCall, ToolResult
from tapehead.messages.events import Ending, Json, Message
from tapehead.messages.values import is_blank, json_text

# A stand-in says only whether the call may have run, so mending never changes what the model sees.
NOT_RUN = "This call has not run: it was never started."
MAY_HAVE_RUN = "This call was interrupted before its result was recorded. It may have run."

Found: TypeAlias = tuple[Sequence[ToolCall], Sequence[ToolResult]]
NOTHING: Found = ((), ())

_TEXT_TYPES = frozenset({"text", "input_text", "output_text"})
_NOT_IN_ID = re.compile(r"[^A-Za-z0-9_-]")


class Malformed(ValueError):
    """Says what is wrong with a message."""


class ContextMessage(msgspec.Struct, eq=False, gc=False):
    """A message of the live context."""

    seq: int
    message: Json
    calls: Sequence[ToolCall] = ()
    results: Sequence[ToolResult] = ()
    joined: bool = False  # it continues the response before it
    event: Message = msgspec.field(default_factory=lambda: Message("", {}))  # what its frame says beside the message


class Tool(NamedTuple):
    """A tool's definition, in no dialect."""

    name: str
    description: str
    schema: Any
    strict: bool = False
    format: Json | None = None  # for one that takes text


class Request(NamedTuple):
    """A call, in no dialect."""

    id: str
    name: str
    arguments: Json | str  # text is for a tool that takes text


class Draft:
    """A request in the making. It shares its parts with the entries, so a dialect copies what it changes."""

    def __init__(self, entries: Sequence[ContextMessage], system: Any, tools: list[Any]) -> None:
        self.system, self.tools = system, tools
        self.messages: list[Json] = []
        self.seqs: list[int | None] = []
        self.starts: list[ContextMessage] = []  # those with which the messages could begin
        self.answers = {result.call: result for entry in entries if entry.results for result in entry.results}
        self.container: str | None = None
        # What may have changed behind a response's back:
        self.settings_seq = -1  # the last frame that set the system prompt or the tools, or compacted
        self.replaced: dict[int, int] = {}  # for a frame, the last frame that replaced it or brought it back
        self.lost: list[range] = []
        self.marked = False  # there may be lost frames or markers of scrubbing, now or when a response was made

    def put(self, message: Json, seq: int | None) -> None:
        self.messages.append(message)
        self.seqs.append(seq)


class Dialect(ABC):
    name: ClassVar[str]
    foreign: ClassVar[frozenset[str]]  # the types of block that only other providers know
    result_parts: ClassVar[frozenset[str]]  # the types of block that a result's content may be made of
    takes_text: ClassVar[bool] = True  # a tool may take text in place of a JSON object
    has_instructions: ClassVar[bool] = True  # a `system` or `developer` message may stand anywhere

    @abstractmethod
    def parse(self, message: Json) -> Found:
        """The calls and results of a message. Raises Malformed."""

    @abstractmethod
    def unpack(self, given: Json) -> tuple[list[Json], Json] | None:
        """For a provider's whole response: its messages in request form, and the rest."""

    @abstractmethod
    def ending(self, message: Json, meta: Json) -> Ending:
        """What a message, and what was stored beside it, say of how its response ended."""

    @abstractmethod
    def apart(self, entry: ContextMessage) -> Iterator[str | Json]:
        """For a translation: a message's text and blocks, apart from its calls and results."""

    @abstractmethod
    def reply(self, text: str, calls: Sequence[Request]) -> list[Json]:
        """For a translation: the messages of a response."""

    @abstractmethod
    def define(self, tool: Tool) -> Json:
        """For a translation: a tool's definition."""

    @abstractmethod
    def block(self, part: str | blocks.Media) -> Json | None:
        """A user's text, image or file as a block, or None if the provider takes no such thing."""

    @abstractmethod
    def result(self, call: ToolCall, output: Any, error: bool) -> Json:
        """The message that answers a call."""

    @abstractmethod
    def render(self, entries: Sequence[ContextMessage], draft: Draft) -> None:
        """Turn entries into messages that the provider accepts."""

    @abstractmethod
    def said(self, message: Json) -> Iterator[tuple[bool, str]]:
        """The text of a message, apart from its calls and results; each piece with whether it is thinking."""

    def stops_calls(self, message: Json, meta: Json) -> bool:
        """Whether a part of a response shows that none of its calls may run."""
        return self.ending(message, meta) != "whole"

    def response_stops_calls(self, given: Json, rest: Json) -> bool:
        """The same for a provider's whole response, and the rest that `unpack` found in it."""
        return self.stops_calls({}, rest)

    def is_bound(self, message: Json) -> bool:
        """Whether a message has a part that is valid only while all that comes before it stays the same."""
        return False

    def marks(self, entries: Sequence[ContextMessage], draft: Draft) -> dict[ContextMessage, int]:
        """The `marks` that spec/sessions.md has a writer store with these entries."""
        return {}

    def system(self, prompt: Any) -> Any:
        """The system prompt as it is sent."""
        return (without_blanks(prompt) or None) if isinstance(prompt, list) else prompt

    def role(self, message: Json) -> str:
        return str(message["role"])

    def result_text(self, result: ToolResult) -> str:
        return text_of(result.part.get("content"))

    def output(self, result: ToolResult) -> Sequence[str | Json]:
        """For a translation: a result's text and blocks."""
        return pieces(result.part.get("content"))

    def only_results(self, entry: ContextMessage) -> bool:
        return bool(entry.results)

    def is_unfinished(self, entry: ContextMessage) -> bool:
        """Whether the response that this entry belongs to may go on in the next one."""
        return False

    def continues(self, before: Json, message: Json) -> bool:
        """Whether two messages that are added together are parts of one response."""
        return False

    def content(self, output: Any, more_parts: Sequence[str] = ()) -> str | list[Json]:
        """A tool's output as a result's content: text and whole blocks as they are, anything else as JSON."""
        if isinstance(output, str):
            return output
        given = [output] if blocks.is_whole(output) and blocks.media_of(output) else output
        if isinstance(given, list) and given and all(map(blocks.is_whole, given)):
            kinds = self.result_parts.union(more_parts)
            if any(map(blocks.media_of, given)):  # an image must not go as text, whichever provider's form it has
                given = [part if part["type"] in kinds else self._own_block(part) for part in given]
            if all(part and part["type"] in kinds for part in given):
                return given
        return "" if output is None else json_text(output)

    def _own_block(self, foreign: Json) -> Json | None:
        part = blocks.media_of(foreign) or foreign.get("text")
        return None if part is None else self.block(part)


def stand_in(call: ToolCall) -> str:
    """What the model is told in place of a result that the call does not have."""
    return NOT_RUN if call.state in RUNNABLE else MAY_HAVE_RUN


def usable_id(call: ToolCall, acceptable: bool, used: set[str]) -> str:
    """The call's id, or one made from its place on the tape if the provider would refuse it."""
    call_id = call.id
    attempt = 0
    while not acceptable or call_id in used:
        place = json_text([call.seq, call.id, call.nth, attempt])
        digest = xxhash.xxh3_64_hexdigest(place.encode())
        call_id = f"{_NOT_IN_ID.sub('_', call.id[:27])}_{digest[:12]}"
        acceptable = True
        attempt += 1
    used.add(call_id)
    return call_id


def usable_name(name: str, draft: Draft) -> str:
    """OpenAI refuses some names that its own models invent. Other servers allow more, so a defined one stays."""
    if (name and not _NOT_IN_ID.search(name)) or name in map(tool_name, draft.tools):
        return name
    return _NOT_IN_ID.sub("_", name) or "_"


def tool_name(tool: Any) -> str:
    if not isinstance(tool, dict):
        return str(tool)
    inner = tool.get("function") or tool.get("custom")
    return str((inner if isinstance(inner, dict) else tool).get("name") or tool.get("type"))


def pieces(content: str | list[Json] | None) -> Sequence[str | Json]:
    return [content] if isinstance(content, str) else content or ()


def result_content(content: list[Json]) -> str | list[Json]:
    """A stored result's blocks as they are sent. Release 1 took some rows of data for blocks."""
    for block in content:
        if block["type"] not in _TEXT_TYPES and blocks.lacks_something(block):
            return json_text(content)
    return without_blanks(content)


def without_blanks(content: list[Json]) -> list[Json]:
    return [block for block in content if block["type"] not in _TEXT_TYPES or not is_blank(block["text"])]


def without(message: Json, *keys: str) -> Json:
    return {key: value for key, value in message.items() if key not in keys}


def string(holder: Json, key: str, what: str) -> str:
    value = holder.get(key)
    if not isinstance(value, str):
        raise Malformed(f"{what} needs a string {key!r}, not {type(value).__name__}")
    return value


def check_content(content: Any, foreign: frozenset[str]) -> None:
    """Content is text, or blocks of which none has a type that only other providers know."""
    if isinstance(content, str):
        return
    if not isinstance(content, list):
        raise Malformed(f"content must be a string or a list of blocks, not {type(content).__name__}")
    for block in content:
        kind = block.get("type") if isinstance(block, dict) else None
        if not isinstance(kind, str):
            raise Malformed("each block of content must be an object with a 'type'")
        if kind in foreign:
            raise Malformed(f"a block of type {kind!r} belongs to another dialect")
        if kind in _TEXT_TYPES and not isinstance(block.get("text"), str):
            raise Malformed("a text block needs a string 'text'")


def text_of(content: Any) -> str:
    """Content for people: its text, and the type of each block that has none."""
    if type(content) is str:
        return content
    # Not recursive, since a transcript may nest as deep as JSON can be parsed.
    texts, todo = [], content[::-1] if type(content) is list else [content]
    while todo:
        part = todo.pop()
        if isinstance(part, dict):
            if "stdout" in part:
                todo += [part.get("stderr"), part["stdout"]]
            elif not isinstance(text := part["text"] if "text" in part else part.get("refusal"), str):
                texts.append(f"[{part.get('type', 'data')}]")
            elif text:
                texts.append(text)
        elif isinstance(part, list):
            todo += reversed(part)
        elif part is not None and part != "":
            texts.append(str(part))
    return "\n".join(texts)
