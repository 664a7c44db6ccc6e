"""Gemini CLI. A file is a list of messages and of changes to that list; older releases wrote one document."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from tapehead import Reader
from tapehead.engine import disk
from tapehead.messages import Aborted, Compaction, Event, Json, Message, clean
from tapehead.transcripts.formats import gemini_parts as gemini
from tapehead.transcripts.formats import shapes
from tapehead.transcripts.formats.base import Action, Format, Link, SessionInfo, Usage, counts
from tapehead.transcripts.formats.gemini_list import before, calls_in, list_before, new_list, replayed
from tapehead.transcripts.formats.gemini_parts import DIALECT, GeminiFamily
from tapehead.transcripts.records import as_dict, as_text

_USER_KEYS = frozenset({"id", "timestamp", "type", "content", "displayContent"})
_UUID_SIZE = 36
_NEARBY = 16  # records between a call and the message that repeats its result
_FOLDER = re.compile(r"\*\*Workspace Directories:\*\*\s+- (.+)")
_SUMMARY = "<state_snapshot>"
_NAME = re.compile(r"session-[\w-]+")
_SUBAGENT = re.compile(r"/chats/([0-9a-f-]{36})/[^/]+$")  # it lies in a folder that has its parent's id


class GeminiCli(GeminiFamily):
    name = "gemini-cli"
    roles = ("compact",)
    types_with_roles = (None,)
    document_key = "projectHash"
    notice_tags = (*Format.notice_tags, "session_context", "hook_context", "state_snapshot")
    folder = ".gemini"
    transcripts_folder = "tmp"
    transcript_patterns = ("*/chats/**/*.jsonl", "*/chats/**/*.json")

    def home(self) -> str:
        moved = os.environ.get("GEMINI_CLI_HOME")  # it stands for the user's home, and not for the folder
        return os.path.abspath(os.path.join(moved, self.folder)) if moved else super().home()

    def recognises(self, record: Json) -> bool:
        if "projectHash" in record:  # a whole document is cut into its messages
            return "sessionId" in record and "messages" not in record
        if record.get("type") == "user":
            has_its_keys = {"timestamp", "content"} < record.keys() <= _USER_KEYS
            return has_its_keys and len(as_text(record.get("id"))) == _UUID_SIZE
        is_change = "$rewindTo" in record or "lastUpdated" in as_dict(record.get("$set"))
        return (is_change and len(record) == 1) or (record.get("type") == "gemini" and "id" in record)

    def role(self, record: Json, *, leading: bool) -> str:
        return "compact" if new_list(record) is not None or as_dict(record.get("$patch")) else ""

    def link(self, record: Json) -> Link | None:
        if target := as_text(record.get("$rewindTo")):
            return Link(step=False, undo_from=target)
        return Link(own, replaces=True) if (own := as_text(record.get("id"))) else None

    def line_events(self, found: list[Json], role: str, tape: Reader, seq: int) -> list[Event]:
        if len(found) > 1 and "projectHash" in found[0]:  # a whole file whose lines have run together
            return _events(replayed(found), set())
        return super().line_events(found, role, tape, seq)

    def events(self, record: Json, tape: Reader, seq: int) -> list[Event]:
        if as_dict(record.get("$patch")):
            old = list_before(tape, seq)
            patched = _compaction(replayed([{"messages": old}, record]))
            # Most patches only spell the same content another way.
            return [] if patched == _compaction(old) else [patched]
        if (listed := new_list(record)) is None:
            repeats = any("functionResponse" in part for part in gemini.listed(record.get("content")))
            return _events([record], _answered(islice(before(tape, seq), _NEARBY)) if repeats else set())
        earlier = list(islice(before(tape, seq), _NEARBY))
        is_first = len(earlier) < _NEARBY and not any("id" in each or new_list(each) for each in earlier)
        return _events(listed, set()) if is_first else [_compaction(listed)]

    def session(self, record: Json, key: str) -> SessionInfo:
        opening = gemini.text_in(gemini.listed((new_list(record) or [record])[0].get("content")))
        folder = _FOLDER.search(opening) if "<session_context>" in opening else None
        return SessionInfo(as_text(record.get("sessionId")), folder=folder[1].strip() if folder else "")

    def started_by(self, source: str) -> str:
        return found[1] if (found := _SUBAGENT.search(source)) else ""

    def subagents(self, transcript: str) -> Iterable[Path]:
        """A session's file ends in the start of its id."""
        folder, name = os.path.split(transcript)
        if not (named := _NAME.match(name)):
            return ()
        return map(Path, disk.matching(os.path.join(glob.escape(folder), f"{named[0][-8:]}-*", "*.json*")))

    def place(self, session: SessionInfo, folder: str, source: str, first: Json) -> str:
        suffix = ".jsonl" if "projectHash" in first and "messages" not in first else ".json"
        if session.subagent:
            name = f"{session.id}/{session.own}"
        elif named := _NAME.match(os.path.basename(source)):
            name = named[0]
        else:
            began = re.sub(r"\W", "-", as_text(first.get("startTime"))[:16])
            name = "-".join(filter(None, ("session", began, session.id[:8])))
        return f"{self._project_name(folder)}/chats/{name}{suffix}"

    def _project_name(self, folder: str) -> str:
        """Until a project has a name, the program looks under its path's hash, as older releases always do."""
        import hashlib  # slow to import

        for marker in disk.matching(os.path.join(glob.escape(self.transcripts_root()), "*", ".project_root")):
            if disk.is_file(marker) and disk.read_file(marker).strip() == os.fsencode(folder):
                return os.path.basename(os.path.dirname(marker))
        return hashlib.sha256(os.fsencode(folder)).hexdigest()

    def resume_command(self, session: str, transcript: str) -> list[str]:
        return ["gemini", "--resume", session]

    def usages(self, records: Iterable[Json]) -> Iterator[Usage]:
        for record in records:
            yield from filter(None, map(self.usage, new_list(record) or [record]))

    def usage(self, record: Json) -> Usage | None:
        if not (used := record.get("tokens")):
            return None
        sent, for_tools, *rest = counts(used, "input", "tool", "output", "cached", "thoughts", "total")
        usage = gemini.tokens(sent + for_tools, *rest)
        usage.model, usage.response = as_text(record.get("model")), as_text(record.get("id"))
        return usage

    def title(self, records: Iterable[Json]) -> str:
        told = [text for record in records if (text := as_text(as_dict(record.get("$set", record)).get("summary")))]
        return told[-1] if told else ""

    def action(self, name: str, arguments: Any) -> Action:
        action = super().action(name, arguments)
        if action.tasks is not None:
            todos = map(as_dict, clean(as_dict(arguments).get("todos") or []))
            action.tasks = {
                str(number): (as_text(task.get("description")), as_text(task.get("status")))
                for number, task in enumerate(todos)
            }
        return action


