"""Qwen Code. Its records have Claude Code's envelope, around messages in Gemini's form."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypedDict

from tapehead import Reader
from tapehead.engine import disk
from tapehead.messages import Aborted, Compaction, Event, Json, Message
from tapehead.transcripts.formats import gemini_parts as gemini
from tapehead.transcripts.formats.base import Link, SessionInfo, Usage, counts
from tapehead.transcripts.formats.claude_code import project_letters
from tapehead.transcripts.formats.gemini_parts import DIALECT, GeminiFamily
from tapehead.transcripts.records import as_dict, as_text

_TYPED = (None, "mid_turn_user_message", "realtime_message", "agent_launch_prompt")  # subtypes of a user's record
_COUNTS = ("prompt", "candidates", "cachedContent", "thoughts", "total")


class _LinkKeys(TypedDict, total=False):
    type: Any
    subtype: Any
    uuid: Any
    parentUuid: Any
    isSidechain: Any


class QwenCode(GeminiFamily):
    name = "qwen-code"
    roles = ("compact",)
    types_with_roles = ("system",)
    link_keys = _LinkKeys
    folder = ".qwen"
    folder_variable = "QWEN_HOME"
    transcripts_folder = "projects"
    transcript_patterns = ("*/chats/*.jsonl", "*/subagents/*/agent-*.jsonl")

    def home(self) -> str:
        moved = os.environ.get("QWEN_RUNTIME_DIR")  # it moves the sessions, and leaves the settings
        return os.path.abspath(os.path.expanduser(moved)) if moved else super().home()

    def recognises(self, record: Json) -> bool:
        is_own = "parts" in as_dict(record.get("message")) or "systemPayload" in record
        return is_own and "sessionId" in record and "uuid" in record

    def role(self, record: Json, *, leading: bool) -> str:
        return "compact" if _compressed(record) is not None else ""

    def link(self, record: Json) -> Link | None:
        if not (own := as_text(record.get("uuid"))):
            return None
        parent = as_text(record["parentUuid"]) if "parentUuid" in record else None
        kind, subtype = record.get("type"), record.get("subtype")
        step = kind in ("user", "assistant") or subtype == "chat_compression"
        aside = kind == "system" and not step and subtype != "rewind"
        return Link(own, parent, step=step, aside=aside, subagent=record.get("isSidechain") is True)

    def events(self, record: Json, tape: Reader, seq: int) -> list[Event]:
        kind, subtype = record.get("type"), record.get("subtype")
        if (history := _compressed(record)) is not None:
            texts = [gemini.text_in(gemini.listed(content.get("parts"))) for content in history]
            summary = next((text for text in map(self.without_notices, texts) if text), "")
            return [Compaction(DIALECT, list(map(_message, history)), None, summary)]
        told = as_dict(as_dict(record.get("systemPayload")).get("uiEvent"))
        if as_text(told.get("event.name")).endswith(".api_error"):
            return [Aborted(as_text(told.get("error_message") or told.get("error")))]
        body = as_dict(record.get("message"))
        # The calls that a script makes are recorded too, and the model never sees their results.
        if kind not in ("user", "assistant", "tool_result") or not body or subtype == "code_mode_tool_result":
            return []
        event = Message(DIALECT, _message(body))
        event.error = as_dict(record.get("toolCallResult")).get("status") in ("error", "cancelled")
        event.notice = kind != "assistant" and (kind != "user" or subtype not in _TYPED)
        event.meta = {key: record[key] for key in ("model", "usageMetadata") if key in record} or None
        return [event]

    def session(self, record: Json, key: str) -> SessionInfo:
        own, folder, branch = (as_text(record.get(name)) for name in ("sessionId", "cwd", "gitBranch"))
        return SessionInfo(own, record.get("isSidechain") is True, folder, branch)

    def subagents(self, transcript: str) -> Iterable[Path]:
        own = Path(transcript).absolute()
        folder = own.parent.parent / "subagents" / own.name.partition(".")[0]
        return map(Path, disk.matching(os.path.join(glob.escape(str(folder)), "agent-*.jsonl")))

    def place(self, session: SessionInfo, folder: str, source: str, first: Json) -> str:
        project = project_letters(folder)
        if session.subagent:
            return f"{project}/subagents/{session.id}/{Path(source).name.partition('.')[0]}.jsonl"
        return f"{project}/chats/{session.id}.jsonl"

    def resume_command(self, session: str, transcript: str) -> list[str]:
        return ["qwen", "--resume", session]

    def usage(self, record: Json) -> Usage | None:
        if not (used := record.get("usageMetadata")):
            return None
        usage = gemini.tokens(*counts(used, *(f"{name}TokenCount" for name in _COUNTS)))
        usage.model, usage.response = as_text(record.get("model")), as_text(record.get("uuid"))
        return usage

    def title(self, records: Iterable[Json]) -> str:
        payloads = (as_dict(record.get("systemPayload")) for record in records)
        titles = [title for payload in payloads if (title := as_text(payload.get("customTitle")))]
        return titles[-1] if titles else ""


def _message(content: Json) -> Json:
    role = "assistant" if content.get("role") == "model" else "user"
    return gemini.message(role, gemini.listed(content.get("parts")))


def _compressed(record: Json) -> list[Json] | None:
    history = as_dict(record.get("systemPayload")).get("compressedHistory")
    return list(map(as_dict, history)) if isinstance(history, list) else None
