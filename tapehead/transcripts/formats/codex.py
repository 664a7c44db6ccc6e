"""Codex. Its rollouts wrap Responses API items; the earliest releases wrote the items bare."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypedDict
from weakref import WeakKeyDictionary

from tapehead import Reader
from tapehead.engine import disk
from tapehead.messages import Aborted, Compaction, Configure, Event, Json, Message, clean, text_of
from tapehead.transcripts import parts
from tapehead.transcripts.formats import codex_results, shapes
from tapehead.transcripts.formats.base import (
    Action,
    Base,
    Format,
    Hooks,
    Link,
    Outcome,
    SessionInfo,
    Usage,
    counts,
)
from tapehead.transcripts.records import as_dict, as_text, records

DIALECT = "responses"
_WRAPPERS = ("session_meta", "response_item", "event_msg", "turn_context", "compacted", "world_state")
_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_NAME = re.compile(r"rollout-(\d{4})-(\d\d)-(\d\d)T[\w-]+")
_HEAD_SIZE = 2048  # a rollout names its session within these bytes
_ROLES = {"session_meta": "setup", "compacted": "compact"}
_ERROR_EVENTS = b"turn_aborted|error|stream_error|task_complete"  # those that `_error` reads
_TURN_ID_SIZE_MIN = 32  # of a UUID
_PASSTHROUGH = "internal_chat_message_metadata_passthrough"  # Codex's notes on an item, which it does not send
# For each open tape, how many frames were read and what was found. A Reader's frames never change.
_firsts_of: WeakKeyDictionary[Reader, tuple[int, set[int]]] = WeakKeyDictionary()
_instructions_of: WeakKeyDictionary[Reader, str] = WeakKeyDictionary()


class _PayloadKeys(TypedDict, total=False):
    type: Any
    role: Any
    content: Any
    num_turns: Any
    internal_chat_message_metadata_passthrough: Any


class _LinkKeys(TypedDict, total=False):
    type: Any
    payload: _PayloadKeys


class Codex(Format):
    name = "codex"
    dialect = DIALECT
    roles = ("compact", "setup")
    types_with_roles = tuple(_ROLES)
    link_keys = _LinkKeys
    unlinked = re.compile(rb'{[^{]*"payload":{"type":"(?!message"|thread_rolled_back")')
    eventless = re.compile(rb'{[^{]*"type":"(?:turn_context"|event_msg","payload":{"type":"(?!%s))' % _ERROR_EVENTS)
    notice_tags = (
        *Format.notice_tags,
        *("environment_context", "user_instructions", "turn_aborted", "recommended_plugins", "skill"),
        *("subagent_notification", "user_shell_command", "goal_context", "codex_internal_context", "hook_prompt"),
        *("user_action", "agent_message_board_notification"),
    )
    folder = ".codex"
    folder_variable = "CODEX_HOME"
    transcripts_folder = "sessions"
    transcript_patterns = ("**/rollout-*.jsonl*", "../archived_sessions/**/rollout-*.jsonl*")
    session_variables = ("CODEX_SESSION_ID", "CODEX_THREAD_ID")
    # Three seconds is the most that Codex allows for SessionEnd.
    hooks = Hooks(
        "hooks.json", timeouts={"SessionEnd": 3}, advice="Codex runs it once you have trusted it under /hooks."
    )

    def recognises(self, record: Json) -> bool:
        if record.get("type") in _WRAPPERS:
            return isinstance(record.get("payload"), dict)
        return record.get("record_type") == "state" or _is_bare_item(record)

    def role(self, record: Json, *, leading: bool) -> str:
        return _ROLES.get(as_text(record.get("type")), "")

    def events(self, record: Json, tape: Reader, seq: int) -> list[Event]:
        kind, payload = record.get("type"), as_dict(record.get("payload"))
        if kind == "response_item":
            return [_message(payload, tape, seq)] if _is_sent(payload, tape) else []
        if kind == "compacted":
            return [_compaction(payload, tape)]
        if kind == "event_msg":
            return [Aborted(error)] if (error := _error(payload)) else []
        if kind == "session_meta":
            system = _instructions(payload)
            return [Configure(DIALECT, {"system": system})] if system and _is_first_meta(tape, seq) else []
        return [_message(record, tape, seq)] if _is_bare_item(record) else []

    def link(self, record: Json) -> Link | None:
        payload = as_dict(record.get("payload"))
        if payload.get("type") == "thread_rolled_back":
            return Link(step=False, undo_steps=counts(payload, "num_turns")[0])
        if record.get("type") != "response_item" or payload.get("role") != "user" or _is_notice(payload):
            return None
        content = payload.get("content")
        texts = [as_dict(block).get("text") for block in content] if isinstance(content, list) else [content]
        return Link() if any(not isinstance(text, str) or self._own_words(text) for text in texts) else None

    def session(self, record: Json, key: str) -> SessionInfo:
        payload = as_dict(record.get("payload"))
        own = as_text(payload.get("id")) if record.get("type") == "session_meta" else ""
        spawned = as_dict(as_dict(as_dict(payload.get("source")).get("subagent")).get("thread_spawn"))
        root = own and (as_text(payload.get("session_id") or spawned.get("parent_thread_id")) or own)
        branch = as_text(as_dict(payload.get("git")).get("branch"))
        return SessionInfo(
            root, root != own, as_text(payload.get("cwd")), branch, own, as_text(payload.get("forked_from_id"))
        )

    def base(self, record: Json) -> Base | None:
        named = as_dict(as_dict(record.get("payload")).get("history_base"))
        thread, (stop,) = as_text(named.get("thread_id")), counts(named, "end_ordinal_exclusive")
        return Base(thread, stop) if thread and stop > 0 else None

    def position(self, record: Json) -> int | None:
        return ordinal if type(ordinal := record.get("ordinal")) is int else None

    def usage(self, record: Json) -> Usage | None:
        info = as_dict(as_dict(record.get("payload")).get("info"))
        if not (usage := info.get("last_token_usage")):
            return None
        sent, made, read = counts(usage, "input_tokens", "output_tokens", "cached_input_tokens")
        # Codex repeats a count, and only the running total tells a repeat from a new response.
        (total,) = counts(info.get("total_token_usage"), "total_tokens")
        return Usage(sent - read, made, read, response=str(total or ""))

    def usages(self, records: Iterable[Json]) -> Iterator[Usage]:
        """A fork's copies have new times, so a response is named by its turn and its running total."""
        model = origin = turn = prompt = total = ""
        inherited = False  # until the model speaks, a count repeats that of the rollout which this one goes on from
        for record in records:
            kind, payload = record.get("type"), as_dict(record.get("payload"))
            turn = as_text(payload.get("turn_id")) or turn
            if kind == "session_meta":
                origin = as_text(payload.get("forked_from_id") or payload.get("id"))
                inherited = bool(payload.get("history_base"))
            elif kind == "turn_context":
                model = as_text(payload.get("model")) or model
            elif payload.get("type") == "user_message":
                prompt = as_text(payload.get("message"))[:200]
            elif kind == "response_item" and payload.get("role", "assistant") == "assistant":
                inherited = False
            elif (usage := self.usage(record)) and (not usage.response or usage.response != total):
                total = usage.response
                # Older releases number each session's turns from zero, or not at all.
                scope = turn if len(turn) >= _TURN_ID_SIZE_MIN else origin and f"{origin} {turn} {prompt}"
                usage.model, usage.response = model, scope and total and f"{scope} {total} {usage.input}"
                if not inherited:
                    yield usage

    def title(self, records: Iterable[Json]) -> str:
        names = [name for record in records if (name := as_text(as_dict(record.get("payload")).get("thread_name")))]
        return names[-1] if names else ""

    def typed(self, text: str) -> str:
        return super().typed(self._own_words(text))

    def _own_words(self, text: str) -> str:
        text = self.without_notices(text)
        return "" if text.startswith("# AGENTS.md instructions") else text

    def action(self, name: str, arguments: Any) -> Action:
        if name == codex_results.SCRIPT_TOOL and isinstance(arguments, str):
            steps = list(codex_results.script_actions(arguments))
            commands = "; ".join(step.command for step in steps if step.command)
            patches = "\n".join(step.patch for step in steps if step.patch)
            return Action(commands, [path for step in steps for path in step.files], patch=patches)
        action = super().action(name, arguments)
        if (process := as_dict(arguments).get("session_id")) is not None:
            action.process = str(process)
        return action

    def outcome(self, name: str, text: str, error: bool) -> Outcome:
        return codex_results.outcome(text, error)

    def subagents(self, transcript: str) -> Iterable[Path]:
        """Each has a rollout of its own, which began later."""
        own = Path(transcript)
        if not (session := self._session_in(own)).id or session.subagent:
            return
        near = (os.path.join(own.parent, name) for name in disk.list_files(str(own.parent)))
        began = name[0][: len("rollout-2000-01-01")] if (name := _NAME.match(own.name)) else ""
        for path in map(Path, sorted({*near, *self.transcripts()})):
            if (
                path.suffix == ".jsonl"
                and path.name >= began
                and session.id.encode() in disk.read_file(path, _HEAD_SIZE)
            ):
                other = self._session_in(path)
                if other.subagent and other.id == session.id:
                    yield path

    def _session_in(self, path: Path) -> SessionInfo:
        with disk.open_file(path) as file:
            return self.session(next(iter(records(file.readline(1 << 20))), {}), "")

    def place(self, session: SessionInfo, folder: str, source: str, first: Json) -> str:
        began = as_text(as_dict(first.get("payload")).get("timestamp") or first.get("timestamp"))
        made = f"rollout-{began[:19].replace(':', '-')}-{session.own}"
        name = _NAME.match(os.path.basename(source)) or _NAME.match(made)
        return f"{name[1]}/{name[2]}/{name[3]}/{name[0]}.jsonl" if name else f"{made}.jsonl"

    def resume_command(self, session: str, transcript: str) -> list[str]:
        return ["codex", "resume", session]