def _compaction(listed: list[Json]) -> Compaction:
    messages = [event.message for event in _events(listed, set()) if isinstance(event, Message)]
    texts = (gemini.text_in(gemini.listed(each.get("content"))) for each in listed[:3])
    return Compaction(DIALECT, messages, None, next((text for text in texts if _SUMMARY in text), ""))


def _answered(found: Iterable[Json]) -> set[str]:
    return {as_text(call.get("id")) for record in found for call in calls_in(record) if call.get("result")}


def _events(listed: list[Json], answered: set[str]) -> list[Event]:
    """A call's record holds its result, and newer releases repeat that in the user's next message."""
    events: list[Event] = []
    for record in listed:
        kind, content = record.get("type"), gemini.listed(record.get("content"))
        if kind == "error":
            events.append(Aborted(gemini.text_in(content)))
        elif kind == "gemini":
            answered |= _answered([record])
            events += _response(record, content)
        elif kind == "user" and not gemini.text_in(content).lstrip().startswith(("/", "?")):  # commands are not sent
            ids = [as_dict(part.get("functionResponse")).get("id") for part in content]
            if kept := [part for part, own in zip(content, ids, strict=True) if not own or str(own) not in answered]:
                events.append(Message(DIALECT, gemini.message("user", kept)))
    return events


def _response(record: Json, content: list[Json]) -> Iterator[Message]:
    calls = calls_in(record)
    if not any(part.get("thought") for part in content) and isinstance(thoughts := record.get("thoughts"), list):
        told = (f"{shapes.text(t.get('subject'))}\n{shapes.text(t.get('description'))}" for t in map(as_dict, thoughts))
        content = [*({"text": text.strip(), "thought": True} for text in told), *content]
    if not any("functionCall" in part for part in content):
        content = [*content, *({"functionCall": call} for call in calls)]
    meta: Json = {key: record[key] for key in ("id", "model", "tokens") if key in record}
    yield Message(DIALECT, gemini.message("assistant", content), meta=meta or None)
    if results := [part for call in calls for part in _result(call)]:
        yield Message(DIALECT, gemini.message("user", results))


def _result(call: Json) -> list[Json]:
    """The call's answer under the call's own id, and then any files that came with it."""
    if not (given := gemini.listed(call.get("result"))):
        return []
    # A patch gives each call the answers of all that ran beside it.
    answers = [as_dict(part["functionResponse"]) for part in given if "functionResponse" in part]
    answer = next((each for each in answers if each.get("id") == call.get("id")), answers[0] if answers else None)
    body = answer.get("response") if answer else {"output": gemini.text_in(given)}
    if call.get("status") in ("error", "cancelled") and not as_dict(body).get("error"):
        body = {"error": as_dict(body).get("output") or body}
    own = {"id": call.get("id"), "name": call.get("name"), "response": body, "parts": answer and answer.get("parts")}
    return [{"functionResponse": own}, *(part for part in given if "inlineData" in part)]
