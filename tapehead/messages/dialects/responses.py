"""OpenAI's Responses, where every message, call, result and piece of reasoning is an item."""

from collections.abc import Iterator, Sequence
from typing import Any

from tapehead.messages.calls import ToolCall, ToolResult
from tapehead.messages.dialects import base
from tapehead.messages.dialects.base import ContextMessage, Dialect, Draft, Found, Malformed, string, without
from tapehead.messages.events import Json
from tapehead.messages.values import is_blank, json_text

ID_LENGTH_MAX = 64

# The calls that the client answers: the field with the arguments, and the type of the result.
_CALLS = {
    "function_call": ("arguments", "function_call_output"),
    "custom_tool_call": ("input", "custom_tool_call_output"),
    "local_shell_call": ("action", "local_shell_call_output"),
    "shell_call": ("action", "shell_call_output"),
    "apply_patch_call": ("operation", "apply_patch_call_output"),
    "computer_call": ("action", "computer_call_output"),
    "tool_search_call": ("arguments", "tool_search_output"),
}
_RESULTS = frozenset(result for _, result in _CALLS.values())
_TAKE_TEXT = ("function_call", "custom_tool_call")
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
        elif kind.startswith("tool_search") and (message.get("execution") == "server" or not message.get("call_id")):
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

    def result(self, call: ToolCall, output: Any, error: bool) -> Json:
        asked = call.part["type"]
        item: Json = {"type": _CALLS[asked][1], "call_id": call.id}
        if asked in _TAKE_TEXT:
            return item | {"output": self.content(output)}
        text = output if isinstance(output, str) else json_text(output)
        if asked == "tool_search_call":
            tools = output if isinstance(output, list) else []
            return item | {"execution": "client", "status": "completed", "tools": tools}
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
        waiting: list[tuple[ToolCall, str]] = []  # parallel calls, whose results follow the last of them
        bound = False  # the provider wants reasoning together with all that came of it
        for index, entry in enumerate(entries):
            if waiting and not entry.calls:
                self._put_results(waiting, draft, item_ids)
            item = None if entry.results else _tidy(_with_unique_id(entry.message, item_ids))
            if self.role(entry.message) != "assistant":
                reasoning, bound = [], False
            if item is None:
                continue
            if item.get("type") == "reasoning":
                if not entry.joined and index + 1 < len(entries) and entries[index + 1].joined:
                    reasoning = []  # a whole response begins here, so what waits is from one that broke off
                reasoning.append((entry, item))
                continue
            if not bound and not waiting:
                draft.starts.append(reasoning[0][0] if reasoning else entry)
            if reasoning:
                for thought, thought_item in reasoning:
                    draft.put(thought_item, thought.seq)
                reasoning, bound = [], True
            for call in entry.calls:
                call_id = base.usable_id(call, 0 < len(call.id) <= ID_LENGTH_MAX, call_ids)
                waiting.append((call, call_id))
                item = {**item, "call_id": call_id}
                if item["type"] in _TAKE_TEXT:
                    item["name"] = base.usable_name(call.name, draft)
            draft.put(item, entry.seq)
        self._put_results(waiting, draft, item_ids)

    def _put_results(self, waiting: list[tuple[ToolCall, str]], draft: Draft, item_ids: set[str]) -> None:
        for call, call_id in waiting:
            answer = draft.answers.get(call)
            item = answer.part if answer else self.result(call, base.stand_in(call), True)
            item = {**_without_null_status(item), "call_id": call_id}
            if item["type"] == "local_shell_call_output":
                item["id"] = call_id
            else:
                item = _with_unique_id(item, item_ids)
            if item["type"].removesuffix("_output") in _TAKE_TEXT and not isinstance(item["output"], str):
                item["output"] = base.without_blanks(item["output"]) or ""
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
        return ToolCall(call_id, string(item, "name", what), string(item, field, what), item, field == "arguments")
    return ToolCall(call_id, kind.removesuffix("_call"), item.get(field, item.get("actions")), item)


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


def _without_null_status(item: Json) -> Json:
    """An SDK's `model_dump()` has one, and the provider takes it for an unknown parameter."""
    return without(item, "status") if item.get("status", "") is None else item


def _tidy(item: Json) -> Json | None:
    """The item without what is blank, or None if nothing is left that the provider could use."""
    kind, item = item.get("type", "message"), _without_null_status(item)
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
