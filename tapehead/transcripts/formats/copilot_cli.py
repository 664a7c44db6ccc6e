"""GitHub Copilot CLI. Its file is a log of events, those of its subagents among them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from tapehead import Reader
from tapehead.messages import Aborted, Compaction, Configure, Event, Json, Message
from tapehead.transcripts import parts
from tapehead.transcripts.formats import shapes
from tapehead.transcripts.formats.base import Format, Link, Outcome, SessionInfo, Usage, counts
from tapehead.transcripts.records import as_dict, as_text

DIALECT = "anthropic"
_COMPACTED = "session.compaction_complete"
_ROLES = {"system.message": "setup", _COMPACTED: "compact"}
_TYPE = re.compile(r"(?:session|user|assistant|tool|system|subagent|hook)\.\w+")
_EXIT_CODE = re.compile(r"<(?:shellId: \S+ completed|exited) with exit code (-?\d{1,9})>\s*\Z")
_COUNTS = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")


class CopilotCli(Format):
    name = "copilot-cli"
    dialect = DIALECT
    roles = ("compact", "setup")
    types_with_roles = tuple(_ROLES)
    notice_tags = (*Format.notice_tags, "system_notification", "current_datetime", "reminder")
    document_key = "parentId"
    file_name = "events"
    folder = ".copilot"
    folder_variable = "COPILOT_HOME"
    transcripts_folder = "session-state"
    transcript_patterns = ("*/events.jsonl", "*.jsonl")

    def recognises(self, record: Json) -> bool:
        is_event = isinstance(record.get("data"), dict) and "id" in record and "parentId" in record
        return is_event and _TYPE.fullmatch(as_text(record.get("type"))) is not None

    def role(self, record: Json, *, leading: bool) -> str:
        return "" if _is_subagents(record) else _ROLES.get(as_text(record.get("type")), "")

    def link(self, record: Json) -> Link | None:
        """`parentId` is only the event before, which may be one that was never written."""
        rewound = as_dict(record.get("data")) if record.get("type") == "session.snapshot_rewind" else {}
        own, target = as_text(record.get("id")), as_text(rewound.get("upToEventId"))
        return Link(own, subagent=_is_subagents(record), undo_from=target) if own else None

    def events(self, record: Json, tape: Reader, seq: int) -> list[Event]:
        kind, data = record.get("type"), as_dict(record.get("data"))
        text, role = as_text(data.get("content")), self.role(record, leading=False)
        if role == "setup":
            return [Configure(DIALECT, {"system": text})] if text and data.get("role", "system") == "system" else []
        if role == "compact" and data.get("success") is not False and (summary := as_text(data.get("summaryContent"))):
            # The conversation goes on while the summary is written, and what was said meanwhile stays.
            began = parts.find_back(tape, seq, "type", "session.compaction_start")
            return [Compaction(DIALECT, [{"role": "user", "content": summary}], began, summary)]
        if kind in ("user.message", "system.notification") and text:
            notice = kind != "user.message" or data.get("source") not in (None, "user") or _is_subagents(record)
            return [Message(DIALECT, {"role": "user", "content": text}, notice=notice)]
        if kind == "assistant.message":
            return [_response(data)]
        if kind == "tool.execution_complete" and isinstance(data.get("toolCallId"), str):
            return [] if data.get("isUserRequested") is True else [_result(data)]
        if kind in ("session.error", "abort"):
            return [Aborted(as_text(data.get("message") or data.get("reason")))]
        return []

    def session(self, record: Json, key: str) -> SessionInfo:
        data = as_dict(record.get("data")) if record.get("type") == "session.start" else {}
        folder, branch = (as_text(as_dict(data.get("context")).get(name)) for name in ("cwd", "branch"))
        return SessionInfo(as_text(data.get("sessionId")), folder=folder, branch=branch)

    def place(self, session: SessionInfo, folder: str, source: str, first: Json) -> str:
        return f"{session.id}/{self.file_name}.jsonl"

    def resume_command(self, session: str, transcript: str) -> list[str]:
        return ["copilot", f"--resume={session}"]

    def usages(self, records: Iterable[Json]) -> Iterator[Usage]:
        """Newer releases write a receipt for each response.

        In older ones a response tells only its output, and the rest comes when the program ends, as totals by model.
        """
        has_receipts = False
        model, told = "", Counter[str]()  # the output since the last totals
        totals: dict[str, list[int]] = {}
        seen: set[str] = set()
        for record in records:
            kind, data, own = record.get("type"), as_dict(record.get("data")), as_text(record.get("id"))
            if own and own in seen:
                continue
            seen.add(own)
            model = as_text(data.get("newModel") or data.get("selectedModel")) or model
            if kind == "session.usage_record":
                used, has_receipts = as_dict(data.get("usage")), True
                yield _usage(counts(used, *_COUNTS), as_text(used.get("model")) or model, own)
            elif has_receipts:
                continue
            elif kind == "assistant.message":
                (made,) = counts(data, "outputTokens")
                told[name := as_text(data.get("model")) or model] += made
                yield Usage(0, made, model=name, response=own)
            elif kind == _COMPACTED:
                used = as_dict(data.get("compactionTokensUsed"))
                yield _usage(counts(used, *_COUNTS), as_text(used.get("model")) or model, own)
            elif kind == "session.shutdown":
                for name, metrics in as_dict(data.get("modelMetrics")).items():
                    now = counts(as_dict(metrics).get("usage"), *_COUNTS)
                    added = [new - old for new, old in zip(now, totals.get(name, [0] * len(now)), strict=True)]
                    # A resumed session goes on with its totals. In older releases they start again from zero.
                    if min(added) < 0 or added[1] < told[name]:
                        added = list(now)
                    totals[name] = now
                    added[1] -= told[name]
                    yield _usage(added, name, own and own + name)
                told.clear()

    def title(self, records: Iterable[Json]) -> str:
        changes = [record for record in records if record.get("type") == "session.title_changed"]
        return as_text(as_dict(changes[-1].get("data")).get("title")) if changes else ""

    def outcome(self, name: str, text: str, error: bool) -> Outcome:
        """A command that fails is a call that succeeded, with the exit status at the end of its text."""
        if told := _EXIT_CODE.search(text, max(0, len(text) - 200)):
            return Outcome(text[: told.start()], error or int(told[1]) != 0, int(told[1]))
        outcome = super().outcome(name, text, error)
        if error and text.startswith("The user rejected this tool call"):
            outcome.refusal = text.partition("feedback:")[2].strip()
        return outcome


def _is_subagents(record: Json) -> bool:
    return bool(record.get("agentId") or as_dict(record.get("data")).get("parentToolCallId"))


def _usage(tokens: list[int], model: str, response: str) -> Usage:
    sent, made, read, written = tokens
    return Usage(sent - read - written, made, read, written, model, response)


def _response(data: Json) -> Message:
    texts = (("thinking", as_text(data.get("reasoningText"))), ("text", as_text(data.get("content"))))
    blocks: list[Any] = [{"type": kind, kind: text} for kind, text in texts if text]
    for call in map(as_dict, requests) if isinstance(requests := data.get("toolRequests"), list) else ():
        given = call.get("arguments")  # a patch is plain text
        arguments = given if isinstance(given, dict) else {} if given is None else {"input": given}
        blocks.append({"type": "tool_use", "id": call.get("toolCallId"), "name": call.get("name"), "input": arguments})
    meta: Json = {key: data[key] for key in ("messageId", "model", "outputTokens") if key in data}
    message = {"role": "assistant", "content": shapes.blocks(blocks, DIALECT)}
    return Message(DIALECT, message, response=as_text(data.get("apiCallId")) or None, meta=meta or None)


def _result(data: Json) -> Message:
    failed, result, error = data.get("success") is False, data.get("result"), data.get("error")
    told = as_dict(error).get("message", error) if failed and error else as_dict(result).get("content", result)
    block = {"type": "tool_result", "tool_use_id": data["toolCallId"], "content": shapes.text(told)}
    return Message(DIALECT, {"role": "user", "content": [block | {"is_error": True} if failed else block]})
