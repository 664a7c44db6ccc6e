"""`Memory`, the one object through which a program uses a store."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from tapehead import TapeWarning
from tapehead.engine import StrPath
from tapehead.format import encodable, jsontext
from tapehead.memory import hooks, index, memories
from tapehead.memory.handover import Handover, hand_over
from tapehead.memory.home import Home, Progress, no_progress
from tapehead.memory.item import Item
from tapehead.memory.location import find_home, register_store

if TYPE_CHECKING:
    from tapehead.memory.worker import Round

ONE_OFF_SECONDS = 30 * 86400.0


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
        progress: Progress = no_progress,
    ) -> None:
        self.root = find_home() if root is None else os.path.abspath(root)
        self._is_default = root is None
        self.progress = progress
        self._warn = on_warning or partial(warnings.warn, category=TapeWarning)

    def __repr__(self) -> str:
        return f"Memory({self.root!r})"

    @property
    def _home(self) -> Home:
        return Home(self.root, self._warn, self.progress)

    def exists(self) -> bool:
        """Whether the store's folder does. Only writing makes it."""
        return self._home.exists()

    def remember(
        self, text: str, *, kind: str = "note", supersedes: str | None = None, session: str | None = None
    ) -> Item:
        """Record a memory; it is on the disk when this returns. `session` defaults to the harness's id."""
        item = memories.remember(self._home, text, kind, supersedes, session)
        if self._is_default:
            register_store(self.root)
        return item

    def recall(
        self,
        query: str,
        *,
        limit: int = 10,
        semantic: bool = True,
        since: float | None = None,
        until: float | None = None,
        session: str | None = None,
    ) -> list[Item]:
        """The memories and passages that best match a text. `semantic=False` never loads a model.

        `since` and `until` are Unix times, and `session` keeps one session's items alone.
        """
        within = index.Within(since, until, encodable(session) if session else None)
        return memories.recall(self._home, query, limit, semantic, within)

    def around(self, id: str, *, count: int = 3) -> list[Item]:
        """The item of an id, with `count` passages before it and after it. A hook's short id will do."""
        return memories.around(self._home, id, count)

    def handover(
        self, *, session: str | None = None, since: float | None = None, until: float | None = None
    ) -> Handover:
        """What a session did, by default the harness's current one; or what all did `since` a Unix time."""
        if since is None:
            hooks.keep_if_running(self._home, session)
        return hand_over(self._home, session, since, until)

    def budget(
        self, *, prompt: str | None = None, tape: StrPath | None = None, session: str | None = None
    ) -> hooks.Budget:
        """What the hooks would inject. `prompt` defaults to the newest request or memory in the store."""
        return hooks.measure(self._home, prompt, None if tape is None else os.fspath(tape), session)

    def compact(self, *, older_than: float = ONE_OFF_SECONDS) -> list[Item]:
        """The memories that `archive` would take out of recall, each with its `reason`. Nothing changes."""
        return memories.compact(self._home, older_than)

    def archive(self, *, older_than: float = ONE_OFF_SECONDS) -> list[Item]:
        """Take `compact`'s candidates out of recall, handovers and hooks. They stay on the tape."""
        return memories.archive(self._home, older_than)

    def archived(self) -> list[Item]:
        """The memories that `archive` has taken out, newest first, each with its `reason`."""
        return index.read(self._home, lambda found: found.memories(archived=True), only_memories=True)

    def restore(self, id: str) -> Item:
        """Bring an archived memory back. `compact` leaves it alone from then on, unless it is superseded."""
        return memories.restore(self._home, id)

    def keep(self, transcript: StrPath, *, session: str | None = None) -> str:
        """Import what is new in a transcript, and return its tape's path. `session` is the harness's id for it."""
        tape = hooks.keep(self._home, os.fspath(transcript), session)
        if self._is_default:
            register_store(self.root)
        return tape

    def hook(self, event: dict[str, Any], *, keep_only: bool = False) -> dict[str, Any] | None:
        """Serve one event of a harness, and return what the hook prints, if anything. `keep_only` injects nothing."""
        return hooks.serve(self._home, hooks.Event.of(event), keep_only=keep_only)

    def set_model(self, model: StrPath | None) -> None:
        """Choose the embedding model: a folder, or a name on the Hugging Face hub. None turns embeddings off."""
        memories.set_model(self._home, None if model is None else os.fspath(model))

    def work(self) -> Round:
        """Run each of the worker's jobs once."""
        from tapehead.memory import worker  # the prompt hook does without it

        return worker.run_once(self._home, self)

    def watch(self, *, stop: threading.Event | None = None, poll: float = 2.0) -> Iterator[Round]:
        """Run the jobs now and whenever the store changes, until `stop` is set."""
        from tapehead.memory import worker

        return worker.rounds(self.root, self.work, stop, poll)


def serve_hook(data: bytes, on_warning: Callable[[str], object], *, keep_only: bool = False) -> bytes:
    """From a hook's standard input to its standard output. The store is that of the folder which the event names."""
    event = hooks.Event.of(fields := hooks.read_fields(data))
    root = find_home(event.cwd, starting=event.name == "SessionStart" and event.source in ("", "startup"))
    reply = Memory(root, on_warning=on_warning).hook(fields, keep_only=keep_only)
    register_store(root)
    hooks.note_run(root, event)
    return jsontext.dumps(reply) + b"\n" if reply else b""
