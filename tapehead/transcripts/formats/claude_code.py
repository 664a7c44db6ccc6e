"""Claude Code. Its messages are Anthropic's own."""

import glob
import os
import re
import string
from array import array
from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any, TypedDict

from tapehead import Reader
from tapehead.engine import disk
from tapehead.messages import Aborted, Compaction, Event, Json, Message, Shell, clean, without
from tapehead.transcripts import parts
from tapehead.transcripts.formats import shapes
from tapehead.transcripts.formats.base import Action, Format, Hooks, Link, Outcome, SessionInfo, Usage, counts
from tapehead.transcripts.records import as_dict, as_text, records

DIALECT = "anthropic"
_SIDE_RECORD_KEYS = {"summary": "leafUuid", "file-history-snapshot": "messageId"}
_BOUNDARY_DISTANCE_MAX = 8  # frames between a boundary and its summary
_PROJECT_NAME_SIZE_MAX = 200
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_INTERRUPTED = "[Request interrupted by user"
_NOT_TYPED = ("Caveat: The messages below were", _INTERRUPTED)
_MAY_HAVE_RUN = ("stopped_during_run", "end_unknown")
_REFUSED = ("The user doesn't want to", "Permission for this tool use was denied")
_REASON = re.compile(r"(?:reason for the rejection|the user said):(.*?)(?:\n\nNote: .*)?\Z", re.DOTALL | re.IGNORECASE)
_COMMAND_TAG = re.compile(r"\s*</?command-(?:name|args)>\s*")
_HOUSEKEEPING = re.compile(r"/?(clear|exit|model|compact|resume|status|cost|config|login)\b.{0,40}")
_SHELL_INPUT = re.compile(r"<bash-input>(.*)</bash-input>", re.DOTALL)
_SHELL_OUTPUT = re.compile(r"</?bash-std(?:out|err)>")
_TASK_CREATED = re.compile(r"Task #(\w+) created[^:]*: (.*)")
_LOCAL = ("<command-name>", "<local-command-std", "<bash-")
_CAVEAT = ("Caveat: The messages below were", "<local-command-caveat>")


class _BlockKeys(TypedDict, total=False):
    type: Any


class _MessageKeys(TypedDict, total=False):
    id: Any
    content: str | list[_BlockKeys]


class _AttachmentKeys(TypedDict, total=False):
    type: Any
    commandMode: Any
    origin: Any
    isMeta: Any


class _LinkKeys(TypedDict, total=False):
    type: Any
    subtype: Any
    uuid: Any
    parentUuid: Any
    logicalParentUuid: Any
    isSidechain: Any
    isMeta: Any
    isCompactSummary: Any
    compactMetadata: Any
    message: _MessageKeys
    attachment: _AttachmentKeys


