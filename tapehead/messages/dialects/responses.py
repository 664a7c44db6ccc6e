"""OpenAI's Responses, where every message, call, result and piece of reasoning is an item."""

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

ID_LENGTH_MAX = 64
ENDINGS: dict[str, Ending] = {
    "completed": "whole",
    "incomplete": "halted",
    "failed": "halted",
    "cancelled": "halted",
    "queued": "halted",
    "in_progress": "halted",
}

# The calls that the client answers: the field with the arguments, and the type of the result.
_CALLS = {
    "function_call": ("arguments", "function_call_output"),
    "custom_tool_call": ("input", "custom_tool_call_output"),
    "local_shell_call": ("action", "local_shell_call_output"),
    "shell_call": ("action", "shell_call_output"),
    "apply_patch_call": ("operation", "apply_patch_call_output"),
    "computer_call": ("action", "computer_call_output"),
    "tool_search_call": ("arguments", "tool_search_output"),
    "video_metadata_call": ("", "video_metadata_call_output"),  # their arguments are the item's own fields
    "video_read_call": ("", "video_read_call_output"),
}
_RESULTS = frozenset(result for _, result in _CALLS.values())
_TAKE_TEXT = ("function_call", "custom_tool_call")
_NOT_ARGUMENTS = ("type", "id", "call_id", "execution", "status")
_ROLES = ("user", "assistant", "system", "developer")
_FOREIGN = frozenset({"text", "image", "image_url", "tool_use", "tool_result", "thinking"})
_FROM_CLIENT = ("mcp_approval_response", "compaction", "compaction_trigger")
# A computer call's result must be a screenshot, and has no room for text.
_BLANK_SCREEN = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


