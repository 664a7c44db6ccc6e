"""OpenAI's Chat Completions, and the many servers that speak it."""

from collections.abc import Iterator, Sequence
from typing import Any

from tapehead.messages import blocks
from tapehead.messages.calls import ToolCall, ToolResult
from tapehead.messages.dialects import base
from tapehead.messages.dialects.base import (
    ContextMessage,
    Dialect,
    Draft,
    Found,
    Malformed,
    Request,
    Tool,
    string,
    without,
)
from tapehead.messages.events import Ending, Json
from tapehead.messages.values import is_blank, json_text

ID_LENGTH_MAX = 40
ENDINGS: dict[str, Ending] = {
    "stop": "whole",  # a forced call ends so
    "tool_calls": "whole",
    "function_call": "whole",
    "length": "cut",
    "content_filter": "halted",
}

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_FOREIGN = frozenset({"tool_use", "tool_result", "image", "input_text", "output_text", "input_image"})
_THINKING = ("thinking", "redacted_thinking")
_ATTACHED = "The result is attached to the next message of the user."
_IN_PLACE_OF_CONTENT = ("tool_calls", "refusal", "audio", "function_call")


class Chat(Dialect):
    name = "openai"
    foreign = _FOREIGN
    result_parts = frozenset({"text", "image_url", "file"})

    def parse(self, message: Json) -> Found:
        role, content = message.get("role"), message.get("content")
        if role not in _ROLES:
            raise Malformed(f"'role' must be one of {', '.join(_ROLES)}, not {role!r}")
        if type(content) is not str and (content is not None or role in ("system", "developer", "user")):
            base.check_content(content, _FOREIGN)
        calls = message.get("tool_calls")
        if calls is not None and (not isinstance(calls, list) or (calls and role != "assistant")):
            raise Malformed("'tool_calls' must be a list, in a message of the assistant")
        if role == "tool":
            return (), [ToolResult(string(message, "tool_call_id", "a tool message"), message)]
        return ([_request(call) for call in calls], ()) if calls else base.NOTHING

    def unpack(self, given: Json) -> tuple[list[Json], Json] | None:
        if "role" in given:
            if "annotations" not in given:
                return None
            given = {"message": given}
        rest: Json = {}
        if "choices" in given:
            choices = given["choices"]
            if not isinstance(choices, list) or len(choices) != 1 or not isinstance(choices[0], dict):
                raise Malformed("a completion must have exactly one choice; add the message that you want")
            rest, given = without(given, "choices"), choices[0]
        if not isinstance(message := given.get("message"), dict):
            return None
        rest |= without(given, "message", "index")
        if message.get("annotations"):
            rest["annotations"] = message["annotations"]
        return [_request_form(message)], rest

    def ending(self, message: Json, meta: Json) -> Ending:
        if message.get("refusal"):
            return "halted"
        reason = meta.get("finish_reason")
        if reason is None:  # a completion has none only while it is streaming
            return "halted" if meta.get("object") == "chat.completion" else "whole"
        return ENDINGS.get(str(reason), "halted")

    def apart(self, entry: ContextMessage) -> Iterator[str | Json]:
        message = entry.message
        yield from base.pieces(message.get("content") or base.text_of(message.get("refusal")))
        yield from ({"type": key} for key in ("reasoning_content", "audio", "function_call") if message.get(key))

    def reply(self, text: str, calls: Sequence[Request]) -> list[Json]:
        made = [
            {"id": id, "type": "custom", "custom": {"name": name, "input": given}}
            if isinstance(given, str)
            else {"id": id, "type": "function", "function": {"name": name, "arguments": json_text(given)}}
            for id, name, given in calls
        ]
        return [{"role": "assistant", "content": text or None, **({"tool_calls": made} if made else {})}]

    def define(self, tool: Tool) -> Json:
        named = {"name": tool.name, "description": tool.description}
        if tool.format is None:
            strict = {"strict": True} if tool.strict else {}
            return {"type": "function", "function": {**named, "parameters": tool.schema, **strict}}
        grammar = without(tool.format, "type")
        shape = {"type": "grammar", "grammar": grammar} if grammar else tool.format
        return {"type": "custom", "custom": {**named, "format": shape}}

    def block(self, part: str | blocks.Media) -> Json | None:
        return {"type": "text", "text": part} if isinstance(part, str) else blocks.chat_block(part)

    def result(self, call: ToolCall, output: Any, error: bool) -> Json:
        return {"role": "tool", "tool_call_id": call.id, "content": self.content(output)}

    def render(self, entries: Sequence[ContextMessage], draft: Draft) -> None:
        for entry in entries:
            if entry.results or (message := _tidy(entry.message)) is None:
                continue
            draft.starts.append(entry)
            if not entry.calls:
                draft.put(message, entry.seq)
                continue
            # An id may return in a later turn, but not within one.
            used: set[str] = set()
            ids = [base.usable_id(call, 0 < len(call.id) <= ID_LENGTH_MAX, used) for call in entry.calls]
            pairs = list(zip(entry.calls, ids, strict=True))
            calls = [_sent_call(call, call_id, draft) for call, call_id in pairs]
            draft.put({**message, "tool_calls": calls}, entry.seq)
            attached: list[Json] = []
            seq = None
            for call, call_id in pairs:
                answer = draft.answers.get(call)
                result = answer.part if answer else self.result(call, base.stand_in(call), True)
                content = result.get("content")
                if isinstance(content, list):
                    content = base.result_content(content)
                if isinstance(content, list) and (media := [part for part in content if part["type"] != "text"]):
                    # Only a user's message may hold an image or a file.
                    content = [part for part in content if part["type"] == "text"] or _ATTACHED
                    attached += [{"type": "text", "text": f"The result of the call {call_id}:"}, *media]
                    seq = call.result_seq
                result = {**result, "tool_call_id": call_id, "content": content or ""}
                draft.put(result, answer.seq if answer else None)
            if attached:
                draft.put({"role": "user", "content": attached}, seq)

    def said(self, message: Json) -> Iterator[tuple[bool, str]]:
        if message["role"] != "tool":
            if "reasoning_content" in message:
                yield True, base.text_of(message["reasoning_content"])
            yield False, base.text_of(message.get("content") or message.get("refusal"))


