"""What a transcript format must say, and the general answers that hold where it says nothing."""

import glob
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from tapehead import Reader
from tapehead.engine import disk
from tapehead.messages import Event, Json, clean
from tapehead.transcripts.parts import PLAIN
from tapehead.transcripts.records import as_dict, as_text

_WRITES = re.compile(r"edit|write|create|patch|insert|replace|delete|remove|append|save", re.IGNORECASE)
_PATH_KEYS = ("file_path", "filePath", "path", "notebook_path", "filename", "file_name", "file")
_PATCH_KEYS = ("input", "patch", "patchText")
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.MULTILINE)
_MISTYPED = re.compile(r"/[a-z]*|exit|quit")  # meant for the harness, and sent to the model
EXIT_STATUS = re.compile(r"^(?:Exit code:?|(?:Process|Command) exited with code) (-?\d{1,9})$", re.MULTILINE)


class SessionInfo(msgspec.Struct):
    """What a transcript says of its session. What it does not say is empty."""

    id: str = ""
    subagent: bool = False  # then `id` is that of the session that started it
    folder: str = ""
    branch: str = ""
    own: str = ""  # the transcript's own id, if others may name it
    forked_from: str = ""  # the id of the session that it is a fork of


class Base(msgspec.Struct):
    """The beginning of another transcript, which this one goes on from."""

    id: str
    stop: int  # the position of that one's first record that is not inherited


class Link(msgspec.Struct, gc=False):
    """A record's place in its conversation. A record without one just follows the record before it."""

    id: str = ""  # a later record with this id is a copy, and counts for nothing
    parent: str | None = None  # the id of the record that it follows, or "" if it is the first of its conversation
    step: bool = True  # it begins a prompt or a response. Only whole steps are taken back
    response: str = ""  # records in a row that share this are one step
    aside: bool = False  # it is no message: others may name it as their parent, but it takes nothing back
    subagent: bool = False  # among its parent's records, it is no part of the context
    replaces: bool = False  # it is no copy of an earlier record with its id, but takes that one's place
    undo_from: str = ""  # it takes back the record with this id, and all after it
    undo_steps: int = 0  # it takes back this many steps
    stands_for: tuple[str, ...] = ()  # more ids that name this record from now on


class Action(msgspec.Struct):
    """What a call does if it succeeds."""

    command: str = ""  # for a shell
    files: list[str] = []  # that it changes. What a shell command writes cannot be told
    tasks: dict[str, tuple[str, str]] | None = None  # each task's text and status, if it sets the whole list
    task_status: tuple[str, str] | None = None  # one task's id, and its new status
    plan: str = ""
    process: str | None = None  # the id of the running command that it goes on with
    patch: str = ""  # the text in which it spells out its changes, after "*** Begin Patch"


class Outcome(msgspec.Struct):
    """How a call ended."""

    output: str  # without what the harness wrapped it in
    failed: bool = False
    status: int | None = None  # a command's exit status
    process: str | None = None  # the id under which the command runs on
    refusal: str | None = None  # the user's reason, perhaps empty, if they would not let the call run
    task: tuple[str, str] | None = None  # the id and the text of a task that it added
    interrupted: bool = False  # it was stopped, and may have run


