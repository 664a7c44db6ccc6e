"""The main table's rows. Each function prepares and checks its files, and yields the contests to time."""

import asyncio
import random
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from bench import many
from bench.common import seconds
from bench.engine.stores import JSONL, JSONL_ZSTD, LMDB, PLAIN, SQLITE, ZSTD, Get, Store, Tape, remove, sample
from bench.engine.timing import ROUNDS_MAX, ROUNDS_MIN, Turn, timed
from bench.engine.uses import Use, as_bytes, as_dicts, as_frames
from bench.engine.workloads import Workloads, made_up

WARM_GETS = 300
# Cold gets lie so far apart that no two share a window.
COLD_GETS, COLD_ROUNDS = 20, 7


class Contest(NamedTuple):
    title: str
    ours: Turn
    peers: dict[str, Turn]
    count: int = 1
    """What a turn's time is divided by: its records or its gets."""
    rounds: int = ROUNDS_MAX
    reads: bool = True
    """Whether it is run again with the other cores busy."""
    in_process: bool = True
    """Whether `ours` can be denied its helper thread."""


def json(loads: Workloads) -> Iterator[Contest]:
    yield _reading(loads, "`frame.json()`, the default tape", as_dicts, [loads.transcripts], ZSTD, JSONL, "flush")


def files(loads: Workloads) -> Iterator[Contest]:
    title = f"`frame.json()`, a default tape for each of {len(loads.files)} files, opening included"
    yield _reading(loads, title, as_dicts, loads.files, ZSTD, JSONL, "flush")


def payloads(loads: Workloads) -> Iterator[Contest]:
    yield _reading(loads, "`payloads()`, the default tape", as_bytes, [loads.transcripts], ZSTD, JSONL_ZSTD, "flush")


def replay(loads: Workloads) -> Iterator[Contest]:
    yield _reading(loads, "`replay()`, small records, uncompressed", as_frames, [loads.small], PLAIN, JSONL, "flush")


def bulk(loads: Workloads) -> Iterator[Contest]:
    title = "`payloads()`, uncompressed, written in bulk"
    yield _reading(loads, title, as_bytes, [loads.transcripts], PLAIN, JSONL, "bulk")
    yield _reading(loads, f"{title}, small records", as_bytes, [loads.small], PLAIN, JSONL, "bulk")


def _reading(
    loads: Workloads, title: str, use: Use, parts: list[list[bytes]], tape: Tape, peers: Sequence[Store], how: str
) -> Contest:
    def read(store: Store, paths: list[Path]) -> None:
        for path in paths:
            use(store, path)

    def turn(store: Store) -> Turn:
        return timed(read, store, [loads.written(store, records, how) for records in parts])

    parser = " and orjson" if use is as_dicts else ""
    turns = {peer.name.replace(" @", f"{parser} @"): turn(peer) for peer in peers}
    return Contest(title, turn(tape), turns, sum(map(len, parts)))


def append(loads: Workloads) -> Iterator[Contest]:
    path = loads.scratch / "appended"

    def turn(store: Store, records: list[bytes]) -> float:
        taken = seconds(partial(store.append, path, records, "flush"))
        store.check(path, records)
        remove(path)
        return taken

    for title, all_records in (("", loads.transcripts), (", small records", loads.small)):
        records = sample(all_records, 30_000)
        ours, peers = partial(turn, ZSTD, records), {peer.name: partial(turn, peer, records) for peer in JSONL_ZSTD}
        yield Contest(f"`append`, the default tape{title}", ours, peers, len(records), reads=False)


def get(loads: Workloads) -> Iterator[Contest]:
    records, rng = loads.transcripts, random.Random(2)
    paths = {ZSTD: loads.written(ZSTD, records, "flush")}
    paths |= {peer: loads.written(peer, records, "bulk") for peer in (SQLITE, LMDB)}

    def gets(get: Get, numbers: list[int]) -> float:
        def run() -> None:
            for number in numbers:
                get(number)

        taken = seconds(run)
        assert get(numbers[0]) == records[numbers[0]]
        return taken

    def warm(store: Store) -> Turn:
        get = stack.enter_context(store.getter(paths[store]))
        assert [get(number) for number in range(0, len(records), 4)] == records[::4], store.name
        return lambda: gets(get, rng.choices(range(len(records)), k=WARM_GETS))

    def cold(store: Store) -> float:
        """On a new copy, of which the process has cached nothing. Copies stay, so that no inode comes back."""
        copy = loads.scratch / f"copy-{rng.getrandbits(64)}"
        (shutil.copytree if paths[store].is_dir() else shutil.copy)(paths[store], copy)
        step = len(records) / COLD_GETS
        start = rng.random() * step
        with store.getter(copy) as get:
            return gets(get, [int(start + n * step) for n in rng.sample(range(COLD_GETS), COLD_GETS)])

    with ExitStack() as stack:
        yield Contest("random `get`, warm", warm(ZSTD), {peer.name: warm(peer) for peer in (SQLITE, LMDB)}, WARM_GETS)
    peers = {peer.name: partial(cold, peer) for peer in (SQLITE, LMDB)}
    yield Contest("random `get`, cold", partial(cold, ZSTD), peers, COLD_GETS, COLD_ROUNDS)


def sql(loads: Workloads) -> Iterator[Contest]:
    corpus = many.Corpus(loads.folder, loads.scratch, int(loads.gigabytes * 1e9))
    answers = []

    def turn(count: Callable[[], many.Run]) -> float:
        result = count()
        answers.append(many.counts(result.rows))
        many.expect(answers[-1] == answers[0], "the counts by type")
        return result.seconds

    ours = partial(turn, partial(many.count_tapes, corpus.tapes))
    theirs = partial(turn, partial(many.count_jsonl, corpus.jsonl, "read_ndjson_objects"))
    title = f"`tapehead sql`, a count by type over {corpus.name}"
    yield Contest(title, ours, {"DuckDB on JSONL in zstd": theirs}, rounds=ROUNDS_MIN, in_process=False)


def resume(loads: Workloads) -> Iterator[Contest]:
    from bench import sessions  # the Agents SDK takes seconds to import

    sessions.set_tracing_disabled(True)
    title = f"resuming a session of {sessions.MESSAGES:,} messages"
    messages = list(islice(sessions.real_messages(loads.folder), sessions.MESSAGES))
    if len(messages) < sessions.MESSAGES:
        title += ", made up"
        messages = list(islice(sessions.real_messages(made_up(loads.scratch / "messages")), sessions.MESSAGES))
    tape, database = loads.scratch / "session.tape", loads.scratch / "session.db"
    with asyncio.Runner() as runner:
        runner.run(sessions.record_tape("flush", tape, messages))
        runner.run(sessions.record_sqlite(sessions.NormalSQLiteSession, database, messages))

        async def turn(resume: Callable, path: Path) -> float:
            taken, back = await sessions.resumed(resume(path))
            # A context merges results and leaves out blanks, so only nearly as many blocks come back.
            assert sessions.blocks(back) > 0.98 * sessions.blocks(messages)
            return taken

        peers = {"`SQLiteSession`": lambda: runner.run(turn(sessions.resume_sqlite, database))}
        yield Contest(title, lambda: runner.run(turn(sessions.resume_tape, tape)), peers)


ROWS = {row.__name__: row for row in (json, files, payloads, replay, bulk, append, get, sql, resume)}
