"""The work that grows with the store. A job takes a Memory and returns a line about what it did."""

from __future__ import annotations

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from tapehead.engine import disk
from tapehead.extras import MissingExtraError
from tapehead.memory import database, home, indexing, rows

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from tapehead.memory.core import Memory

Job: TypeAlias = Callable[["Memory"], str]

ENTRY_POINTS = "tapehead.jobs"
_RERUN_SECONDS = 3600.0  # with no change to the store
_BATCH = 32

_JOBS: dict[str, Job] = {}


class Ran(NamedTuple):
    job: str
    message: str


class Round(NamedTuple):
    """One run of every job."""

    jobs: list[Ran]
    failures: list[Ran]

    @property
    def ok(self) -> bool:
        return not self.failures

    def to_json(self) -> dict[str, Any]:
        jobs, failures = ([ran._asdict() for ran in group] for group in self)
        return {"ok": self.ok, "jobs": jobs, "failures": failures}


def job(name: str) -> Callable[[Job], Job]:
    """Register a job in this process. A package does the same with an entry point in `tapehead.jobs`."""

    def register(function: Job) -> Job:
        _JOBS[name] = function
        return function

    return register


def run_once(memory: Memory) -> Round:
    from importlib.metadata import entry_points

    others: list[tuple[str, Job]] = [
        (entry.name, partial(_run_entry, entry)) for entry in entry_points(group=ENTRY_POINTS)
    ]
    done = Round([], [])
    for name, function in (*_JOBS.items(), *(other for other in others if other[0] not in _JOBS)):
        try:
            done.jobs.append(Ran(name, str(function(memory) or "done")))
        except (Exception, SystemExit) as error:
            done.failures.append(Ran(name, f"{type(error).__name__}: {error}"))
    return done


def _run_entry(entry: EntryPoint, memory: Memory) -> str:
    return str(entry.load()(memory) or "done")


def rounds(memory: Memory, stop: threading.Event | None, poll: float) -> Iterator[Round]:
    """Run the jobs whenever the store has changed. In between, only the files' sizes and times are read."""
    stop = stop or threading.Event()
    seen, due, backoff = None, 0.0, 0.0
    while not stop.is_set():
        state = {name: disk.stamp(status) for name, status in home.tapes(memory.root)}
        if (state, database.exists(memory.root)) != seen or time.monotonic() > due:
            done = run_once(memory)
            backoff = 0.0 if done.ok else min(2 * backoff or 30.0, _RERUN_SECONDS)
            seen, due = (state, database.exists(memory.root)), time.monotonic() + (backoff or _RERUN_SECONDS)
            yield done
        stop.wait(poll)


@job("search-index")
def search_index(memory: Memory) -> str:
    def work(db: sqlite3.Connection) -> str:
        before = rows.count(db)
        indexing.sync(db, memory.root, progress=memory.progress)
        (tapes,) = db.execute("SELECT count(*) FROM tapes WHERE bookmark IS NOT NULL").fetchone()
        count, problems = rows.count(db), indexing.problems(db, memory.root)
        if count != before:  # a search reads a piece of each term from every segment
            db.execute("INSERT INTO search (search, rank) VALUES ('merge', 2000)")
        held = " from ".join(f"{n:,} {noun}{'s' * (n != 1)}" for n, noun in ((count, "item"), (tapes, "tape")))
        return "; ".join([f"{held}, {max(0, count - before):,} new", *problems.values()])

    return database.use(memory.root, work, renew=True) if memory.exists() else "the store is empty"


@job("embedding-health")
def embedding_health(memory: Memory) -> str:
    from tapehead.memory import embedder, vectors

    use = partial(database.use, memory.root, renew=True)
    chosen, count = None, 0
    if memory.exists():
        chosen, count = use(lambda db: (database.setting(db, "model"), rows.count(db)))
    if chosen == "":
        return "embeddings are turned off"
    try:
        embedder.check_extra()
        if not count:
            return "nothing to embed"
        model = embedder.load(chosen or embedder.DEFAULT_MODEL, download=True)
    except MissingExtraError as error:
        return f"the semantic extra is absent, so recall goes by words alone: {error}"
    except embedder.ModelError as error:
        if chosen:
            raise
        return f"recall goes by words alone, for want of the default model: {error}"
    if chosen is None:
        memory.set_model(embedder.DEFAULT_MODEL)
    found, lacking = use(lambda db: (vectors.health(db, model), vectors.lacking(db, model)))
    # A connection for each batch, so that a scrub never waits long to remove the index.
    with memory.progress("Embedding", len(lacking)) as advance:
        for start in range(0, len(lacking), _BATCH):
            batch = lacking[start : start + _BATCH]
            use(partial(vectors.embed, embedder=model, rows=batch))
            advance(len(batch))
    if found.stale:
        use(vectors.drop_stale)
    told = f"{found.missing:,} missing, {found.stale:,} stale, {found.foreign:,} from another model"
    return f"{chosen or embedder.DEFAULT_MODEL}: {told}" + ("; all renewed" if any(found) else "")
