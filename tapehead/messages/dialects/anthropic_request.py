"""Turns a context's entries into messages that Anthropic accepts."""

import re
from collections.abc import Sequence

from tapehead.format import SCRUB_MARKER
from tapehead.messages.calls import ToolCall, ToolResult
from tapehead.messages.dialects import base
from tapehead.messages.dialects.base import ContextMessage, Draft, without
from tapehead.messages.events import Json
from tapehead.messages.values import is_blank

CACHE_MARKS_MAX = 4
THINKING = ("thinking", "redacted_thinking")

_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
_LEADING = frozenset(THINKING + _SERVER_CALLS)
_NOT_INPUT = (*THINKING, "tool_result")
_is_id = re.compile(r"[A-Za-z0-9_-]+").fullmatch


def render(entries: Sequence[ContextMessage], draft: Draft) -> None:
    used: set[str] = set()
    response: list[ContextMessage] = []
    goes_on = False  # the response ends in a block that needs another after it
    for entry in entries:
        message = entry.message
        content = message["content"]
        if entry.results and len(entry.results) == len(content):
            continue
        is_assistants = message["role"] == "assistant"
        if response and not (is_assistants and (goes_on or entry.joined)):
            _put_response(response, draft, used, False)
        if is_assistants:
            response.append(entry)
            goes_on = type(content) is list and content != [] and content[-1]["type"] in _LEADING
        else:
            _put_input(entry, draft)
    if response:
        _put_response(response, draft, used, True)
    _place_system_messages(draft.messages)
    _limit_cache_marks(draft)
    _strip_prefill(draft.messages)


def blocks_of(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _put_response(parts: list[ContextMessage], draft: Draft, used: set[str], last: bool) -> None:
    """Put the parts of a response as one message, and its calls' results as the next. Empties `parts`."""
    first = parts[0]
    content: list[Json] = []
    results: list[Json] = []
    results_seq = None
    for entry in parts:
        given = entry.message["content"]
        calls = iter(entry.calls)
        for block in blocks_of(given):
            if block["type"] != "tool_use":
                if _is_sendable(block, used):
                    content.append(block)
                continue
            call = next(calls)
            call_id = call.id
            if call_id in used or not _is_id(call_id):
                call_id = base.usable_id(call, False, used)
                block = {**block, "id": call_id}
            used.add(call_id)
            content.append(block)
            answer = draft.answers.get(call)
            results.append(_result_block(call, call_id, answer))
            if answer is not None and (results_seq is None or answer.seq < results_seq):
                results_seq = answer.seq
    if content and content[-1]["type"] in _LEADING:
        _trim(content, paused=last or bool(results))
    if content:
        draft.starts.append(first)
        as_text = type(given) is str and len(parts) == 1
        draft.put({"role": "assistant", "content": given if as_text else content}, first.seq)
    if results:
        draft.put({"role": "user", "content": results}, results_seq)
    parts.clear()


def _is_sendable(block: Json, used: set[str]) -> bool:
    kind = block["type"]
    if kind == "text":
        return bool(block["text"]) and not block["text"].isspace()
    if kind == "thinking":
        # Harnesses that switch providers keep OpenAI's reasoning item, as JSON, in this field.
        signature = block.get("signature")
        signed = isinstance(signature, str) and signature[:1] not in ("", "{")
        return signed and SCRUB_MARKER not in str(block.get("thinking"))  # scrubbing breaks a signature
    if kind in _SERVER_CALLS:
        used.add(str(block.get("id")))
    elif kind.endswith("_tool_result"):
        return str(block.get("tool_use_id")) in used
    return bool(block.get("data")) if kind == "redacted_thinking" else True


def _trim(content: list[Json], *, paused: bool) -> None:
    """Drop the end of a response that broke off: thinking that led to nothing, a server's unanswered call."""
    while content and (content[-1]["type"] in THINKING or (content[-1]["type"] in _SERVER_CALLS and not paused)):
        content.pop()


def _result_block(call: ToolCall, call_id: str, answer: ToolResult | None) -> Json:
    if answer is None:
        return {"type": "tool_result", "tool_use_id": call_id, "content": base.stand_in(call), "is_error": True}
    if call_id == answer.id and not answer.error and type(answer.part.get("content")) is str:
        return answer.part
    block = {**answer.part, "tool_use_id": call_id}
    content = block.get("content")
    if isinstance(content, list):
        content = block["content"] = base.without_blanks(content)
    elif content is None:
        block.pop("content", None)
    if answer.error:
        if "status" not in block:
            block["is_error"] = True
        if is_blank(content) if isinstance(content, str) else not content:
            block["content"] = "Error"  # a failure without content is refused
    return block


def _put_input(entry: ContextMessage, draft: Draft) -> None:
    content = entry.message["content"]
    if isinstance(content, list):
        content = [block for block in base.without_blanks(content) if block["type"] not in _NOT_INPUT]
    if not content or (isinstance(content, str) and content.isspace()):
        return
    if entry.results and _follows_own_results(entry, draft):
        draft.messages[-1]["content"].extend(content)
        return
    draft.starts.append(entry)
    draft.put({"role": entry.message["role"], "content": content}, entry.seq)


def _follows_own_results(entry: ContextMessage, draft: Draft) -> bool:
    """Whether the draft ends in a message of results that holds one of this entry's."""
    if len(draft.messages) < 2 or draft.messages[-1]["role"] != "user":
        return False
    asked = draft.messages[-2]["content"]
    ids = [block["id"] for block in blocks_of(asked) if block["type"] == "tool_use"]
    first = draft.seqs[-2]
    return bool(ids) and any(r.call and first is not None and r.call.seq >= first for r in entry.results)


def _place_system_messages(messages: list[Json]) -> None:
    """A system message may stand only between the user and the assistant. Elsewhere it goes as the user's."""
    for index in [index for index, message in enumerate(messages) if message["role"] == "system"]:
        after_user = index > 0 and messages[index - 1]["role"] == "user"
        if not after_user or (index + 1 < len(messages) and messages[index + 1]["role"] != "assistant"):
            messages[index]["role"] = "user"


def _limit_cache_marks(draft: Draft) -> None:
    """A program that marks each newest message would pass the limit, since the older marks stay on the tape."""
    marked = [
        (message["content"], block)
        for message in draft.messages
        for block in (message["content"] if type(message["content"]) is list else ())
        if block.get("cache_control")
    ]
    settings = [*draft.tools, *(draft.system if isinstance(draft.system, list) else ())]
    room = CACHE_MARKS_MAX - sum(isinstance(each, dict) and bool(each.get("cache_control")) for each in settings)
    for content, block in marked[: max(0, len(marked) - max(0, room))]:
        content[next(i for i, each in enumerate(content) if each is block)] = without(block, "cache_control")


def _strip_prefill(messages: list[Json]) -> None:
    """The provider goes on from a last message of the assistant, and refuses one that ends in white space."""
    if not messages or messages[-1]["role"] != "assistant":
        return
    content = messages[-1]["content"]
    if isinstance(content, str):
        messages[-1]["content"] = content.rstrip()
    elif content[-1]["type"] == "text":
        content[-1] = {**content[-1], "text": content[-1]["text"].rstrip()}