class ClaudeCode(Format):
    name = "claude-code"
    dialect = DIALECT
    roles = ("compact",)
    types_with_roles = ("system",)
    link_keys = _LinkKeys
    notice_tags = (
        *Format.notice_tags,
        *("local-command-caveat", "local-command-stdout", "command-message", "task-notification"),
        *("ide_opened_file", "ide_selection"),
    )
    folder = ".claude"
    folder_variable = "CLAUDE_CONFIG_DIR"
    transcripts_folder = "projects"
    transcript_patterns = ("*/*.jsonl", "*/*/subagents/**/agent-*.jsonl")
    session_variables = ("CLAUDE_CODE_SESSION_ID",)
    hooks = Hooks("settings.json", timeouts={"SessionEnd": 3}, repository_file="settings.local.json")

    def recognises(self, record: Json) -> bool:
        kind = as_text(record.get("type"))
        if kind in ("user", "assistant") and as_dict(record.get("message")).get("role") == kind:
            return True
        if kind in _SIDE_RECORD_KEYS:
            return _SIDE_RECORD_KEYS[kind] in record
        if kind in ("queue-operation", "permission-mode", "last-prompt", "custom-title"):
            return "sessionId" in record
        return bool(kind) and "sessionId" in record and "parentUuid" in record

    def role(self, record: Json, *, leading: bool) -> str:
        return "compact" if _is_boundary(record) and not _preserved(record) else ""

    def events(self, record: Json, tape: Reader, seq: int) -> list[Event]:
        if self.role(record, leading=False):
            return [Compaction(DIALECT)]
        speaker, body = record.get("type"), as_dict(record.get("message"))
        content = body.get("content")
        if _is_typed_during_a_call(record):
            speaker, content = "user", record["attachment"].get("prompt")
        elif speaker == "system" and record.get("subtype") == "api_error":
            return [Aborted(shapes.text(record.get("error")))]
        if speaker not in ("user", "assistant") or not isinstance(content, str | list):
            return []
        # An API error is written as if the model had said it, and is never sent back.
        if record.get("isApiErrorMessage") is True:
            return [Aborted(_text_of(content))]
        if isinstance(content, list):
            content = [_block(block) for block in shapes.blocks(content, DIALECT)]
        message = {"role": speaker, "content": content}
        if record.get("isCompactSummary") is True:
            return [_summary(message, tape, seq)]
        event = Message(DIALECT, message, meta=without(body, "role", "content", "type") or None)
        if speaker == "assistant":
            event.response = as_text(body.get("id")) or None
            event.notice = body.get("model") == "<synthetic>"
        else:
            text = _text_of(content)
            # Claude Code starts some subagents by itself, with the request "Warmup".
            event.notice = record.get("isMeta") is True or (text == "Warmup" and record.get("isSidechain") is True)
            event.shell = self._shell(text)
            event.interrupted = record.get("toolCallEnded") in _MAY_HAVE_RUN
            if text.startswith(_INTERRUPTED):
                return [event, Aborted("interrupted")]
        return [event]

    def link(self, record: Json) -> Link | None:
        if not (own := as_text(record.get("uuid"))):
            return None
        parent = as_text(record["parentUuid"]) if "parentUuid" in record else None
        link = Link(own, parent, subagent=record.get("isSidechain") is True)
        kind, body = record.get("type"), as_dict(record.get("message"))
        content = body.get("content")
        if kind == "assistant":
            link.parent, link.response = parent or None, as_text(body.get("id"))
        elif _is_typed_during_a_call(record):
            link.parent = parent or None
        elif _is_boundary(record):
            link.parent, link.stands_for = as_text(record.get("logicalParentUuid")) or None, _preserved(record)[-1:]
        elif kind != "user" or (record.get("isMeta") is True and not as_text(content).startswith(_CAVEAT)):
            link.step, link.aside = False, True
        elif record.get("isCompactSummary") is True or _has_result(content):
            link.parent, link.step = None, False
        elif as_text(content).startswith(_LOCAL):
            link.parent = None  # old releases hang each of these on the session's first caveat
        return link

    def _shell(self, text: str) -> Shell | None:
        """A command that the user ran and its output are two messages."""
        text = self.without_notices(text) if "<bash-" in text else ""
        if ran := _SHELL_INPUT.fullmatch(text):
            return Shell(command=clean(ran[1]))
        return Shell(output=clean(_SHELL_OUTPUT.sub("\n", text))) if text.startswith("<bash-std") else None

    def session(self, record: Json, key: str) -> SessionInfo:
        found = as_text(record.get("sessionId"))
        return SessionInfo(
            # A resumed session may open with its forerunner's records, but its file has its own name.
            key if found and _UUID.fullmatch(key) else found,
            record.get("isSidechain") is True and key.startswith("agent-"),
            as_text(record.get("cwd")),
            as_text(record.get("gitBranch")),
            forked_from=as_text(as_dict(record.get("forkedFrom")).get("sessionId")),
        )

    def usage(self, record: Json) -> Usage | None:
        body = as_dict(record.get("message"))
        if not (usage := body.get("usage")):
            return None
        sent, made, read, written = counts(
            usage, "input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"
        )
        response = as_text(body.get("id"))
        response = response and response + as_text(record.get("requestId"))
        return Usage(sent, made, read, written, as_text(body.get("model")), response)

    def title(self, records: Iterable[Json]) -> str:
        chosen, made, summaries, own = "", "", [], set()
        for record in records:
            chosen = as_text(record.get("customTitle")) or chosen
            made = as_text(record.get("aiTitle")) or made
            own.add(as_text(record.get("uuid")))
            if record.get("type") == "summary":
                summaries.append((as_text(record.get("leafUuid")), as_text(record.get("summary"))))
        # Older releases put the summaries of other sessions at the top of a file.
        return chosen or made or next((text for leaf, text in reversed(summaries) if leaf in own), "")

    def typed(self, text: str) -> str:
        text = super().typed(text)
        if text.startswith("<command-"):
            text = _COMMAND_TAG.sub(" ", text).strip()
            return "" if _HOUSEKEEPING.fullmatch(text) else text
        return "" if text.startswith(_NOT_TYPED) else text

    def action(self, name: str, arguments: Any) -> Action:
        if name == "TaskUpdate":
            given = as_dict(arguments)
            return Action(task_status=(str(given.get("taskId")), clean(as_text(given.get("status")))))
        return super().action(name, arguments)

    def outcome(self, name: str, text: str, error: bool) -> Outcome:
        outcome = super().outcome(name, text, error)
        if text.startswith(_REFUSED):
            outcome.refusal = reason[1].strip() if (reason := _REASON.search(text)) else ""
        elif error and _INTERRUPTED in text[:200]:
            outcome.interrupted = True
        elif name == "TaskCreate" and (made := _TASK_CREATED.match(text)):
            outcome.task = made[1], made[2]
        return outcome

    def side_folder(self, transcript: str) -> str:
        stem, suffix, _ = transcript.rpartition(".jsonl")
        return stem if suffix else ""

    def subagents(self, transcript: str) -> Iterable[Path]:
        folder = self.side_folder(transcript)
        found = disk.matching(os.path.join(glob.escape(folder), "subagents", "**", "*.jsonl")) if folder else []
        # A workflow keeps its journal among them.
        return [path for path in map(Path, found) if path.parent.name == "subagents" or path.name.startswith("agent-")]

    def place(self, session: SessionInfo, folder: str, source: str, first: Json) -> str:
        _, nested, rest = source.rpartition("/subagents/")
        if not session.subagent and not nested:
            return f"{project_name(folder)}/{session.id}.jsonl"
        name = f"{rest.partition('.jsonl')[0] if nested else Path(source).name.partition('.')[0]}.jsonl"
        return f"{project_name(folder)}/{session.id}/subagents/{name}"

    def resume_command(self, session: str, transcript: str) -> list[str]:
        return ["claude", "--resume", session]

    def resumed_session(self) -> str:
        """A fork's hook runs before the new file exists, and only the program's arguments name the parent."""
        import subprocess

        with suppress(KeyError, ValueError, OSError, subprocess.SubprocessError):
            command = ["ps", "-ww", "-o", "args=", "-p", str(int(os.environ["CLAUDE_PID"]))]
            arguments = subprocess.run(command, capture_output=True, timeout=1).stdout.decode(errors="replace")
            if found := re.search(rf" (?:--resume[ =]|-r )\S*?({_UUID.pattern})", arguments):
                return found[1]
        return ""


