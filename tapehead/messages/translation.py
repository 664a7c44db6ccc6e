"""A context in another provider's dialect. docs/sessions.md says what crosses."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import xxhash

from tapehead.messages.blocks import Media, media_of
from tapehead.messages.calls import ToolCall, ToolResult
from tapehead.messages.dialects import ContextMessage, Dialect, Request, Tool, is_signed_summary, text_of, tool_name
from tapehead.messages.events import Json
from tapehead.messages.values import clean, is_blank, json_text

_NAME_LENGTH_MAX = 64
_NOT_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")
_TEXT_INPUT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


class _Turn(msgspec.Struct):
    seq: int
    role: str
    parts: list[str | Json]  # text, and the target's blocks
    calls: list[ToolCall]


class Translation:
    """The settings and entries of a context as another dialect has them. Stand-ins are left to that dialect."""

    def __init__(
        self, source: Dialect, target: Dialect, entries: Sequence[ContextMessage], system: Any, tools: list[Any]
    ) -> None:
        self._source, self._target, self.dialect = source, target, target.name
        self.left_out: Counter[str] = Counter()  # by the type of block, item or tool
        turns, prompt = self._turns(entries), [text_of(system)]
        while turns and turns[0].role in ("system", "developer") and not target.has_instructions:
            prompt.append(text_of(turns.pop(0).parts))
        self.system = "\n\n".join(filter(None, prompt)) or None
        found = [tool for given in tools for tool in self._tools(given, "")]
        self.tools = [target.define(tool) for tool in found]
        self._freeform = {tool.name for tool in found if tool.format is not None}
        self.entries: list[ContextMessage] = []
        self.origins: dict[ToolCall, ToolCall] = {}  # for each call of `entries`, the one that it stands for
        answers = {result.call: result for entry in entries for result in entry.results}
        for turn in turns:
            self._put(turn, answers)

    def _tools(self, given: Any, namespace: str) -> Iterator[Tool]:
        kind = str(given.get("type") or "function") if isinstance(given, dict) else "tool"
        body = given[kind] if kind in ("function", "custom") and isinstance(given.get(kind), dict) else given
        if kind == "namespace" and not namespace and isinstance(given.get("tools"), list):
            for inner in given["tools"]:
                yield from self._tools(inner, tool_name(given))
        elif kind in ("function", "custom") and body.get("name"):
            name, about = _name(namespace, str(body["name"])), str(body.get("description") or "")
            if kind == "custom" and "input_schema" not in body:
                shape = body["format"] if isinstance(body.get("format"), dict) else {"type": "text"}
                yield Tool(name, about, _TEXT_INPUT, format=shape if self._target.takes_text else None)
            else:
                schema = body.get("input_schema") or body.get("parameters") or {"properties": {}}
                # Each provider's strict mode puts its own limits on a schema.
                strict = bool(body.get("strict")) and "input_schema" not in body
                yield Tool(name, about, {"type": "object"} | schema if isinstance(schema, dict) else schema, strict)
        else:
            self.left_out[f"tool {kind}"] += 1

    def _turns(self, entries: Sequence[ContextMessage]) -> list[_Turn]:
        turns: list[_Turn] = []
        answered = False  # a result has come since the last turn
        for entry in entries:
            if self._source.only_results(entry):
                answered = True
                continue
            role = self._source.role(entry.message)
            role = role if role in ("assistant", "system", "developer") else "user"
            content = list(self._source.apart(entry))
            if any(isinstance(block, dict) and is_signed_summary(block) for block in content):
                turns.clear()
            parts = list(self._parts(content, media=role == "user"))
            last = turns[-1] if turns else None
            if last and last.role == role == "assistant" and (entry.joined or not answered):
                last.parts += parts
                last.calls += entry.calls
            elif parts or entry.calls or role == "assistant":
                turns.append(_Turn(entry.seq, role, parts, list(entry.calls)))
            answered = False
        return turns

    def _parts(self, content: Sequence[Any], *, media: bool) -> Iterator[str | Json]:
        for block in content:
            part = block if isinstance(block, str) else _read(block)
            if isinstance(part, str):
                if not is_blank(part):
                    yield part
            elif media and part is not None and (made := self._target.block(part)) is not None:
                yield made
            else:
                self.left_out[block["type"]] += 1

    def _put(self, turn: _Turn, answers: dict[ToolCall | None, ToolResult]) -> None:
        if not turn.parts and not turn.calls:
            return
        target, origins = self._target, iter(turn.calls)
        texts = [part for part in turn.parts if isinstance(part, str)]
        if turn.role == "assistant":
            messages = target.reply("\n\n".join(texts), [self._request(call) for call in turn.calls])
        else:
            role = turn.role if turn.role == "user" or target.has_instructions else "user"
            messages = [{"role": role, "content": self._content(turn.parts)}]
        calls: list[ToolCall] = []
        for index, message in enumerate(messages):
            found = target.parse(message)[0]
            for call in found:
                self.origins[call] = origin = next(origins)
                call.seq, call.nth = origin.seq, origin.nth
                call.withheld = origin.withheld or (origin.encoded and not isinstance(origin.arguments(), dict))
                call.take_state(origin)
            calls += found
            self.entries.append(ContextMessage(turn.seq, message, found, (), index > 0))
        for call in calls:
            if (answer := answers.get(self.origins[call])) is not None:
                output = self._content(list(self._parts(self._source.output(answer), media=True)))
                message = target.result(call, output, answer.error)
                (result,) = target.parse(message)[1]
                result.seq, result.call, result.error = answer.seq, call, answer.error
                self.entries.append(ContextMessage(answer.seq, message, (), [result]))

    def _content(self, parts: list[str | Json]) -> str | list[Json | None]:
        if len(parts) < 2 and all(isinstance(part, str) for part in parts):
            return str(parts[0]) if parts else ""
        return [self._target.block(part) if isinstance(part, str) else part for part in parts]

    def _request(self, call: ToolCall) -> Request:
        name, arguments = _name(call.namespace, call.name), call.arguments()
        is_text = isinstance(call.raw, str) and not call.encoded
        if not isinstance(arguments, dict) and not (is_text and name in self._freeform):
            arguments = {"input": arguments}
        return Request(call.id, name, arguments)


def _read(block: Json) -> str | Media | None:
    """The words or the image or file in a block of any dialect."""
    kind, source = block["type"], block.get("source")
    if kind in ("text", "input_text", "output_text", "refusal"):
        return text_of(block)
    if kind == "compaction" and isinstance(block.get("content"), str):
        return str(block["content"])
    if kind == "search_result":
        return text_of([block.get("title"), source, block.get("content")])
    if kind == "document" and isinstance(source, dict) and source.get("type") in ("text", "content"):
        return text_of([block.get("title"), block.get("context"), source.get("data"), source.get("content")])
    return media_of(block)


def _name(namespace: str, name: str) -> str:
    """A name that every provider takes. A hash keeps apart those that had to be changed."""
    full = f"{namespace}__{name}" if namespace else name
    if 0 < len(full) <= _NAME_LENGTH_MAX and not _NOT_IN_NAME.search(full):
        return full
    digest = xxhash.xxh3_64_hexdigest(json_text(clean(full)).encode())[:8]
    return f"{_NOT_IN_NAME.sub('_', full)[: _NAME_LENGTH_MAX - 9]}_{digest}"