class Usage(msgspec.Struct):
    """The tokens of one response. No token is in two of the counts."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0
    model: str = ""
    response: str = ""  # names it among all sessions. Where records share this, only the last one counts


class Hooks(msgspec.Struct):
    """How a harness is told to run `tapehead hook`."""

    file: str  # in the harness's folder, the user's or a project's
    events: tuple[str, ...] = ("SessionStart", "UserPromptSubmit", "Stop", "PreCompact", "SessionEnd")
    timeouts: dict[str, int] = {}  # in seconds, for the events whose default is too short
    advice: str = ""  # what the user must still do once the hook is installed
    repository_file: str = ""  # read at the repository's root from any subfolder or worktree, where `file` is not


class Format:
    """A transcript format. A subclass sets `name` and `dialect`, and overrides `recognises` and `events`.

    The rest is optional. This class itself reads plain JSONL, and the sessions that no harness wrote.
    """

    name = PLAIN  # part of each frame's kind, so it can never change
    dialect = ""  # of the messages that `events` gives
    roles: tuple[str, ...] = ()  # all that `role` may answer
    types_with_roles: tuple[str | None, ...] = ()  # an import may skip `role` for a record with any other "type"
    document_key = ""  # a key that marks a JSON document as one with this format's records inside
    file_name = ""  # without its suffixes, if every session's file has the same. The session's id is then the key
    # A TypedDict of the keys that `link` reads. With it, finding the live branch skips the rest of each line.
    link_keys: Any = None
    unlinked: re.Pattern[bytes] | None = None  # a line that starts like this has no link, and is not parsed for one
    eventless: re.Pattern[bytes] | None = None  # the same, for events
    # Tags around text that the user did not type. The second keeps what the hooks inject from being recalled again.
    notice_tags: tuple[str, ...] = ("system-reminder", "tapehead-memory")

    folder = ""  # where the program keeps its files, from the user's home
    folder_variable = ""  # the environment variable that moves that folder
    transcripts_folder = ""  # within it
    transcript_patterns: tuple[str, ...] = ()  # globs, within that
    session_variables: tuple[str, ...] = ()  # that give the session's id to the commands that the agent runs
    hooks: Hooks | None = None

    def recognises(self, record: Json) -> bool:
        """Whether the record is one that only this format has."""
        return False

    def role(self, record: Json, *, leading: bool) -> str:
        """The record's role, if any: "compact" for a Compaction and "setup" for a Configure.

        It goes into the frame's kind, so that a session opens without reading every line. `leading` says that no
        record comes before this one.
        """
        return ""

    def events(self, record: Json, tape: Reader, seq: int) -> list[Event]:
        """What the record at frame `seq` means. The answer may depend on earlier frames, but on no later one."""
        return []

    def link(self, record: Json) -> Link | None:
        """For a format in which records are taken back, replaced or written again."""
        return None

    def line_events(self, found: list[Json], role: str, tape: Reader, seq: int) -> list[Event]:
        """The events of a frame's records. `role` is the one in the frame's kind."""
        return [event for record in found for event in self.events(record, tape, seq)]

    def session(self, record: Json, key: str) -> SessionInfo:
        """What one of the first records says of the session. `key` is the file's name without its suffixes."""
        return SessionInfo(folder=as_text(record.get("cwd")))

    def started_by(self, source: str) -> str:
        """The id of the session whose subagent wrote the file at this path, where no record tells it."""
        return ""

    def base(self, record: Json) -> Base | None:
        """What the first record says that the transcript inherits."""
        return None

    def position(self, record: Json) -> int | None:
        """The record's number, as a Base counts."""
        return None

    def usage(self, record: Json) -> Usage | None:
        return None

    def usages(self, records: Iterable[Json]) -> Iterator[Usage]:
        """The usage in a whole transcript, for a format in which one record does not tell it all.

        Each is given before the next record is taken, and gets the time of the last record taken.
        """
        return filter(None, map(self.usage, records))

    def title(self, records: Iterable[Json]) -> str:
        """The name that the user or the harness gave to the session, if any."""
        return ""

    def typed(self, text: str) -> str:
        """The part of a user-role text that the user wrote for the model."""
        text = self.without_notices(text)
        return "" if _MISTYPED.fullmatch(text) else text

    def without_notices(self, text: str) -> str:
        kept, position, unclosed = [], 0, set()
        for found in re.finditer(f"<({'|'.join(self.notice_tags)})(?: [^<>]{{0,200}})?>", text):
            if found.start() < position or found[1] in unclosed:
                continue
            end = text.find(f"</{found[1]}>", found.end())
            if end < 0:
                unclosed.add(found[1])
                continue
            kept.append(text[position : found.start()])
            position = end + len(f"</{found[1]}>")
        return ("".join(kept) + text[position:]).strip()

    def action(self, name: str, arguments: Any) -> Action:
        """What a call of this tool does, judged by the names that most agents' tools have in common."""
        given = as_dict(arguments)
        path = next(filter(None, (as_text(given.get(key)) for key in _PATH_KEYS)), "")
        action = Action("" if path else _command(given), plan=clean(as_text(given.get("plan"))))
        if patch := _patch(arguments):
            action.patch, action.files = clean(patch), [clean(path.strip()) for path in _PATCHED.findall(patch)]
        elif path and _WRITES.search(name) and given.get("command") != "view":
            action.files = [clean(path)]
        if isinstance(listed := given.get("todos", given.get("plan")), list):
            action.tasks = {
                str(number): (as_text(task.get("content") or task.get("step")), as_text(task.get("status")))
                for number, task in enumerate(map(as_dict, clean(listed)))
            }
        return action

    def outcome(self, name: str, text: str, error: bool) -> Outcome:
        """How a call of this tool ended, from its result's text and error flag."""
        if error or text.startswith("Error:"):
            told = EXIT_STATUS.search(text)
            return Outcome(EXIT_STATUS.sub("", text), True, int(told[1]) if told else None)
        return Outcome(text)

    def home(self) -> str:
        """The program's folder for this user."""
        return os.path.abspath(os.environ.get(self.folder_variable) or os.path.expanduser(f"~/{self.folder}"))

    def transcripts_root(self) -> str:
        """The folder under which the program keeps this user's transcripts."""
        return os.path.join(self.home(), self.transcripts_folder)

    def transcripts(self) -> list[str]:
        """Every transcript that the program has for this user."""
        root = glob.escape(self.transcripts_root())
        found = (path for pattern in self.transcript_patterns for path in disk.matching(os.path.join(root, pattern)))
        return [os.path.normpath(path) for path in found]

    def side_folder(self, transcript: str) -> str:
        """The folder, if any, in which the program keeps more of this transcript's session."""
        return ""

    def place(self, session: SessionInfo, folder: str, source: str, first: Json) -> str:
        """Where a transcript must lie in `transcripts_folder` to be resumed in the project `folder`.

        `source` is the path that it was imported from, and `first` is its first record.
        """
        return ""

    def resume_command(self, session: str, transcript: str) -> list[str]:
        return []

    def resumed_session(self) -> str:
        """For a hook: the session that the running program was told to resume or fork, if that can be told."""
        return ""

    def subagents(self, transcript: str) -> Iterable[Path]:
        """The transcripts of the subagents that this transcript's session started."""
        return ()


def _command(arguments: Json) -> str:
    given = arguments.get("command") or arguments.get("cmd")
    if isinstance(given, list):
        words = [str(word) for word in given]
        given = words[2] if len(words) == 3 and words[1] in ("-c", "-lc") else shlex.join(words)
    return str(clean(as_text(given))).strip()


def _patch(arguments: Any) -> str:
    """A patch is all that a tool is given, one of its arguments, or a part of a command."""
    given = as_dict(arguments)
    command = given.get("command") or given.get("cmd")
    texts = [arguments, *map(given.get, _PATCH_KEYS), *(command if isinstance(command, list) else [command])]
    return next((text for text in map(as_text, texts) if "*** Begin Patch" in text), "")


def counts(usage: Any, *keys: str) -> list[int]:
    """The numbers under these keys, with 0 for any that is missing."""
    return [_count(as_dict(usage).get(key)) for key in keys]


def _count(value: Any) -> int:
    """A tool that rewrote the file may have made 12 into 12.0 or "12"."""
    try:
        return msgspec.convert(value or 0, int, strict=False)
    except (msgspec.ValidationError, UnicodeEncodeError):
        return 0