def _type(call: Json) -> str:
    return "custom" if call.get("type") == "custom" else "function"


def _sent_call(call: ToolCall, call_id: str, draft: Draft) -> Json:
    kind = _type(call.part)
    sent = {**call.part, "id": call_id, "type": kind}
    if (name := base.usable_name(call.name, draft)) != call.name:
        sent[kind] = {**sent[kind], "name": name}
    return sent


def _request(call: Any) -> ToolCall:
    body = call.get(_type(call)) if isinstance(call, dict) else None
    if not isinstance(body, dict):
        raise Malformed("each tool call must be an object with a 'function' object")
    encoded = call.get("type") != "custom"
    raw = string(body, "arguments" if encoded else "input", "a tool call")
    return ToolCall(string(call, "id", "a tool call"), string(body, "name", "a tool call"), raw, call, encoded)


def _request_form(message: Json) -> Json:
    form = {key: value for key, value in message.items() if value is not None and key != "annotations"}
    form.setdefault("content", None)
    if isinstance(form.get("audio"), dict):
        form["audio"] = {"id": form["audio"].get("id")}
    if isinstance(calls := form.get("tool_calls"), list):
        form["tool_calls"] = [without(call, "index") if isinstance(call, dict) else call for call in calls]
    return form


def _tidy(message: Json) -> Json | None:
    """The message without what is blank, or None if nothing is left."""
    if "tool_calls" in message and not message["tool_calls"]:
        message = without(message, "tool_calls")
    content = message.get("content")
    if isinstance(content, list):
        if kept := [part for part in base.without_blanks(content) if part["type"] not in _THINKING]:
            return {**message, "content": kept}
    elif not is_blank(content):
        return message
    if message["role"] != "assistant" or not any(map(message.get, _IN_PLACE_OF_CONTENT)):
        return None
    if not message.get("tool_calls") and message.get("refusal"):
        return {**message, "content": [{"type": "refusal", "refusal": message["refusal"]}]}
    return message if content is None else {**message, "content": None}