class Responses(Dialect):
    name = "responses"
    foreign = _FOREIGN
    result_parts = frozenset({"input_text", "input_image", "input_file"})

    def parse(self, message: Json) -> Found:
        kind = message.get("type", "message")
        if not isinstance(kind, str) or kind in _FOREIGN:
            raise Malformed(f"{kind!r} is not a type of item")
        if kind == "message":
            _check_message(message)
        elif message.get("execution") == "server" or (kind.startswith("tool_search") and not message.get("call_id")):
            pass  # the provider answers these itself
        elif kind in _CALLS:
            return [_request(kind, message)], ()
        elif kind in _RESULTS:
            return (), [_answer(kind, message)]
        return base.NOTHING

    def unpack(self, given: Json) -> tuple[list[Json], Json] | None:
        if "type" in given or not isinstance(given.get("output"), list):
            return None
        # A response repeats its request's settings, which the tape already has.
        return given["output"], without(given, "output", "instructions", "tools")

    def ending(self, message: Json, meta: Json) -> Ending:
        content = message.get("content")
        if type(content) is list and any(type(part) is dict and part.get("type") == "refusal" for part in content):
            return "halted"
        # A caller's own meta may well have a `status`.
        status = meta.get("status") if meta.get("object") == "response" else None
        if status not in (None, "completed"):
            details = meta.get("incomplete_details")
            limited = isinstance(details, dict) and details.get("reason") == "max_output_tokens"
            return "cut" if limited else ENDINGS.get(str(status), "halted")
        if message.get("type") == "program_output":
            return "paused"
        return "cut" if message.get("status") == "incomplete" else "whole"

    def stops_calls(self, message: Json, meta: Json) -> bool:
        return self.ending(message, meta) in ("cut", "halted")  # a program may end beside a call that is whole

    def response_stops_calls(self, given: Json, rest: Json) -> bool:
        return self.stops_calls({}, rest | {"object": "response"})

    def apart(self, entry: ContextMessage) -> Iterator[str | Json]:
        kind = entry.message.get("type", "message")
        if not entry.calls:
            yield from base.pieces(entry.message["content"]) if kind == "message" else [{"type": kind}]

    def output(self, result: ToolResult) -> Sequence[str | Json]:
        kind, output = result.part["type"], result.part.get("output", result.part.get("tools"))
        if isinstance(output, str) or kind.removesuffix("_output") in _TAKE_TEXT:
            return base.pieces(output)
        if kind == "computer_call_output" and isinstance(output, dict):
            return [output | {"type": "computer_screenshot"}]
        return [] if output is None else [json_text(output)]

    def reply(self, text: str, calls: Sequence[Request]) -> list[Json]:
        said: list[Json] = [{"role": "assistant", "content": text}] if text else []
        return said + [
            {"type": "custom_tool_call", "call_id": id, "name": name, "input": given}
            if isinstance(given, str)
            else {"type": "function_call", "call_id": id, "name": name, "arguments": json_text(given)}
            for id, name, given in calls
        ]

    def define(self, tool: Tool) -> Json:
        named = {"name": tool.name, "description": tool.description}
        if tool.format is None:
            return {"type": "function", **named, "parameters": tool.schema, "strict": tool.strict}
        return {"type": "custom", **named, "format": without(tool.format, "grammar") | tool.format.get("grammar", {})}

    def block(self, part: str | blocks.Media) -> Json | None:
        return {"type": "input_text", "text": part} if isinstance(part, str) else blocks.responses_block(part)

    def result(self, call: ToolCall, output: Any, error: bool) -> Json:
        asked = call.part["type"]
        item: Json = {"type": _CALLS[asked][1], "call_id": call.id}
        if asked in _TAKE_TEXT:
            return item | {"output": self.content(output)}
        text = output if isinstance(output, str) else json_text(output)
        if asked == "tool_search_call":
            tools = output if isinstance(output, list) else []
            return item | {"execution": "client", "status": "completed", "tools": tools}
        if asked.startswith("video_"):
            done = {"status": "completed"} if asked == "video_read_call" else {}
            return item | {"execution": "client", **done, "output": output if isinstance(output, dict) else text}
        if asked == "computer_call":
            blank = {"type": "computer_screenshot", "image_url": _BLANK_SCREEN}
            return item | {"output": output if isinstance(output, dict) else blank}
        if asked == "shell_call":
            outcome = {"type": "exit", "exit_code": int(error)}
            streams = {"stdout": "", "stderr": text} if error else {"stdout": text, "stderr": ""}
            return item | {"output": output if isinstance(output, list) else [streams | {"outcome": outcome}]}
        if asked == "apply_patch_call":
            return item | {"status": "failed" if error else "completed", "output": text}
        return item | {"id": call.id, "output": text}

    def role(self, message: Json) -> str:
        kind = message.get("type", "message")
        if kind in _RESULTS:
            return "tool"
        return str(message.get("role", "user" if kind in _FROM_CLIENT else "assistant"))

    def is_unfinished(self, entry: ContextMessage) -> bool:
        return bool(entry.calls) or entry.message.get("type") == "reasoning"

    def continues(self, before: Json, message: Json) -> bool:
        return self.role(before) == self.role(message) == "assistant"

    def render(self, entries: Sequence[ContextMessage], draft: Draft) -> None:
        call_ids: set[str] = set()
        item_ids: set[str] = set()
        reasoning: list[tuple[ContextMessage, Json]] = []  # waits for the item that it led to
        waiting: list[tuple[ToolCall, Json]] = []  # parallel calls, whose results follow the last of them
        bound = False  # the provider wants reasoning together with all that came of it
        programs: set[str] = set()  # those that have begun, and have no output yet
        for index, entry in enumerate(entries):
            if waiting and not entry.calls:
                self._put_results(waiting, draft, item_ids)
            item = None if entry.results else _tidy(_with_unique_id(entry.message, item_ids))
            in_program = bool(programs)
            if item is not None and (in_program or "call_id" in item):
                item = _follow_programs(item, programs, entries[index + 1 : index + 2])
            if self.role(entry.message) != "assistant":
                reasoning, bound = [], False
            if item is None:
                continue
            if item.get("type") == "reasoning":
                if not entry.joined and index + 1 < len(entries) and entries[index + 1].joined:
                    reasoning = []  # a whole response begins here, so what waits is from one that broke off
                reasoning.append((entry, item))
                continue
            if not bound and not waiting and not (in_program and self.role(item) == "assistant"):
                draft.starts.append(reasoning[0][0] if reasoning else entry)
            if reasoning:
                for thought, thought_item in reasoning:
                    draft.put(thought_item, thought.seq)
                reasoning, bound = [], True
            for call in entry.calls:
                call_id = base.usable_id(call, 0 < len(call.id) <= ID_LENGTH_MAX, call_ids)
                item = {**item, "call_id": call_id}
                waiting.append((call, item))
                if item["type"] in _TAKE_TEXT:
                    item["name"] = base.usable_name(call.name, draft)
            draft.put(item, entry.seq)
        self._put_results(waiting, draft, item_ids)

    def _put_results(self, waiting: list[tuple[ToolCall, Json]], draft: Draft, item_ids: set[str]) -> None:
        for call, asked in waiting:
            answer, call_id = draft.answers.get(call), asked["call_id"]
            item = answer.part if answer else self.result(call, base.stand_in(call), True)
            item = {**_input_form(item), "call_id": call_id}
            if asked.get("caller"):  # the program that made the call is waiting for this
                item["caller"] = asked["caller"]
            else:
                item.pop("caller", None)
            if item["type"] == "local_shell_call_output":
                item["id"] = call_id
            else:
                item = _with_unique_id(item, item_ids)
            if item["type"].removesuffix("_output") in _TAKE_TEXT and not isinstance(item["output"], str):
                item["output"] = base.result_content(item["output"]) or ""
            draft.put(item, answer.seq if answer else None)
        waiting.clear()

    def said(self, message: Json) -> Iterator[tuple[bool, str]]:
        kind = message.get("type", "message")
        if kind == "reasoning":
            yield True, base.text_of([message.get("summary"), message.get("content")])
        elif kind in ("message", "agent_message"):  # the second is what one of Codex's agents tells another
            yield False, base.text_of(message.get("content"))
        elif kind not in _CALLS and kind not in _RESULTS:
            yield False, f"[{kind}]"

    def result_text(self, result: ToolResult) -> str:
        return base.text_of(result.part.get("output"))