def _is_bare_item(record: Json) -> bool:
    kind = as_text(record.get("type"))
    if kind == "message":
        content = record.get("content")
        first = as_dict(content[0]) if isinstance(content, list) and content else {}
        return first.get("type") in ("input_text", "output_text", "input_image")
    if kind == "reasoning":
        return isinstance(record.get("summary"), list)
    return kind in ("function_call", "function_call_output", "local_shell_call") and "call_id" in record


def _is_sent(item: object, tape: Reader) -> bool:
    """Whether an item goes to the model. Codex's snapshots for undo do not, nor does a repeat of the system prompt."""
    if not isinstance(item, dict) or item.get("type") in (None, "ghost_snapshot", "other"):
        return False
    if item.get("role") != "developer" or not isinstance(content := item.get("content"), list):
        return True
    if tape not in _instructions_of:
        first = (record for frame in tape.replay(0, 1, on_damage=parts.skip_damage) for record in records(frame.data))
        _instructions_of[tape] = _instructions(as_dict(next(first, {}).get("payload")))
    return [as_dict(block).get("text") for block in content] != [_instructions_of[tape]]


def _instructions(meta: Json) -> str:
    base = meta.get("base_instructions")
    return as_text(as_dict(base).get("text") or base or meta.get("instructions"))


