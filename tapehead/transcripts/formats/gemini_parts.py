"""Gemini's `parts` and token counts, in Anthropic's form. Gemini CLI and Qwen Code both write them."""

import re
from typing import Any

from tapehead.messages import Json
from tapehead.transcripts.formats import shapes
from tapehead.transcripts.formats.base import Format, Outcome, Usage
from tapehead.transcripts.records import as_dict, as_text

DIALECT = "anthropic"
_EXIT_CODE = re.compile(r"^Exit Code: (-?\d{1,9})$", re.MULTILINE)
_CANCELLED = "[Operation Cancelled]"
_REFUSED = re.compile(r"User (?:did not allow|denied)")


class GeminiFamily(Format):
    """Qwen Code began as a copy of Gemini CLI, and its tools still answer in the same words."""

    dialect = DIALECT

    def outcome(self, name: str, text: str, error: bool) -> Outcome:
        if text.startswith(_CANCELLED):
            return Outcome(text, refusal="") if _REFUSED.search(text, 0, 200) else Outcome(text, interrupted=True)
        if name == "run_shell_command" and (told := _EXIT_CODE.findall(text)):
            return Outcome(_EXIT_CODE.sub("", text), error or int(told[-1]) != 0, int(told[-1]))
        return super().outcome(name, text, error)


def listed(content: Any) -> list[Json]:
    """Content may be text, one part, or a list of either."""
    given = content if isinstance(content, list) else [content]
    return [{"text": part} if isinstance(part, str) else as_dict(part) for part in given if part]


def message(role: str, parts: list[Json]) -> Json:
    return {"role": role, "content": shapes.blocks([_block(part, role) for part in parts], DIALECT)}


def text_in(parts: list[Json]) -> str:
    return "".join(as_text(part.get("text")) for part in parts)


def _block(part: Json, role: str) -> Json | None:
    # The API's ids are optional. Without them, a result answers the call of its name.
    if role == "assistant" and (call := as_dict(part.get("functionCall"))):
        name = call.get("name")
        return {"type": "tool_use", "id": call.get("id") or name, "name": name, "input": as_dict(call.get("args"))}
    if role == "user" and (answer := as_dict(part.get("functionResponse"))):
        body = as_dict(answer.get("response"))
        text = shapes.text(body.get("error") or body.get("output", answer.get("response")))
        files = list(filter(None, map(_file, listed(answer.get("parts")))))
        said = [{"type": "text", "text": text}] if text else []
        content = said + files if files else text
        block = {"type": "tool_result", "tool_use_id": answer.get("id") or answer.get("name"), "content": content}
        return block | {"is_error": True} if body.get("error") else block
    if isinstance(part.get("text"), str):
        kind = "thinking" if part.get("thought") and role == "assistant" else "text"
        return {"type": kind, kind: part["text"]}
    return _file(part) if role == "user" else None


def _file(part: Json) -> Json | None:
    data = as_dict(part.get("inlineData"))
    media = as_text(data.get("mimeType"))
    if media in ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"):
        source = {"type": "base64", "media_type": media, "data": as_text(data.get("data"))}
        return {"type": "image" if media.startswith("image") else "document", "source": source}
    return None


def tokens(sent: int, made: int, cached: int, thoughts: int, total: int) -> Usage:
    """Gemini counts thoughts beside the output, and other providers within it. The total tells which."""
    return Usage(sent - cached, made if total == sent + made else made + thoughts, cached)
