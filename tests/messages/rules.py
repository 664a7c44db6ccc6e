"""What the providers answer 400 to. It shares no code with the dialects that it judges.

Shapes come from the SDKs' request types; the rest are the providers' documented errors.
"""

import json
import re
from collections.abc import Iterator
from functools import cache


class Refused(AssertionError):
    pass


def require(condition, why):
    if not condition:
        raise Refused(why)


def check(dialect, messages):
    try:
        json.dumps(messages, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise Refused("the body is not valid JSON: no low surrogate in string") from None
    {"openai": _chat, "anthropic": _anthropic, "responses": _responses}[dialect](messages)


@cache
def _adapter(dialect):
    import pydantic

    if dialect == "anthropic":
        from anthropic.types import MessageParam as Param
    elif dialect == "openai":
        from openai.types.chat import ChatCompletionMessageParam as Param
    else:
        from openai.types.responses import ResponseInputItemParam as Param
    return pydantic.TypeAdapter(Param)


def check_types(dialect, messages):
    """Each message fits the SDK's request type, and has no field that the type lacks."""
    for message in messages:
        try:
            known = _settled(_adapter(dialect).validate_python(message))
        except ValueError as error:
            raise Refused(f"{message} does not fit the SDK's type: {str(error)[:500]}") from None
        require(known == message, f"unknown fields in {message}; the SDK knows {known}")


def _settled(value):
    """Pydantic checks an Iterable only as it is read."""
    if isinstance(value, dict):
        return {key: _settled(item) for key, item in value.items()}
    return [_settled(item) for item in value] if isinstance(value, list | Iterator) else value


def _has_substance(content):
    require(content, "content must not be empty")
    for block in [{"text": content}] if isinstance(content, str) else content:
        require(block.get("text", "x").strip(), "text content blocks must contain non-whitespace text")


def _chat(messages):
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            require(message["tool_call_id"] in waiting, "a tool message must respond to preceding tool_calls")
            require(message["content"] is not None, "a tool message needs content")
            waiting.remove(message["tool_call_id"])
            continue
        require(not waiting, f"tool_calls must be followed by tool messages for {waiting}")
        require(message.get("tool_calls") != [], "tool_calls: empty array")
        waiting = [call["id"] for call in message.get("tool_calls") or ()]
        require(len(set(waiting)) == len(waiting), "duplicate tool call id")
        require(all(0 < len(id) <= 40 for id in waiting), "tool call id: wrong length")
        if message.get("content") is not None or not waiting:
            _has_substance(message.get("content"))
    require(not waiting, f"tool_calls must be followed by tool messages for {waiting}")


def _anthropic_whole(messages):
    roles = [None, *(message["role"] for message in messages), "assistant"]
    for before, role, after in zip(roles, roles[1:], roles[2:], strict=False):
        require(role != "system" or (before, after) == ("user", "assistant"), "a system message is misplaced")
    blocks = [block for m in messages if isinstance(m["content"], list) for block in m["content"]]
    require(sum(bool(block.get("cache_control")) for block in blocks) <= 4, "over 4 blocks with cache_control")
    asked = set()
    for block in blocks:
        asked.add(block.get("id"))
        if block["type"].endswith("_tool_result"):
            require(block["tool_use_id"] in asked, "a server's result needs its call before it")
    if roles[-2] == "assistant":
        content = messages[-1]["content"]
        text = content if isinstance(content, str) else content[-1].get("text", "")
        require(text == text.rstrip(), "final assistant content cannot end with trailing whitespace")


def _anthropic(messages):
    waiting, used = [], set()
    for message in messages:
        require(message.keys() == {"role", "content"}, "extra inputs are not permitted")
        _has_substance(message["content"])
        blocks = message["content"] if isinstance(message["content"], list) else []
        answers = [block for block in blocks if block["type"] == "tool_result"]
        require(blocks[: len(answers)] == answers, "tool_result blocks must come first")
        require(
            sorted(block["tool_use_id"] for block in answers) == sorted(waiting),
            f"each tool_use needs one tool_result in the next message, and no other: {waiting}",
        )
        for block in answers:
            require(message["role"] == "user", "tool_result blocks belong to the user")
            if block.get("is_error") or (isinstance(block.get("content"), list) and block["content"]):
                _has_substance(block.get("content"))
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for id in waiting:
            require(re.fullmatch(r"[a-zA-Z0-9_-]+", id), f"tool_use.id {id!r} does not match the pattern")
            require(id not in used, "tool_use ids must be unique")
            used.add(id)
        for block in blocks:
            require(block["type"] != "thinking" or block.get("signature"), "thinking needs its signature")
        require(not blocks or "thinking" not in blocks[-1]["type"], "the final block cannot be thinking")
    require(not waiting, f"tool_use without tool_result: {waiting}")
    _anthropic_whole(messages)


def _responses(items):
    waiting, used, ids, answering = [], set(), set(), False
    for item, after in zip(items, [*items[1:], None], strict=False):
        kind = item.get("type", "message")
        if "id" in item:
            require(item["id"] not in ids, "duplicate item found")
            ids.add(item["id"])
        if kind.endswith("_output"):
            require(item["call_id"] in waiting, "no tool call found for this output")
            waiting.remove(item["call_id"])
            answering = bool(waiting)
        elif "call_id" in item:
            require(not answering, f"no tool output found for {waiting}")
            require(0 < len(item["call_id"]) <= 64 and item["call_id"] not in used, "call_id is unusable")
            used.add(item["call_id"])
            waiting.append(item["call_id"])
        else:
            require(not waiting, f"no tool output found for {waiting}")
        require(item.get("status", "") is not None, "unknown parameter: status")
        if kind == "message":
            _has_substance(item["content"])
            wrong = "input_text" if item["role"] == "assistant" else "output_text"
            parts = item["content"] if isinstance(item["content"], list) else []
            require(all(part["type"] != wrong for part in parts), f"invalid value: {wrong}")
        if kind == "reasoning":
            require(item.get("id") or item.get("encrypted_content"), "reasoning needs an id or its content")
            led_on = after and after.get("role", "assistant") == "assistant"
            require(led_on, "reasoning was provided without its required following item")
    require(not waiting, f"no tool output found for {waiting}")
