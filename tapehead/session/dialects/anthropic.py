"""Anthropic's Messages."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from tapehead.session.dialects import base
from tapehead.session.dialects.base import Dialect, Draft, Entry, Found, Malformed, without
from tapehead.session.events import Json
from tapehead.session.ledger import Answer, Request
from tapehead.session.values import SCRUB_MARKER, is_blank

_ROLES = ("user", "assistant", "system")
_FOREIGN = frozenset({"input_text", "output_text", "input_image", "image_url", "function_call"})
_THINKING = ("thinking", "redacted_thinking")
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
_LEADING = frozenset(_THINKING + _SERVER_CALLS)
_is_id = re.compile(r"[A-Za-z0-9_-]+").fullmatch


class Anthropic(Dialect):
    name = "anthropic"
    result_parts = frozenset({"text", "image", "document", "search_result", "tool_reference"})

    def parse(self, message: Json) -> Found:
        role, content = message.get("role"), message.get("content")
        if role not in _ROLES:
            raise Malformed(f"'role' must be one of {', '.join(_ROLES)}, not {role!r}")
        if message.get("tool_calls"):
            raise Malformed("'tool_calls' belongs to another dialect")
        if type(content) is str:
            return base.NOTHING
        calls, results = [], []
        try:
            for block in message["content"]:
                kind = block["type"]
                if kind == "tool_use":
                    calls.append(_request(block, role))
                elif kind == "tool_result":
                    results.append(_answer(block, role))
                elif kind != "thinking" and (kind != "text" or type(block["text"]) is not str):
                    base.check_content([block], _FOREIGN)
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

    def result(self, call: Request, output: Any, error: bool) -> Json:
        block = {"type": "tool_result", "tool_use_id": call.id, "content": self.content(output)}
        return {"role": "user", "content": [{**block, "is_error": True} if error else block]}

    def only_results(self, entry: Entry) -> bool:
        return bool(entry.results) and len(entry.results) == len(entry.message["content"])

    def render(self, entries: Sequence[Entry], draft: Draft) -> None:
        used: set[str] = set()
        response: list[Entry] = []
        goes_on = False  # the response ends in a block that needs another after it
        for entry in entries:
            message = entry.message
            content = message["content"]
            if message["role"] == "assistant":
                if response and not (goes_on or entry.joined):
                    _put_response(response, draft, used, last=False)
                response.append(entry)
                goes_on = type(content) is list and content != [] and content[-1]["type"] in _LEADING
            elif not entry.results or len(entry.results) < len(content):
                if response:
                    _put_response(response, draft, used, last=False)
                _put_input(entry, draft)
        if response:
            _put_response(response, draft, used, last=True)

    def said(self, message: Json) -> Iterator[tuple[bool, str]]:
        blocks = _blocks(message["content"])
        yield True, base.text_of([block.get("thinking") for block in blocks])
        apart = (*_THINKING, "tool_use", "tool_result")
        yield False, base.text_of([block for block in blocks if block["type"] not in apart])


def _request(block: Json, role: object) -> Request:
    call_id, name, given = block.get("id"), block.get("name"), block.get("input")
    if role != "assistant" or type(call_id) is not str or type(name) is not str or type(given) is not dict:
        raise Malformed("a tool_use block is the assistant's, with an 'id', a 'name' and an object 'input'")
    return Request(call_id, name, given, block)


def _answer(block: Json, role: object) -> Answer:
    call_id, content = block.get("tool_use_id"), block.get("content")
    if role != "user" or type(call_id) is not str:
        raise Malformed("a tool_result block is the user's, with a string 'tool_use_id'")
    if type(content) is not str and content is not None:
        base.check_content(content, _FOREIGN)
    return Answer(call_id, block, bool(block.get("is_error")) or block.get("status") == "failed")


def _blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _is_sendable(block: Json) -> bool:
    kind = block["type"]
    if kind == "text":
        return not is_blank(block["text"])
    if kind == "thinking":
        # Harnesses that switch providers keep OpenAI's reasoning item, as JSON, in this field.
        signature = block.get("signature")
        signed = isinstance(signature, str) and signature[:1] not in ("", "{")
        return signed and SCRUB_MARKER not in str(block.get("thinking"))  # scrubbing breaks a signature
    return bool(block.get("data")) if kind == "redacted_thinking" else True


def _put_response(parts: list[Entry], draft: Draft, used: set[str], *, last: bool) -> None:
    """Put the parts of a response as one message, and its calls' results as the next. Empties `parts`."""
    first = parts[0]
    content: list[Json] = []
    results: list[Json] = []
    results_seq = None
    for entry in parts:
        given = entry.message["content"]
        calls = iter(entry.calls)
        for block in given if type(given) is list else _blocks(given):
            if block["type"] == "tool_use":
                call = next(calls)
                call_id = base.usable_id(call, _is_id(call.id) is not None, used)
                answer = draft.answers.get(call)
                results.append(_result_block(call, call_id, answer))
                if answer is not None and (results_seq is None or answer.seq < results_seq):
                    results_seq = answer.seq
                content.append(block if call_id == call.id else {**block, "id": call_id})
            elif _is_sendable(block):
                content.append(block)
    if content and content[-1]["type"] in _LEADING:
        _trim(content, paused=last or bool(results))
    if content:
        draft.starts.append(first)
        as_text = type(given) is str and len(parts) == 1
        draft.put({"role": "assistant", "content": given if as_text else content}, first.seq)
    if results:
        draft.put({"role": "user", "content": results}, results_seq)
    parts.clear()


def _trim(content: list[Json], *, paused: bool) -> None:
    """Drop the end of a response that broke off: thinking that led to nothing, a server's unanswered call."""
    while content and (
        content[-1]["type"] in _THINKING or (content[-1]["type"] in _SERVER_CALLS and not paused)
    ):
        content.pop()


def _result_block(call: Request, call_id: str, answer: Answer | None) -> Json:
    if answer is None:
        return {
            "type": "tool_result",
            "tool_use_id": call_id,
            "content": base.stand_in(call),
            "is_error": True,
        }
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
        if not content:
            block["content"] = "Error"  # a failure without content is refused
    return block


def _put_input(entry: Entry, draft: Draft) -> None:
    content = entry.message["content"]
    if isinstance(content, list):
        apart = (*_THINKING, "tool_result")
        content = [block for block in base.without_blanks(content) if block["type"] not in apart]
    if not content or (isinstance(content, str) and content.isspace()):
        return
    if entry.results and _follows_own_results(entry, draft):
        draft.messages[-1]["content"].extend(content)
        return
    draft.starts.append(entry)
    draft.put({"role": entry.message["role"], "content": content}, entry.seq)


def _follows_own_results(entry: Entry, draft: Draft) -> bool:
    """Whether the draft ends in a message of results that holds one of this entry's."""
    if len(draft.messages) < 2 or draft.messages[-1]["role"] != "user":
        return False
    asked = draft.messages[-2]["content"]
    ids = [block["id"] for block in _blocks(asked) if block["type"] == "tool_use"]
    first = draft.seqs[-2]
    return bool(ids) and any(r.call and first is not None and r.call.seq >= first for r in entry.results)
