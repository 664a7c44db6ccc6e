"""Anthropic's Messages."""

from collections.abc import Iterator, Sequence
from typing import Any

from tapehead.messages import blocks
from tapehead.messages.calls import ToolCall, ToolResult
from tapehead.messages.dialects import anthropic_request, anthropic_thinking, base
from tapehead.messages.dialects.anthropic_request import blocks_of
from tapehead.messages.dialects.anthropic_thinking import THINKING
from tapehead.messages.dialects.base import ContextMessage, Dialect, Draft, Found, Malformed, Request, Tool, without
from tapehead.messages.events import Ending, Json

ENDINGS: dict[str, Ending] = {
    "end_turn": "whole",
    "tool_use": "whole",
    "pause_turn": "paused",
    "compaction": "paused",
    "max_tokens": "cut",
    "stop_sequence": "halted",  # it may have come inside a call's input
    "model_context_window_exceeded": "halted",
    "server_timeout": "halted",
    "refusal": "halted",
    "schema_enforcement_failed": "halted",
}

_ROLES = ("user", "assistant", "system")
_UNSAID = frozenset({*THINKING, "tool_use", "tool_result"})
_FOREIGN = frozenset({"input_text", "output_text", "input_image", "image_url", "function_call"})


class Anthropic(Dialect):
    name = "anthropic"
    foreign = _FOREIGN
    result_parts = frozenset({"text", "image", "document", "search_result", "tool_reference"})
    takes_text = has_instructions = False

    def parse(self, message: Json) -> Found:
        role, content = message.get("role"), message.get("content")
        if role not in _ROLES:
            raise Malformed(f"'role' must be one of {', '.join(_ROLES)}, not {role!r}")
        if message.get("tool_calls"):
            raise Malformed("'tool_calls' belongs to another dialect")
        if type(content) is str:
            return base.NOTHING
        calls: list[ToolCall] = []
        results = []
        try:
            for block in message["content"]:
                kind = block["type"]
                if kind == "tool_use":
                    calls.append(_request(block, role))
                elif kind == "tool_result":
                    results.append(_answer(block, role))
                elif kind != "thinking" and (kind != "text" or type(block["text"]) is not str):
                    base.check_content([block], _FOREIGN)
                    for call in calls if kind == "fallback" else ():  # the model that asked for them then refused
                        call.withheld = True
        except (KeyError, TypeError):
            base.check_content(content, _FOREIGN)  # says what is wrong
            raise
        if type(content) is not list:
            base.check_content(content, _FOREIGN)
        return (calls or (), results or ()) if calls or results else base.NOTHING

    def unpack(self, given: Json) -> tuple[list[Json], Json] | None:
        if "usage" not in given and "stop_reason" not in given:
            return None
        message = {"role": given.get("role"), "content": given.get("content")}
        return [message], without(given, "role", "content", "type")

    def ending(self, message: Json, meta: Json) -> Ending:
        reason = meta.get("stop_reason")
        return "whole" if reason is None else ENDINGS.get(str(reason), "halted")

    def response_stops_calls(self, given: Json, rest: Json) -> bool:
        streaming = given.get("type") == "message" and rest.get("stop_reason") is None
        return streaming or self.stops_calls({}, rest)

    def apart(self, entry: ContextMessage) -> Iterator[str | Json]:
        return (part for part in blocks_of(entry.message["content"]) if part["type"] not in ("tool_use", "tool_result"))

    def reply(self, text: str, calls: Sequence[Request]) -> list[Json]:
        said = [{"type": "text", "text": text}] if text else []
        made = [{"type": "tool_use", "id": id, "name": name, "input": given} for id, name, given in calls]
        return [{"role": "assistant", "content": [*said, *made]}]

    def define(self, tool: Tool) -> Json:
        return {"name": tool.name, "description": tool.description, "input_schema": tool.schema}

    def block(self, part: str | blocks.Media) -> Json | None:
        return {"type": "text", "text": part} if isinstance(part, str) else blocks.anthropic_block(part)

    def is_bound(self, message: Json) -> bool:
        return anthropic_thinking.has_thinking(message)

    def marks(self, entries: Sequence[ContextMessage], draft: Draft) -> dict[ContextMessage, int]:
        return dict(anthropic_thinking.marks(entries, draft))

    def result(self, call: ToolCall, output: Any, error: bool) -> Json:
        more = ["browser_state"] if call.namespace == "browser" and not error else []
        block = {"type": "tool_result", "tool_use_id": call.id, "content": self.content(output, more)}
        return {"role": "user", "content": [{**block, "is_error": True} if error else block]}

    def only_results(self, entry: ContextMessage) -> bool:
        return bool(entry.results) and len(entry.results) == len(entry.message["content"])

    def render(self, entries: Sequence[ContextMessage], draft: Draft) -> None:
        anthropic_request.render(entries, draft)

    def system(self, prompt: Any) -> Any:
        prompt = super().system(prompt)
        return "" if isinstance(prompt, str) and prompt.isspace() else prompt

    def said(self, message: Json) -> Iterator[tuple[bool, str]]:
        content = message["content"]
        if type(content) is str:
            yield False, content
            return
        thoughts, words = [], []
        for block in content:
            if "thinking" in block:
                thoughts.append(block["thinking"])
            if block["type"] not in _UNSAID:
                words.append(block)
        if thoughts:
            yield True, base.text_of(thoughts)
        if words:
            yield False, base.text_of(words)


def _request(block: Json, role: object) -> ToolCall:
    call_id, name, given = block.get("id"), block.get("name"), block.get("input")
    if role != "assistant" or type(call_id) is not str or type(name) is not str or type(given) is not dict:
        raise Malformed("a tool_use block is the assistant's, with an 'id', a 'name' and an object 'input'")
    call = ToolCall(call_id, name, given, block)
    if "toolset_name" in block:
        call.namespace = str(block["toolset_name"] or "")
    return call


def _answer(block: Json, role: object) -> ToolResult:
    call_id, content = block.get("tool_use_id"), block.get("content")
    if role != "user" or type(call_id) is not str:
        raise Malformed("a tool_result block is the user's, with a string 'tool_use_id'")
    if type(content) is not str and content is not None:
        base.check_content(content, _FOREIGN)
    return ToolResult(call_id, block, bool(block.get("is_error") or block.get("status") == "failed"))
