"""Logs of OpenAI chat messages: a message a record, or a whole run in a list."""

from typing import Any

from tapehead import Reader
from tapehead.messages import Configure, Event, Json, Message, Restart, without
from tapehead.transcripts.formats import shapes
from tapehead.transcripts.formats.base import Format, Usage, counts
from tapehead.transcripts.records import as_dict, as_text

DIALECT = "openai"
_SPEAKERS = ("system", "developer", "user", "assistant", "tool", "function")
_REQUEST_KEYS = ("role", "content", "name", "tool_calls", "tool_call_id", "function_call", "refusal", "audio")


class OpenAIChat(Format):
    name = "openai-chat"
    dialect = DIALECT
    roles = ("setup", "tools", "run")

    def recognises(self, record: Json) -> bool:
        return is_chat_message(record) or bool(run_in(record))

    def is_foreign(self, record: Json) -> bool:
        """Whether a record holds Anthropic's calls or results, which look much like chat messages."""
        contents = (as_dict(message).get("content") for message in (record, *run_in(record)))
        kinds = (as_dict(block).get("type") for content in contents if isinstance(content, list) for block in content)
        return any(kind in ("tool_use", "tool_result") for kind in kinds)

    def role(self, record: Json, *, leading: bool) -> str:
        if is_chat_message(record):
            return "setup" if leading and record["role"] == "system" else ""
        return "run" if run_in(record) else ""

    def line_events(self, found: list[Json], role: str, tape: Reader, seq: int) -> list[Event]:
        result: list[Event] = [Restart(DIALECT)] if role == "run" else []
        for index, record in enumerate(found):
            if is_chat_message(record):
                result += _message(record, leading=role == "setup" and index == 0)
            elif role == "run":
                result += tools_events(record.get("tools"))
                for position, item in enumerate(run_in(record)):
                    result += _message(as_dict(item), leading=position == 0)
        return result

    def usage(self, record: Json) -> Usage | None:
        if not (usage := as_dict(record.get("usage"))):
            return None
        sent, made = counts(usage, "prompt_tokens", "completion_tokens")
        (read,) = counts(usage.get("prompt_tokens_details"), "cached_tokens")
        return Usage(sent - read, made, read, model=as_text(record.get("model")))


def run_in(record: Json) -> list[Any]:
    """The list of messages that a record holds, whatever its key."""
    for value in (record.get("messages"), *record.values()):
        if isinstance(value, list) and any(is_chat_message(as_dict(item)) for item in value):
            return value
    return []


def tools_events(listed: Any) -> list[Event]:
    return [Configure(DIALECT, {"tools": listed})] if is_tool_list(listed) else []


def _message(record: Json, *, leading: bool) -> list[Event]:
    if not is_chat_message(record):
        return []
    if leading and record["role"] == "system":
        return [Configure(DIALECT, {"system": _text_of(record.get("content"))})]
    # Harnesses keep notes of their own in a message, and the provider refuses keys that it does not know.
    message = {
        key: value
        for key, value in record.items()
        if key == "content" or (key in _REQUEST_KEYS and value not in (None, []))
    }
    if record["role"] == "tool":
        message["content"] = shapes.output(message.get("content"), DIALECT)
    elif isinstance(message.get("content"), list):
        message["content"] = shapes.blocks(message["content"], DIALECT)
    if isinstance(message.get("tool_calls"), list):
        message["tool_calls"] = [_call(call) for call in message["tool_calls"] if _is_call(call)]
    meta = without(record, *_REQUEST_KEYS) or None
    ids = record.get("tool_call_ids")
    if record["role"] == "tool" and "tool_call_id" not in message and isinstance(ids, list):
        return [Message(DIALECT, message | {"tool_call_id": call_id}, meta=meta) for call_id in ids]
    return [Message(DIALECT, message, meta=meta)]


def _is_call(call: Any) -> bool:
    body = as_dict(call).get("custom" if as_dict(call).get("type") == "custom" else "function")
    return isinstance(as_dict(body).get("name"), str) and isinstance(call.get("id"), str)


def _call(call: Json) -> Json:
    if not isinstance(function := call.get("function"), dict):
        return call
    arguments = shapes.text(function.get("arguments", {}))
    return call | {"type": "function", "function": function | {"arguments": arguments}}


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n\n".join(as_text(as_dict(part).get("text")) for part in content)
    return as_text(content)


def is_chat_message(record: Json) -> bool:
    return record.get("role") in _SPEAKERS and ("content" in record or "tool_calls" in record)


def is_tool_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all("type" in as_dict(tool) for tool in value)
