"""A session store for the Claude Agent SDK. spec/adapters.md has the frames."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from tapehead import Frame
from tapehead.adapters.states import State
from tapehead.adapters.tapes import LOCK_TIMEOUT, Durability, Tapes
from tapehead.adapters.threads import in_thread
from tapehead.engine import StrPath
from tapehead.extras import require
from tapehead.format import jsontext

require("claude_agent_sdk", "claude-agent")

from claude_agent_sdk import (  # noqa: E402
    SessionKey,
    SessionListSubkeysKey,
    SessionStore,
    SessionStoreEntry,
    SessionStoreListEntry,
    SessionSummaryEntry,
    fold_session_summary,
)

__all__ = ["TapeSessionStore"]

_ENTRY, _SUBENTRY, _DELETE = "claude-agent.entry", "claude-agent.subentry", "claude-agent.delete"
_UUID_WEIGHT = 128


class TapeSessionStore(SessionStore):
    """Each session, with its subagents, on one tape in the folder `root`.

    Tasks, threads and processes may share a store.
    """

    def __init__(
        self,
        root: StrPath,
        *,
        durability: Durability = "flush",
        lock_timeout: float = LOCK_TIMEOUT,
        mirror: StrPath | None = None,
    ) -> None:
        self._tapes = Tapes(root, durability, lock_timeout, mirror)

    async def append(self, key: SessionKey, entries: list[SessionStoreEntry]) -> None:
        """Add all of the entries or none, leaving out each whose `uuid` the transcript has already."""
        if entries:
            name, subpath = _name(key), _subpath(key)
            await self._tapes.in_order(name, lambda: self._append(name, subpath, entries))

    async def load(self, key: SessionKey) -> list[SessionStoreEntry] | None:
        return await in_thread(lambda: self._load(_name(key), _subpath(key)) or None)

    async def list_sessions(self, project_key: str) -> list[SessionStoreListEntry]:
        return await in_thread(lambda: list(self._sessions(project_key)))

    async def list_session_summaries(self, project_key: str) -> list[SessionSummaryEntry]:
        return await in_thread(lambda: list(self._summaries(project_key)))

    async def list_subkeys(self, key: SessionListSubkeysKey) -> list[str]:
        def read() -> list[str]:
            with self._tapes.reading(_name(key), _Uuids) as found:
                return [subpath for subpath in found[0].of if subpath is not None] if found else []

        return await in_thread(read)

    async def delete(self, key: SessionKey) -> None:
        """Remove the session's file, or with a `subpath`, record that this transcript is gone."""
        name, subpath = _name(key), _subpath(key)
        await self._tapes.in_order(name, lambda: self._delete(name, subpath))

    def close(self) -> None:
        """Sync the tapes and unlock them now, which otherwise happens once they are idle."""
        self._tapes.release()

    def _append(self, name: str, subpath: str | None, entries: list[SessionStoreEntry]) -> None:
        kind = _ENTRY if subpath is None else _SUBENTRY
        encoded = [
            (_uuid(e), jsontext.dumps_coercing(e if subpath is None else {"subpath": subpath, "entry": e}))
            for e in entries
        ]
        with self._tapes.writing(name, _Uuids) as (uuids, tape):
            stored, added, frames = uuids.of.get(subpath, ()), set(), []
            for uuid, data in encoded:
                if uuid is None or not (uuid in stored or uuid in added):
                    added.add(uuid)
                    frames.append((kind, data))
            uuids.commit(tape, frames)

    def _load(self, name: str, subpath: str | None) -> list[SessionStoreEntry]:
        with self._tapes.reader(name) as tape:
            if tape is None:
                return []
            if subpath is None:
                return [frame.json() for frame in tape.replay(kinds=_ENTRY)]
            entries: list[SessionStoreEntry] = []
            for frame in tape.replay(kinds=(_SUBENTRY, _DELETE)):
                if (record := frame.json())["subpath"] != subpath:
                    continue
                if frame.kind == _DELETE:
                    entries.clear()
                else:
                    entries.append(record["entry"])
            return entries

    def _delete(self, name: str, subpath: str | None) -> None:
        if subpath is None:
            self._tapes.delete(name)
        elif name in self._tapes:
            with self._tapes.writing(name, _Uuids) as (uuids, tape):
                if subpath in uuids.of:
                    uuids.commit(tape, [(_DELETE, jsontext.dumps({"subpath": subpath}))])

    def _names(self, project_key: str) -> Iterator[tuple[str, str]]:
        prefix = _name({"project_key": project_key, "session_id": ""})
        return ((name, name[len(prefix) :]) for name in self._tapes.names() if name.startswith(prefix))

    def _sessions(self, project_key: str) -> Iterator[SessionStoreListEntry]:
        for name, session_id in self._names(project_key):
            with self._tapes.passing_over_faults(), self._tapes.reader(name) as tape:
                if tape and (last := next(tape.replay(kinds=_ENTRY, reverse=True), None)):
                    yield {"session_id": session_id, "mtime": _milliseconds(last)}

    def _summaries(self, project_key: str) -> Iterator[SessionSummaryEntry]:
        for name, session_id in self._names(project_key):
            with self._tapes.passing_over_faults(), self._tapes.reading(name, _Summary) as found:
                if found and (summary := found[0].summary):
                    yield {**deepcopy(summary), "session_id": session_id}


class _Uuids(State):
    """The entries' uuids, by subpath. The main transcript's is None."""

    kinds = (_ENTRY, _SUBENTRY, _DELETE)

    def __init__(self) -> None:
        self.of: dict[str | None, set[str | None]] = {}

    def apply(self, frame: Frame) -> None:
        record = frame.json()
        if frame.kind == _DELETE:
            self.of.pop(record["subpath"], None)
            return
        subpath, entry = (None, record) if frame.kind == _ENTRY else (record["subpath"], record["entry"])
        self.of.setdefault(subpath, set()).add(_uuid(entry))
        self.weight += _UUID_WEIGHT


class _Summary(State):
    """Never stored: a summary cuts the first prompt short, and scrub would not find half of a secret."""

    kinds = (_ENTRY,)
    summary: SessionSummaryEntry | None = None

    def apply(self, frame: Frame) -> None:
        self.summary = fold_session_summary(self.summary, {"project_key": "", "session_id": ""}, [frame.json()])
        self.summary["mtime"] = _milliseconds(frame)


def _name(key: SessionListSubkeysKey) -> str:
    return key["project_key"].replace("%", "%25").replace("/", "%2f") + "/" + key["session_id"]


def _subpath(key: SessionKey) -> str | None:
    if (subpath := key.get("subpath")) == "":
        raise ValueError("a subpath must not be empty. Leave it out for the main transcript.")
    return subpath


def _uuid(entry: Any) -> str | None:
    if not isinstance(entry, dict):
        raise TypeError(f"an entry must be a dict, not {type(entry).__name__}")
    uuid = entry.get("uuid")
    return uuid if uuid and isinstance(uuid, str) else None


def _milliseconds(frame: Frame) -> int:
    return int(frame.time * 1000)
