"""Anthropic's Messages."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from tapehead.session.dialects import base
from tapehead.session.dialects.base import Dialect, Draft, Entry, Found, Malformed, string, without
from tapehead.session.events import Json
from tapehead.session.ledger import Answer, Request
from tapehead.session.values import is_blank

_ROLES = ("user", "assistant", "system")
_FOREIGN = frozenset({"input_text", "output_text", "input_image", "image_url", "function_call"})
_THINKING = ("thinking", "redacted_thinking")
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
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
        base.check_content(content, _FOREIGN)
        calls, results = [], []
        for block in message["content"]:
            kind = block["type"]
            if kind == "tool_use":
                calls.append(_request(block, role))
            elif kind == "tool_result":
                results.append(_answer(block, role))
        return calls, results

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
        for entry in entries:
            if entry.results and len(entry.results) == len(entry.message["content"]):
                continue
            role = entry.message["role"]
            if response and not (role == "assistant" and (entry.joined or _broke_off(response[-1]))):
                self._put_response(response, draft, used, last=False)
                response = []
            if role == "assistant":
                response.append(entry)
            else:
                _put_input(entry, draft)
        if response:
            self._put_response(response, draft, used, last=True)

    def _put_response(self, parts: list[Entry], draft: Draft, used: set[str], *, last: bool) -> None:
        first = parts[0]
        content = first.message["content"]
        results: list[Json] = []
        seqs: list[int] = []
        if len(parts) > 1 or not isinstance(content, str):
            content = []
            for entry in parts:
                calls = iter(entry.calls)
                for block in _blocks(entry.message["content"]):
                    if block["type"] == "tool_use":
                        call = next(calls)
                        call_id = base.usable_id(call, _is_id(call.id) is not None, used)
                        answer = draft.answers.get(call)
                        results.append(_result_block(call, call_id, answer))
                        if answer is not None:
                            seqs.append(answer.seq)
                        content.append(block if call_id == call.id else {**block, "id": call_id})
                    elif _is_sendable(block):
                        content.append(block)
            _trim(content, paused=last or bool(results))
        elif is_blank(content):
            return
        if content:
            draft.starts.append(first)
            draft.put({"role": "assistant", "content": content}, first.seq)
        if results:
            draft.put({"role": "user", "content": results}, min(seqs) if seqs else None)

    def said(self, message: Json) -> Iterator[tuple[bool, str]]:
        blocks = _blocks(message["content"])
        yield True, base.text_of([block.get("thinking") for block in blocks])
        apart = (*_THINKING, "tool_use", "tool_result")
        yield False, base.text_of([block for block in blocks if block["type"] not in apart])


def _request(block: Json, role: object) -> Request:
    if role != "assistant":
        raise Malformed("a tool_use block belongs in a message of the assistant")
    if not isinstance(block.get("input"), dict):
        raise Malformed("a tool_use block needs an object 'input'")
    what = "a tool_use block"
    return Request(string(block, "id", what), string(block, "name", what), block["input"], block)


def _answer(block: Json, role: object) -> Answer:
    if role != "user":
        raise Malformed("a tool_result block belongs in a message of the user")
    if (content := block.get("content")) is not None and type(content) is not str:
        base.check_content(content, _FOREIGN)
    failed = bool(block.get("is_error")) or block.get("status") == "failed"
    return Answer(string(block, "tool_use_id", "a tool_result block"), block, failed)


def _blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _is_sendable(block: Json) -> bool:
    kind = block["type"]
    if kind == "text":
        return not is_blank(block["text"])
    if kind == "thinking":
        # Harnesses that switch providers keep OpenAI's reasoning item, as JSON, in this field.
        signature = block.get("signature")
        return isinstance(signature, str) and signature[:1] not in ("", "{")
    return bool(block.get("data")) if kind == "redacted_thinking" else True


def _broke_off(entry: Entry) -> bool:
    content = entry.message["content"]
    return isinstance(content, list) and bool(content) and content[-1]["type"] in (*_THINKING, *_SERVER_CALLS)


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