def _check_message(message: Json) -> None:
    if message.get("role") not in _ROLES:
        raise Malformed(f"an item needs a 'type', or a 'role' out of {', '.join(_ROLES)}, not {message.get('role')!r}")
    if message.get("tool_calls"):
        raise Malformed("'tool_calls' belongs to another dialect")
    base.check_content(message.get("content"), _FOREIGN)


def _request(kind: str, item: Json) -> ToolCall:
    field, what = _CALLS[kind][0], f"a {kind}"
    call_id = string(item, "call_id", what)
    if kind in _TAKE_TEXT:
        call = ToolCall(call_id, string(item, "name", what), string(item, field, what), item, field == "arguments")
        call.namespace = str(item.get("namespace") or "")
    else:
        given = item.get(field, item.get("actions")) if field else without(item, *_NOT_ARGUMENTS)
        call = ToolCall(call_id, kind.removesuffix("_call"), given, item)
    call.withheld = item.get("status") == "incomplete"
    return call


def _answer(kind: str, item: Json) -> ToolResult:
    if kind.removesuffix("_output") in _TAKE_TEXT and type(item.get("output")) is not str:
        base.check_content(item.get("output"), _FOREIGN)
    field = "id" if kind == "local_shell_call_output" and "call_id" not in item else "call_id"
    return ToolResult(string(item, field, f"a {kind}"), item, item.get("status") == "failed")


def _with_unique_id(item: Json, used: set[str]) -> Json:
    item_id = item.get("id")
    if not isinstance(item_id, str):
        return item
    if item_id in used:
        return without(item, "id")
    used.add(item_id)
    return item


def _input_form(item: Json) -> Json:
    """Without what the provider takes for an unknown parameter: `created_by`, and the null `status` of a dump."""
    if item.get("status", "") is None:
        item = without(item, "status")
    if item.get("type") == "shell_call_output" and isinstance(chunks := item.get("output"), list):
        item = {**item, "output": [without(each, "created_by") if type(each) is dict else each for each in chunks]}
    return without(item, "created_by") if "created_by" in item else item


def _follow_programs(item: Json, programs: set[str], following: Sequence[ContextMessage]) -> Json | None:
    """Keep `programs` up to date, and leave out whatever refers to a program that the context lacks."""
    kind, call_id = item.get("type"), str(item.get("call_id"))
    if kind == "program":
        if following and following[0].message.get("role") == "user":
            return None  # it broke off before it did anything
        programs.add(call_id)
    elif kind == "program_output":
        if call_id not in programs:
            return None
        programs.remove(call_id)
    elif isinstance(caller := item.get("caller"), dict) and caller.get("type") == "program":
        return item if str(caller.get("caller_id")) in programs else without(item, "caller")
    return item


def _tidy(item: Json) -> Json | None:
    """The item without what is blank, or None if nothing is left that the provider could use."""
    kind, item = item.get("type", "message"), _input_form(item)
    if kind == "reasoning":
        return item if item.get("id") or item.get("encrypted_content") else None
    if kind != "message":
        return item
    if isinstance(item["content"], list):
        kept = [_in_voice(part, item["role"]) for part in base.without_blanks(item["content"])]
        return {**item, "content": kept} if kept else None
    return None if is_blank(item["content"]) else item


def _in_voice(part: Json, role: str) -> Json:
    """The assistant's text must be `output_text`, and anyone else's `input_text`."""
    if role == "assistant" and part["type"] == "input_text":
        return {"type": "output_text", "text": part["text"], "annotations": []}
    if role != "assistant" and part["type"] == "output_text":
        return {"type": "input_text", "text": part["text"]}
    return part
