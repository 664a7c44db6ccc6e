"""pi. Its messages have a form of their own, which is turned into Anthropic's."""

import re
from collections.abc import Iterable
from typing import Any, TypedDict

from tapehead import Reader
from tapehead.messages import Aborted, Compaction, Event, Json, Message, Shell, clean, text_of, without
from tapehead.transcripts import parts
from tapehead.transcripts.formats import shapes
from tapehead.transcripts.formats.base import Format, Link, SessionInfo, Usage, counts
from tapehead.transcripts.records import as_dict, as_text

DIALECT = "anthropic"
_SPEAKERS = ("user", "assistant", "toolResult", "bashExecution", "custom", "hookMessage")
_ENTRY_KEYS = {"model_change": "modelId", "thinking_level_change": "thinkingLevel", "compaction": "tokensBefore"}


class _LinkKeys(TypedDict, total=False):
    id: Any
    parentId: Any


class Pi(Format):
    name = "pi"
    dialect = DIALECT
    roles = ("compact",)
    types_with_roles = ("compaction",)
    link_keys = _LinkKeys
    folder = ".pi/agent"
    folder_variable = "PI_CODING_AGENT_DIR"
    transcripts_folder = "sessions"
    transcript_patterns = ("*/*.jsonl",)

    def recognises(self, record: Json) -> bool:
        kind = as_text(record.get("type"))
        if kind == "session":
            return "id" in record and "cwd" in record
        if kind == "message":
            return as_dict(record.get("message")).get("role") in _SPEAKERS
        return kind in _ENTRY_KEYS and _ENTRY_KEYS[kind] in record

    def role(self, record: Json, *, leading: bool) -> str:
        return "compact" if record.get("type") == "compaction" else ""

    def events(self, record: Json, tape: Reader, seq: int) -> list[Event]:
        kind, summary = record.get("type"), as_text(record.get("summary"))
        if kind == "compaction":
            message = _user(f"Summary of the conversation before this point:\n\n{summary}")
            return [Compaction(DIALECT, [message], _first_kept(record, tape, seq), summary)]
        if kind == "branch_summary" and summary:
            return [
                Message(DIALECT, _user(f"Summary of a branch that this conversation left:\n\n{summary}"), notice=True)
            ]
        if kind == "custom_message":
            return [Message(DIALECT, _user(record.get("content")), notice=True)]
        return _message(as_dict(record.get("message"))) if kind == "message" else []

    def link(self, record: Json) -> Link | None:
        """The first version of the format has no ids, and the header has no parent."""
        return Link(as_text(record.get("id")), as_text(record["parentId"])) if "parentId" in record else None

    def session(self, record: Json, key: str) -> SessionInfo:
        own = as_text(record.get("id")) if record.get("type") == "session" else ""
        return SessionInfo(own, folder=as_text(record.get("cwd")))

    def place(self, session: SessionInfo, folder: str, source: str, first: Json) -> str:
        project = re.sub(r"[/\\:]", "-", folder.removeprefix("/"))
        began = re.sub(r"\W", "-", as_text(first.get("timestamp")))
        return f"--{project}--/{began}_{session.id}.jsonl"

    def resume_command(self, session: str, transcript: str) -> list[str]:
        return ["pi", "--session", transcript]

    def usage(self, record: Json) -> Usage | None:
        body = as_dict(record.get("message"))
        if not (usage := body.get("usage")):
            return None
        sent, made, read, written = counts(usage, "input", "output", "cacheRead", "cacheWrite")
        return Usage(sent, made, read, written, as_text(body.get("model")))

    def title(self, records: Iterable[Json]) -> str:
        names = [as_text(record.get("name")) for record in records if record.get("type") == "session_info"]
        return names[-1] if names else ""


def _message(body: Json) -> list[Event]:
    speaker, content = body.get("role"), body.get("content")
    if speaker == "assistant":
        message = {"role": "assistant", "content": _blocks(content, signed=_is_anthropic(body))}
        event = Message(DIALECT, message, meta=without(body, "role", "content") or None)
        event.unsent = body.get("stopReason") in ("aborted", "error")
        return [event, Aborted(as_text(body.get("errorMessage")) or body["stopReason"])] if event.unsent else [event]
    if speaker == "toolResult":
        result: Json = {"type": "tool_result", "tool_use_id": body.get("toolCallId"), "content": _blocks(content)}
        failed = body.get("isError") is True
        if failed:
            result["is_error"] = True
        stopped = failed and text_of(result["content"]).endswith(("Command aborted", "Operation aborted"))
        return [Message(DIALECT, {"role": "user", "content": [result]}, error=failed, interrupted=stopped)]
    if speaker == "bashExecution":
        shell = Shell(clean(as_text(body.get("command"))), clean(as_text(body.get("output"))))
        return [] if body.get("excludeFromContext") else [Message(DIALECT, _user(_shell_text(body)), shell=shell)]
    return [Message(DIALECT, _user(content))] if speaker in _SPEAKERS else []


def _is_anthropic(body: Json) -> bool:
    """Other vendors speak Anthropic's protocol too, and sign with keys of their own."""
    if body.get("api", "anthropic-messages") != "anthropic-messages":
        return False
    return body.get("provider", "anthropic") == "anthropic" or "claude" in as_text(body.get("model"))


def _user(content: Any) -> Json:
    return {"role": "user", "content": _blocks(content)}


def _shell_text(body: Json) -> str:
    text = f"The user ran a command.\n$ {as_text(body.get('command'))}\n{as_text(body.get('output'))}"
    if body.get("cancelled"):
        return text + "\n(cancelled)"
    return text + f"\n(exit status {body['exitCode']})" if body.get("exitCode") else text


def _blocks(content: Any, *, signed: bool = False) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    blocks = (_block(as_dict(block), signed) for block in (content if isinstance(content, list) else ()))
    return shapes.blocks(list(blocks), DIALECT)


def _block(block: Json, signed: bool) -> Json | None:
    kind = block.get("type")
    if kind == "text":
        return {"type": "text", "text": as_text(block.get("text"))}
    if kind == "toolCall":
        arguments = as_dict(block.get("arguments"))
        return {"type": "tool_use", "id": block.get("id"), "name": block.get("name"), "input": arguments}
    if kind == "image":
        source = {"type": "base64", "media_type": block.get("mimeType"), "data": block.get("data")}
        return {"type": "image", "source": source}
    if kind != "thinking":
        return None
    signature = as_text(block.get("thinkingSignature")) if signed else ""
    if signature and block.get("redacted"):
        return {"type": "redacted_thinking", "data": signature}
    thinking = {"type": "thinking", "thinking": as_text(block.get("thinking"))}
    return thinking | {"signature": signature} if signature else thinking


def _first_kept(compaction: Json, tape: Reader, seq: int) -> int | None:
    if "firstKeptEntryId" in compaction:
        return parts.find_back(tape, seq, "id", compaction["firstKeptEntryId"])
    # The first version of the format counts entries, from 0 at the header.
    wanted = compaction.get("firstKeptEntryIndex")
    lines = parts.newest(tape, seq, parts.skip_damage)
    entries = (place for place, line in lines if line.data.rstrip().endswith(b"}"))
    return next((place for index, place in enumerate(entries) if index == wanted), None)
