"""A session for the OpenAI Agents SDK. spec/adapters.md has the frames."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, TypeVar

from tapehead import Frame, Reader
from tapehead.adapters.tapes import LOCK_TIMEOUT, Durability, Tapes
from tapehead.adapters.threads import in_thread
from tapehead.adapters.writers import append_all
from tapehead.engine import StrPath
from tapehead.extras import require
from tapehead.format import jsontext

require("agents", "openai-agents")

from agents import SessionSettings, TResponseInputItem  # noqa: E402
from agents.memory import SessionABC, await_session_mutation  # noqa: E402

__all__ = ["TapeSession"]

_ITEM, _CUT = "openai-agents.item", "openai-agents.cut"
_SKIP_MAX = 256  # past this many removed frames, seeking beats reading through them

T = TypeVar("T")


class TapeSession(SessionABC):
    """A conversation's items on one tape in the folder `root`. It answers as `SQLiteSession` does.

    Tasks, threads and processes may share a session.
    """

    session_settings: SessionSettings | None

    def __init__(
        self,
        session_id: str,
        root: StrPath,
        *,
        session_settings: SessionSettings | dict[str, Any] | None = None,
        durability: Durability = "flush",
        lock_timeout: float = LOCK_TIMEOUT,
        mirror: StrPath | None = None,
    ) -> None:
        if not isinstance(session_id, str):
            raise TypeError(f"session_id must be a str, not {type(session_id).__name__}")
        self.session_id = session_id
        if not isinstance(session_settings, SessionSettings):
            session_settings = SessionSettings().resolve(session_settings)
        self.session_settings = session_settings
        self._tapes = Tapes(root, durability, lock_timeout, mirror)

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The last `limit` items, oldest first. A negative limit is none, as in SQLite."""
        if limit is None and self.session_settings is not None:
            limit = self.session_settings.limit
        # A runner that learns the limit, even through a wrapper, drops the outputs whose calls it cut off.
        if window := hasattr(self, "_take_history_window") and self._take_history_window():
            window.limit = limit

        def read() -> list[TResponseInputItem]:
            with self._tapes.reader(self.session_id) as tape:
                frames = islice(_newest_first(tape) if tape else (), None if (limit or 0) < 0 else limit)
                return [frame.json() for frame in frames][::-1]

        return await in_thread(read)

    _windowed_get_items = get_items

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Add all of the items or none."""
        if items:
            await self._change(lambda: self._append(items))

    async def pop_item(self) -> TResponseInputItem | None:
        return await self._change(self._pop)

    async def clear_session(self) -> None:
        """Remove the session's file."""
        await self._change(lambda: self._tapes.delete(self.session_id))

    def close(self) -> None:
        """Sync the tape and unlock it now, which otherwise happens once it is idle."""
        self._tapes.release(self.session_id)

    async def _atomic_replace_items(self, items: list[TResponseInputItem]) -> bool:
        """The SDK's compaction calls this in place of clearing and adding, where a crash would lose all."""
        if type(self) is not TapeSession:  # a subclass may change items on their way in
            return False
        await self._change(lambda: self._append(items, _cut(0)))
        return True

    async def _get_compaction_snapshot(self, limit: int, *, prune_prefix: object = None) -> Any:
        """The last items, and a way to replace some of them. Without it the SDK compacts only a whole history."""
        from agents.memory.session import _CompactionSnapshot  # only the SDKs that call this have it

        if type(self) is not TapeSession or prune_prefix is not None:  # a tape cannot drop its oldest items
            return None

        def newest(count: int) -> list[tuple[int, bytes]]:
            with self._tapes.reader(self.session_id) as tape:
                return [(frame.seq, frame.data) for frame in islice(_newest_first(tape) if tape else (), count)][::-1]

        found = await in_thread(lambda: newest(limit + 1))
        rows = found[-limit:]

        def replace(start: int, items: list[TResponseInputItem]) -> bool:
            if not (expected := rows[start:]) or self.session_id not in self._tapes:
                return False
            with self._tapes.writer(self.session_id) as tape:
                if [(f.seq, f.data) for f in islice(_newest_first(tape), len(expected))][::-1] != expected:
                    return False
                append_all(tape, [_cut(expected[0][0]), *_frames(items)])
                return True

        items = [jsontext.loads(data) for _, data in rows]
        return _CompactionSnapshot(items, len(found) <= limit, lambda *given: self._change(lambda: replace(*given)))

    async def _change(self, work: Callable[[], T]) -> T:
        return await await_session_mutation(self._tapes.in_order(self.session_id, work))

    def _append(self, items: list[TResponseInputItem], *first: tuple[str, bytes]) -> None:
        frames = [*first, *_frames(items)]
        with self._tapes.writer(self.session_id) as tape:
            append_all(tape, frames)

    def _pop(self) -> TResponseInputItem | None:
        if self.session_id not in self._tapes:
            return None
        with self._tapes.writer(self.session_id) as tape:
            if (last := next(_newest_first(tape), None)) is None:
                return None
            item: TResponseInputItem = last.json()
            append_all(tape, [_cut(last.seq)])
            return item


def _frames(items: list[TResponseInputItem]) -> list[tuple[str, bytes]]:
    return [(_ITEM, jsontext.dumps_coercing(item)) for item in items if item is not None]


def _cut(seq: int) -> tuple[str, bytes]:
    return _CUT, jsontext.dumps({"from": seq})


def _newest_first(tape: Reader) -> Iterator[Frame]:
    stop = len(tape)
    while stop:
        for frame in tape.replay(0, stop, kinds=(_ITEM, _CUT), reverse=True):
            if frame.seq >= stop:
                continue
            if frame.kind == _ITEM:
                yield frame
            elif (stop := frame.json()["from"]) < frame.seq - _SKIP_MAX:
                break
        else:
            return