def _error(event: Json) -> str:
    """Why a turn ended early, if the event says that it did."""
    kind = event.get("type")
    if kind == "turn_aborted":
        return as_text(event.get("reason")) or "aborted"
    if kind in ("error", "stream_error"):
        return as_text(event.get("message"))
    return as_text(as_dict(event.get("error")).get("message")) if kind == "task_complete" else ""


def _message(stored: Json, tape: Reader, seq: int) -> Message:
    event = Message(DIALECT, item := _item(stored), notice=_is_notice(stored))
    if item["type"] in _OUTPUTS:
        text = clean(text_of(item["output"]))
        event.error, event.effects = codex_results.ending(as_text(item.get("call_id")), text, tape, seq)
    return event


def _is_notice(item: Json) -> bool:
    """Later releases say where each block of a user's message came from."""
    kinds = as_dict(item.get(_PASSTHROUGH)).get("content_item_kinds")
    if item.get("role") != "user" or not isinstance(kinds, list) or not kinds:
        return False
    return not any(as_text(kind).startswith(("user.", "unknown")) for kind in kinds)


def _item(stored: Json) -> Json:
    # Codex writes null for a field that it would leave out of a request.
    item = {key: value for key, value in stored.items() if value is not None and key != _PASSTHROUGH}
    kind = item.get("type")
    if kind == "message" and isinstance(item.get("content"), list):
        item["content"] = shapes.blocks(item["content"], DIALECT)
    elif kind == "function_call":
        item["arguments"] = shapes.text(item.get("arguments"))
    elif kind in _OUTPUTS:
        given = item.get("output")  # early releases wrap it: {"content": ..., "success": ...}
        item["output"] = shapes.output(as_dict(given).get("content", given), DIALECT)
    return item


def _compaction(payload: Json, tape: Reader) -> Compaction:
    summary, history = as_text(payload.get("message")), payload.get("replacement_history")
    if isinstance(history, list):
        return Compaction(DIALECT, [_item(item) for item in history if _is_sent(item, tape)], None, summary)
    message = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": summary}]}
    return Compaction(DIALECT, [message], None, summary)


def _is_first_meta(tape: Reader, seq: int) -> bool:
    """Whether this `session_meta` is the rollout's own. A fork copies its parent's after its own."""
    if seq == 0:
        return True
    read, firsts = _firsts_of.get(tape, (0, set()))
    if seq >= read:
        read = len(tape)
        firsts = _first_metas(tape, read)
        _firsts_of[tape] = read, firsts
    return seq in firsts


def _first_metas(tape: Reader, stop: int) -> set[int]:
    """The places of the `session_meta` lines that had no other before them in their version of the source."""
    metas, firsts, standing = set(), set(), None
    meta_kinds = (kind for part, kind in parts.KIND_OF.items() if (part.format, part.role) == (Codex.name, "setup"))
    kinds = (*meta_kinds, parts.AGAIN, parts.CUT, parts.TRIM)
    for frame in tape.replay(stop=stop, kinds=kinds, on_damage=parts.skip_damage):
        if frame.kind in (parts.CUT, parts.TRIM):
            if standing is not None and (start := parts.number_in(frame, "from")) is not None and start <= standing:
                standing = None
        elif frame.kind != parts.AGAIN or parts.number_in(frame, "frame") in metas:
            metas.add(frame.seq)
            if standing is None:
                firsts.add(standing := frame.seq)
    return firsts
