"""`Memory`: every operation on a store. Each imports what it needs, since a prompt waits for this module."""

from __future__ import annotations

import math
import os
import sqlite3
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import tapehead
from tapehead.engine import StrPath
from tapehead.memory import database, frames, home, indexing, injection, rows, search
from tapehead.memory.handover import Handover
from tapehead.memory.injection import Piece
from tapehead.memory.item import KINDS, Item, RefusedError, Source, frame_of, memory_id, storable

if TYPE_CHECKING:
    import threading

    from tapehead.memory.budget import Budget
    from tapehead.memory.worker import Round

T = TypeVar("T")

TEXT_SIZE_MAX = 1 << 20  # characters in a memory
ONE_OFF_SECONDS = 30 * 86400.0
# How long each may index before it leaves the rest to the next hook, recall or worker.
_PROMPT_SECONDS = 0.05
_REMEMBER_SECONDS = 0.25
_HOOK_SECONDS = 2.0


class Memory:
    """A store of memories and transcripts; `root` defaults to the store that the commands use.

    It holds nothing open, and any number of threads and processes may use one store. A tape that cannot be
    read costs only its own items, and is told to `on_warning`, by default as a `TapeWarning`.
    """

    def __init__(
        self,
        root: StrPath | None = None,
        *,
        on_warning: Callable[[str], object] | None = None,
        progress: indexing.Progress = indexing.no_progress,
    ) -> None:
        self.root = home.find_home() if root is None else os.path.abspath(root)
        self.progress = progress
        self._warn = on_warning or partial(warnings.warn, category=tapehead.TapeWarning)

    def __repr__(self) -> str:
        return f"Memory({self.root!r})"

    def exists(self) -> bool:
        """Whether the store's folder does. Only writing makes it."""
        return os.path.exists(self.root)

    def remember(
        self, text: str, *, kind: str = "note", supersedes: str | None = None, session: str | None = None
    ) -> Item:
        """Record a memory; it is on the disk when this returns. `session` defaults to the harness's id."""
        if kind not in KINDS:
            raise RefusedError(f"a memory's kind is decision, fix or note, not {kind!r}.")
        if not text.strip():
            raise RefusedError("there is nothing to remember: the text is empty.")
        if len(text) > TEXT_SIZE_MAX:
            raise RefusedError(f"a memory holds at most {TEXT_SIZE_MAX:,} characters. Remember where the text is.")
        older = None if supersedes is None else self._find(supersedes).source.frame
        session = home.session_id(session)
        record = frames.Remember(kind, storable(text), session and storable(session), older)  # type: ignore[arg-type]
        with self._writing() as tape:
            frame = tape[frames.append(tape, record)]
        self._index_memories()
        return Item(memory_id(frame.seq), kind, record.text, record.session, frame.time, Source(tape.path, frame.seq))

    def recall(self, query: str, *, limit: int = 10, semantic: bool = True) -> list[Item]:
        """The memories and passages that best match a text. `semantic=False` never loads a model."""
        if limit < 1:
            raise RefusedError(f"the limit must be 1 or more, not {limit}.")
        query, limit = storable(query), min(limit, 1 << 31)

        def work(db: sqlite3.Connection) -> list[Item]:
            find: search.Search = search.search
            if semantic and query.strip() and (model := database.setting(db, "model")):
                from tapehead.memory import vectors

                find = vectors.searcher(db, model, self._warn)
            with database.transaction(db, write=False):
                hits = find(db, query, limit)
                return [item for hit in hits for item in rows.select(db, self.root, "items.id = ?", hit.row)]

        return self._read(work)

    def handover(self, *, session: str | None = None, since: float | None = None) -> Handover:
        """What a session did, by default the harness's current one; or what all did `since` a Unix time."""
        from tapehead.memory import gathering

        if since is not None:
            if session is not None:
                raise RefusedError("a handover is of a session or of a time, not both.")
            return self._read(lambda db: gathering.of_window(db, self.root, since), warnings_of=Handover.warnings)
        if (found := home.session_id(session)) is None:
            raise RefusedError(
                f"there is no session id: none of {', '.join(home.session_variables())} is set. "
                "Give --session-id, or --since for every session's work in a window of time."
            )
        return self._read(
            lambda db: gathering.of_session(db, self.root, storable(found)), warnings_of=Handover.warnings
        )

    def budget(self, *, prompt: str | None = None, tape: StrPath | None = None, session: str | None = None) -> Budget:
        """What the hooks would inject. `prompt` defaults to the newest request or memory in the store."""
        from tapehead.memory import budget

        context = [] if tape is None else budget.context(os.fspath(tape))
        start = self._session_start(None)
        sample = (
            self._read(lambda db: rows.newest_text(db, self.root), _HOOK_SECONDS, quiet=True)
            if prompt is None
            else prompt
        )
        recalled = self._prompt(sample, home.session_id(session))
        return budget.Budget(
            budget.Cost(context + budget.injected(start, "decisions", "handover")),
            budget.Cost(context + budget.injected(recalled, "recall")),
            sample,
        )

    def compact(self, *, older_than: float = ONE_OFF_SECONDS) -> list[Item]:
        """The memories that `archive` would take out of recall, each with its `reason`. Nothing changes."""
        from tapehead.memory.compaction import candidates

        def work(db: sqlite3.Connection) -> list[Item]:
            restored = {frame for (frame,) in db.execute("SELECT frame FROM items WHERE tape = 0 AND restored")}
            memories = list(rows.memories(db, self.root, "archived IS NULL"))
            return list(candidates(memories, restored, time.time() - older_than))

        return self._read(work, only_memories=True)

    def archive(self, *, older_than: float = ONE_OFF_SECONDS) -> list[Item]:
        """Take `compact`'s candidates out of recall, handovers and hooks. They stay on the tape."""
        if found := self.compact(older_than=older_than):
            self._record(*(frames.Archive(item.source.frame, str(item.reason)) for item in found))
        return found

    def archived(self) -> list[Item]:
        return self._read(lambda db: list(rows.memories(db, self.root, "archived IS NOT NULL")), only_memories=True)

    def restore(self, id: str) -> Item:
        """Bring an archived memory back. `compact` leaves it alone from then on, unless it is superseded."""
        item = self._find(id)
        if item.reason is None:
            raise RefusedError(f'{id} is not archived. "tapehead compact --archived" lists the memories that are.')
        self._record(frames.Restore(item.source.frame))
        return item._replace(reason=None)

    def keep(self, transcript: StrPath, *, session: str | None = None) -> str:
        """Import what is new in a transcript, and return its tape's path. `session` is the harness's id for it."""
        from tapehead.memory.transcript import identify
        from tapehead.transcripts import format_named, import_into

        os.stat(transcript)  # before a store is made for nothing
        home.prepare(self.root)
        store = tapehead.Store(self.root)
        imported = import_into(transcript, store, lock_timeout=frames.LOCK_SECONDS)
        path = imported.tape
        for child in format_named(imported.format).subagents(os.fspath(transcript)):
            if child.stem not in store or child.stat().st_mtime + 2 > store.path(child.stem).stat().st_mtime:
                import_into(child, store, lock_timeout=frames.LOCK_SECONDS)
        name = os.path.basename(path)
        with tapehead.open(path) as tape:
            own = identify(tape).session
        linked = self._read(lambda db: rows.linked(db, name), _HOOK_SECONDS, quiet=True)
        if session and storable(session) != (linked or own):
            self._record(frames.Link(name, storable(session)))
        return path

    def hook(self, event: dict[str, Any]) -> dict[str, Any] | None:
        """Serve one event of a harness, and return what the hook prints, if anything."""
        name, given, prompt, transcript = (
            value if isinstance(value := event.get(key), str) else ""
            for key in ("hook_event_name", "session_id", "prompt", "transcript_path")
        )
        session, pieces = home.session_id(given), list[Piece]()
        resumed = name == "SessionStart" and event.get("source") in ("resume", "compact")
        # A session that was killed ran no Stop hook for its last turn.
        if transcript and (resumed or name in ("Stop", "PreCompact", "SessionEnd")):
            try:
                self.keep(os.path.expanduser(transcript), session=session)
            except (tapehead.TapeError, OSError) as error:
                self._warn(str(error))
        if name == "SessionStart":
            pieces = self._session_start(storable(session) if resumed and session else None)
        elif name == "UserPromptSubmit":
            pieces = self._prompt(prompt, session)
        if not pieces:
            return None
        return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": injection.joined(pieces)}}

    def set_model(self, model: StrPath | None) -> None:
        """Choose the embedding model: a folder, or a name on the Hugging Face hub. None turns embeddings off."""
        from tapehead.memory import embedder

        name = None if model is None else os.path.abspath(model) if os.path.isdir(model) else os.fspath(model)
        if name is not None:
            embedder.load(name, download=True)
        if self._read(lambda db: database.setting(db, "model"), only_memories=True, quiet=True) != (name or ""):
            self._record(frames.Model(name))

    def work(self) -> Round:
        """Run each of the worker's jobs once."""
        from tapehead.memory import worker

        return worker.run_once(self)

    def watch(self, *, stop: threading.Event | None = None, poll: float = 2.0) -> Iterator[Round]:
        """Run the jobs now and whenever the store changes, until `stop` is set."""
        from tapehead.memory import worker

        return worker.rounds(self, stop, poll)

    def _read(
        self,
        work: Callable[[sqlite3.Connection], T],
        seconds: float = math.inf,
        *,
        only_memories: bool = False,
        quiet: bool = False,
        warnings_of: Callable[[T], dict[str, str]] = lambda _: {},
    ) -> T:
        """Run `work` on an index that has every memory, and the transcripts that `seconds` allow.

        A tape gets one warning: the one that `warnings_of` finds in the result, or else the index's own.
        """

        def synced(db: sqlite3.Connection) -> tuple[T, dict[str, str]]:
            indexing.sync_memories(db, self.root)
            if not only_memories:
                indexing.sync(db, self.root, time.monotonic() + seconds, self.progress)
            return work(db), indexing.problems(db, self.root)

        if not self.exists():
            return database.use_temporary(work)
        try:
            result, problems = database.use(self.root, synced, renew=True)
        except database.UnusableError as error:
            result, problems = database.use_temporary(synced)
            problems[home.INDEX] = f"{error} The tapes were read instead."
        for problem in () if quiet else (problems | warnings_of(result)).values():
            self._warn(problem)
        return result

    def _session_start(self, resumed: str | None) -> list[Piece]:
        from tapehead.memory import gathering

        def work(db: sqlite3.Connection) -> tuple[Handover, list[Piece]]:
            handover = gathering.for_session_start(db, self.root, resumed)
            return handover, injection.session_start(db, self.root, handover)

        return self._read(work, _HOOK_SECONDS, warnings_of=lambda found: found[0].warnings())[1]

    def _prompt(self, text: str, session: str | None) -> list[Piece]:
        def work(db: sqlite3.Connection) -> list[Piece]:
            deadline = time.monotonic() + _PROMPT_SECONDS
            if not indexing.sync_memories(db, self.root, deadline):
                return []  # what is unread might archive or supersede a hit
            if indexing.has_new_tapes(db, self.root):
                with suppress(sqlite3.OperationalError):  # busy: another process is indexing them
                    indexing.sync(db, self.root, deadline)
            with database.transaction(db, write=False):
                return injection.prompt(db, self.root, storable(text), session)

        try:
            return database.use(self.root, work, renew=False, wait=_REMEMBER_SECONDS)
        except database.UnusableError:
            return []

    def _find(self, id: str) -> Item:
        found = self._read(
            lambda db: list(rows.memories(db, self.root, "frame = ?", frame_of(id))), only_memories=True, quiet=True
        )
        if not found:
            raise RefusedError(f'has no memory {id!r}. "tapehead recall" shows ids, such as m12.', self.root)
        return found[0]

    def _writing(self) -> tapehead.Writer:
        tape = frames.writing(self.root)
        if tape.repaired:
            self._warn(f"{tape.path}: closed a torn tail that held {tape[-1].json()['frames']} whole frames.")
        return tape

    def _record(self, *records: frames.Record) -> None:
        with self._writing() as tape:
            for record in records:
                frames.append(tape, record)
        self._index_memories()

    def _index_memories(self) -> None:
        """A head start for the prompt hook. The tape has the frames, so failing here loses nothing."""
        deadline = time.monotonic() + _REMEMBER_SECONDS
        with suppress(database.UnusableError):
            database.use(
                self.root,
                lambda db: indexing.sync_memories(db, self.root, deadline),
                renew=True,
                wait=_REMEMBER_SECONDS,
            )