def _units(text: str) -> Iterable[int]:
    """A text's characters, as JavaScript counts them."""
    return array("H", text.encode("utf-16", "surrogatepass"))[1:]


def project_letters(folder: str) -> str:
    """The path with a hyphen for all but its ASCII letters and digits."""
    return "".join(chr(unit) if unit < 128 and chr(unit).isalnum() else "-" for unit in _units(folder))


def project_name(folder: str) -> str:
    """Claude Code's name for a project's folder."""
    if len(name := project_letters(folder)) <= _PROJECT_NAME_SIZE_MAX:
        return name
    number = reduce(lambda total, unit: (total * 31 + unit) % 2**32, _units(folder), 0)
    number = min(number, 2**32 - number)
    digits = "".join((string.digits + string.ascii_lowercase)[number // 36**n % 36] for n in reversed(range(6)))
    return f"{name[:_PROJECT_NAME_SIZE_MAX]}-{digits.lstrip('0') or '0'}"


def _block(block: Json) -> Json:
    if block["type"] == "tool_use" and not isinstance(block.get("input"), dict):
        return block | {"input": {}}
    if block["type"] == "tool_result" and block.get("content") is not None:
        return block | {"content": shapes.output(block["content"], DIALECT)}
    return block


def _is_boundary(record: Json) -> bool:
    return record.get("type") == "system" and record.get("subtype") == "compact_boundary"


def _is_typed_during_a_call(record: Json) -> bool:
    """Whether this is a queued message of the user's. Background tasks and other agents use the same queue."""
    queued = as_dict(record.get("attachment"))
    if queued.get("type") != "queued_command" or queued.get("isMeta") is True:
        return False
    sender = as_dict(queued.get("origin")).get("kind")
    return queued.get("commandMode") in (None, "prompt") and sender in (None, "human")


def _has_result(content: Any) -> bool:
    return isinstance(content, list) and any(as_dict(block).get("type") == "tool_result" for block in content)


def _preserved(boundary: Json) -> tuple[str, ...]:
    """The ids of the first and the last message that a compaction keeps."""
    details = as_dict(boundary.get("compactMetadata"))
    listed = as_dict(details.get("preservedMessages")).get("uuids")
    if not isinstance(listed, list) or not listed:
        listed = [as_dict(details.get("preservedSegment")).get(key) for key in ("headUuid", "tailUuid")]
    return tuple(filter(None, map(as_text, (listed[0], listed[-1])))) if as_text(listed[0]) else ()


def _summary(message: Json, tape: Reader, seq: int) -> Event:
    """Messages that a boundary preserves go after the summary, so the compaction waits until here."""
    earlier = tape.replay(stop=seq, reverse=True, internal=True, on_damage=parts.skip_damage)
    for frame in islice(earlier, _BOUNDARY_DISTANCE_MAX):
        line = parts.line_of(tape, frame, parts.skip_damage)
        for boundary in filter(_is_boundary, records(line.data) if line else ()):
            if not (kept := _preserved(boundary)):
                return Message(DIALECT, message, summary=True)
            keep_from = parts.find_back(tape, frame.seq, "uuid", kept[0])
            return Compaction(DIALECT, [message], keep_from, _text_of(message["content"]))
    return Message(DIALECT, message, summary=True)


def _text_of(content: str | list[object]) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(as_text(as_dict(block).get("text")) for block in content)
