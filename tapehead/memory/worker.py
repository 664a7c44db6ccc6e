"""The work that grows with the store. A job takes a Memory and returns a line about what it did."""

import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from tapehead.engine import disk, index_path
from tapehead.extras import MissingExtraError
from tapehead.format import plural
from tapehead.memory import embedder, index, integrity, memories
from tapehead.memory.home import Home, tapes
from tapehead.memory.index import Index

Job: TypeAlias = Callable[[Any], str]

ENTRY_POINTS = "tapehead.jobs"
_RERUN_SECONDS = 3600.0  # with no change to the store
_BATCH = 64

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


def run_once(home: Home, memory: object) -> Round:
    """Run the built-in jobs on `home`, and the registered ones on `memory`, which is the Memory for it."""
    from importlib.metadata import EntryPoint, entry_points  # slow to import

    def run_entry(entry: EntryPoint) -> object:
        return entry.load()(memory)

    own: dict[str, Callable[[], object]] = {
        "search-index": partial(_search_index, home),
        "embedding-health": partial(_embedding_health, home),
    }
    own |= {name: partial(function, memory) for name, function in _JOBS.items()}
    entries = [entry for entry in entry_points(group=ENTRY_POINTS) if entry.name not in own]
    jobs: list[tuple[str, Callable[[], object]]] = [
        *own.items(),
        *((one.name, partial(run_entry, one)) for one in entries),
    ]
    if "integrity" not in dict(jobs):
        jobs.append(("integrity", partial(integrity.patrol, home.root)))
    done = Round([], [])
    for name, run in jobs:
        try:
            done.jobs.append(Ran(name, str(run() or "done")))
        except (Exception, SystemExit) as error:
            done.failures.append(Ran(name, f"{type(error).__name__}: {error}"))
    return done


def rounds(root: str, run: Callable[[], Round], stop: threading.Event | None, poll: float) -> Iterator[Round]:
    """Call `run` whenever the store has changed. In between, only the files' sizes and times are read."""
    stop = stop or threading.Event()
    seen, due, backoff = None, 0.0, 0.0
    while not stop.is_set():
        state = {name: disk.stamp(status) for name, status in tapes(root)}
        if (state, disk.is_file(index_path(root))) != seen or time.monotonic() > due:
            done = run()
            backoff = 0.0 if done.ok else min(2 * backoff or 30.0, _RERUN_SECONDS)
            seen, due = (state, disk.is_file(index_path(root))), time.monotonic() + (backoff or _RERUN_SECONDS)
            yield done
        stop.wait(poll)


def _search_index(home: Home) -> str:
    def work(found: Index) -> str:
        before = found.item_count()
        found.update()
        if (count := found.item_count()) != before:
            found.optimize()
        held = f"{plural(count, 'item')} from {plural(found.tape_count(), 'tape')}"
        return "; ".join([f"{held}, {max(0, count - before):,} new", *found.problems().values()])

    return index.use(home, work) if home.exists() else "the store is empty"


def _embedding_health(home: Home) -> str:
    chosen, count = index.use(home, lambda found: (found.model(), found.item_count())) if home.exists() else (None, 0)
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
        memories.set_model(home, embedder.DEFAULT_MODEL)
    (missing, stale, foreign), lacking = index.use(
        home, lambda found: (found.embedding_health(model), found.unembedded(model))
    )
    # A connection for each batch, so that a scrub never waits long to remove the index.
    with home.progress("Embedding", len(lacking)) as advance:
        for start in range(0, len(lacking), _BATCH):
            batch = lacking[start : start + _BATCH]
            index.use(home, partial(Index.embed, embedder=model, ids=batch))
            advance(len(batch))
    if stale:
        index.use(home, Index.drop_stale_vectors)
    told = f"{missing:,} missing, {stale:,} stale, {foreign:,} from another model"
    return f"{chosen or embedder.DEFAULT_MODEL}: {told}" + ("; all renewed" if missing or stale or foreign else "")
