"""Recording, finding and archiving memories. `Memory` documents each call."""

import os
import re
import time
from contextlib import suppress

from tapehead import Frame
from tapehead.engine import disk
from tapehead.extras import MissingExtraError
from tapehead.format import encodable
from tapehead.memory import embedder, frames, index
from tapehead.memory.home import MEMORIES, Home, session_id
from tapehead.memory.index import Index
from tapehead.memory.item import KINDS, Item, RefusedError, Source, check_times, frame_of, memory_id
from tapehead.memory.recalled import short_name
from tapehead.memory.session_ids import UnknownSessionError, is_shortened

TEXT_SIZE_MAX = 1 << 20  # characters in a memory
_INDEXING_SECONDS = 0.25  # after a write; what is left waits for the next hook, recall or worker
_EMBEDDED_BY_RECALL = 200
_BATCH = 25


def remember(home: Home, text: str, kind: str, supersedes: str | None, session: str | None) -> Item:
    if kind not in KINDS:
        raise RefusedError(f"a memory's kind is decision, fix or note, not {kind!r}.")
    if not text.strip():
        raise RefusedError("there is nothing to remember: the text is empty.")
    if len(text) > TEXT_SIZE_MAX:
        raise RefusedError(f"a memory holds at most {TEXT_SIZE_MAX:,} characters.", hint="Remember where the text is.")
    older = None if supersedes is None else _find(home, supersedes).source.frame
    session = own_session(home, session)
    new = frames.Remember(kind, encodable(text), session and encodable(session), older)  # type: ignore[arg-type]
    frame = record(home, new)
    source = Source(os.path.join(home.root, MEMORIES), frame.seq)
    return Item(memory_id(frame.seq), kind, new.text, new.session, frame.time, source)


def own_session(home: Home, given: str | None) -> str | None:
    """The id of the session that is asking. It may be a new one, so only the start of a harness's id is completed."""
    session = session_id(given)
    if session and session != session_id() and is_shortened(session):
        try:
            return index.read(home, lambda found: found.session_named(session), quiet=True)
        except UnknownSessionError:
            home.warn(f"no session has the id {session!r}, so it is taken for a new one.")
    return session


def record(home: Home, *records: frames.Record, lock_timeout: float | None = None) -> Frame:
    """Append to the memory tape, and return the last frame."""
    with frames.writing(home.root, lock_timeout) as tape:
        # The engine has already warned of a torn tail that held whole frames.
        if tape.repaired and not tape[-1].json()["frames"]:
            home.warn(f"{tape.path}: closed a torn tail that held no whole frame.")
        for each in records:
            frames.append(tape, each)
        last = tape[-1]
    # The records are safe on the tape, so an index that cannot take them now loses nothing.
    deadline = time.monotonic() + _INDEXING_SECONDS
    with suppress(index.UnusableError):
        index.use(home, lambda found: found.update_memories(deadline), wait=_INDEXING_SECONDS)
    return last


def recall(home: Home, query: str, limit: int, semantic: bool, within: index.Within) -> list[Item]:
    check_times(since=within.since, until=within.until)
    if limit < 1:
        raise RefusedError(f"the limit must be 1 or more, not {limit}.")

    def search(found: Index) -> list[Item]:
        wanted = within
        if within.session and within.session != session_id():
            wanted = within._replace(session=found.session_named(within.session))
        model = _ready_model(found) if semantic and query.strip() else None
        return found.search(encodable(query), min(limit, 1 << 31), wanted, model)

    return index.read(home, search)


def around(home: Home, id: str, count: int) -> list[Item]:
    if frame_of(id) is not None:
        return [_find(home, id)]
    name, frame = place.groups() if (place := re.fullmatch(r"(.+):([0-9]{1,18})(?:\.\w+)?", id)) else ("", "0")

    def work(found: Index) -> list[Item]:
        paths = (tape.path for tape in found.transcripts())
        named = (path for path in paths if name in (short_name(path), os.path.basename(path).removesuffix(".tape")))
        return next((found.around(path, int(frame), min(max(count, 0), 1 << 31)) for path in named), [])

    if items := index.read(home, work):
        return items
    raise RefusedError(f"has no item {id!r}.", home.root, hint="Give the id of a hit, such as m12 or 3fa9c01:57.")


def _ready_model(found: Index) -> embedder.Embedder | None:
    """The store's model, once it has embedded the newest texts. None if there is none on this machine."""
    if not (name := found.model()):
        return None
    try:
        model = embedder.load(name)
    except (MissingExtraError, embedder.ModelError) as error:
        found.home.warn(f"recall goes by words alone: {error}")
        return None
    lacking = found.unembedded(model)
    if lacking:
        with found.home.progress("Embedding", len(newest := lacking[:_EMBEDDED_BY_RECALL])) as advance:
            for start in range(0, len(newest), _BATCH):
                found.embed(model, batch := newest[start : start + _BATCH])
                advance(len(batch))
    if (left := len(lacking) - _EMBEDDED_BY_RECALL) > 0:
        found.home.warn(f'{left:,} passages are found only by their words until "tapehead worker --once" has run.')
    return model


def set_model(home: Home, model: str | None) -> None:
    if model is not None:
        model = os.path.abspath(model) if disk.is_folder(model) else model
        embedder.load(model, download=True)
    if index.read(home, Index.model, only_memories=True, quiet=True) != (model or ""):
        record(home, frames.Model(model))


def compact(home: Home, older_than: float) -> list[Item]:
    from tapehead.memory.compaction import candidates  # its patterns are slow to compile

    def work(found: Index) -> list[Item]:
        return list(candidates(found.memories(archived=False), found.restored_frames(), time.time() - older_than))

    return index.read(home, work, only_memories=True)


def archive(home: Home, older_than: float) -> list[Item]:
    if found := compact(home, older_than):
        record(home, *(frames.Archive(item.source.frame, str(item.reason)) for item in found))
    return found


def restore(home: Home, id: str) -> Item:
    item = _find(home, id)
    if item.reason is None:
        raise RefusedError(f"{id} is not archived.", hint='"tapehead compact --archived" lists the memories that are.')
    record(home, frames.Restore(item.source.frame))
    return item._replace(reason=None)


def _find(home: Home, id: str) -> Item:
    if item := index.read(home, lambda found: found.memory(frame_of(id)), only_memories=True, quiet=True):
        return item
    raise RefusedError(f"has no memory {id!r}.", home.root, hint='"tapehead recall" shows ids, such as m12.')
