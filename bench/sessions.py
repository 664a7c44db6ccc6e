"""Recording and resuming a session, beside openai-agents' SQLiteSession and a JSONL file.

python -m bench.sessions [TRANSCRIPTS] [--big MEGABYTES]
"""

import argparse
import asyncio
import gc
import itertools
import json
import os
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from agents import SQLiteSession, set_tracing_disabled

import tapehead
from tapehead.session import Session

MESSAGES = 2000
ROUNDS = 5
RESUMES = 3  # of each recording


def real_messages(transcripts):
    """Anthropic messages, as Claude Code recorded them."""
    for path in sorted((transcripts / "claude-code").glob("*.jsonl")):
        for line in path.read_bytes().splitlines():
            record = json.loads(line)
            if record.get("type") in ("user", "assistant"):
                yield {"role": record["message"]["role"], "content": record["message"]["content"]}


async def record_tape(durability, path, messages):
    with Session(path, dialect="anthropic", durability=durability) as s:
        for message in messages:
            s.add(message)


async def resume_tape(path):
    s = Session(path)
    return s, s.context().messages


async def parse_tape(path):
    """The part of resuming that is the engine's: no pairing, no checks, no copy."""
    tape = tapehead.open(path, "a")
    return tape, [frame.json()["message"] for frame in tape.replay(kinds="session.message")]


class NormalSQLiteSession(SQLiteSession):
    @staticmethod
    def _configure_connection(conn):
        SQLiteSession._configure_connection(conn)
        conn.execute("PRAGMA synchronous=normal")


async def record_sqlite(kind, path, messages):
    session = kind("s", path)
    for message in messages:
        await session.add_items([message])
    session.close()


async def resume_sqlite(path):
    session = SQLiteSession("s", path)
    return session, await session.get_items()


async def record_jsonl(sync, path, messages):
    with open(path, "ab", buffering=0) as file:
        for message in messages:
            file.write(json.dumps(message).encode() + b"\n")
            if sync:
                os.fsync(file.fileno())


async def resume_jsonl(path):
    file = open(path, "a+b")  # noqa: SIM115
    file.seek(0)
    return file, [json.loads(line) for line in file]


POWER, KILL = "power loss", "`kill -9`"
STORES = [
    ('Session, `"sync"`', POWER, partial(record_tape, "sync"), resume_tape),
    ("SQLiteSession", POWER, partial(record_sqlite, SQLiteSession), resume_sqlite),
    ("JSONL, fsync", POWER, partial(record_jsonl, True), resume_jsonl),
    ('Session, `"flush"`', KILL, partial(record_tape, "flush"), resume_tape),
    ("SQLiteSession, `synchronous=normal`", KILL, partial(record_sqlite, NormalSQLiteSession), resume_sqlite),
    ("JSONL", KILL, partial(record_jsonl, False), resume_jsonl),
    ('Session, `"flush"`, its frames only parsed', KILL, partial(record_tape, "flush"), parse_tape),
]


async def timed(work):
    gc.collect()
    start = time.perf_counter()
    result = await work
    return time.perf_counter() - start, result


async def resumed(work):
    """An agent that resumes goes on with its store open, so no store pays for closing."""
    seconds, (store, messages) = await timed(work)
    store.close()
    return seconds, messages


def blocks(messages):
    return sum(1 if isinstance(m["content"], str) else len(m["content"]) for m in messages)


async def compare(folder, messages):
    records, resumes, sizes = ([[] for _ in STORES] for _ in range(3))
    for round_, (index, (_, _, record, resume)) in itertools.product(range(ROUNDS), enumerate(STORES)):
        path = folder / f"{round_}-{index}"
        records[index].append((await timed(record(path, messages)))[0])
        sizes[index].append(path.stat().st_size)
        for _ in range(RESUMES):
            seconds, back = await resumed(resume(path))
            resumes[index].append(seconds)
            # A context merges results and leaves out blanks, so only nearly as many blocks come back.
            assert blocks(back) > 0.98 * blocks(messages)
            del back
        path.unlink()
    record, resume, size = ([statistics.median(each) for each in all_] for all_ in (records, resumes, sizes))
    print("| store | survives | record, µs a message | resume, ms | file, MB |\n| --- | --- | ---: | ---: | ---: |")
    for index, (name, survives, *_) in enumerate(STORES):
        figures = f"{record[index] / len(messages) * 1e6:.0f} | {resume[index] * 1e3:.1f} | {size[index] / 1e6:.2f}"
        print(f"| {name} | {survives} | {figures} |")
    return [
        ('recording at `"sync"`, SQLiteSession over Session', record[1] / record[0]),
        ('recording at `"flush"`, `synchronous=normal` over Session', record[4] / record[3]),
        ("resuming, SQLiteSession over Session", resume[1] / resume[0]),
        ("file size, Session over SQLiteSession", size[0] / size[1]),
    ]


def build_compacted(path, megabytes, messages):
    """So many megabytes on the disk, then a compaction and the same 20 messages."""
    with Session(path, dialect="anthropic", durability="buffered") as s:
        s.configure(system="Set only at the start.")
        for count in itertools.count(1):
            seq = s.add({"role": "user", "content": os.urandom(10_000).hex()})
            if count % 1000 == 0:
                s.compact({"role": "user", "content": "The story so far."}, keep_from=seq)
            if s.tape.size >= megabytes * 1e6:
                break
        s.compact({"role": "user", "content": "The story so far."}, s.add({"role": "user", "content": "Go on."}))
        for message in messages[:20]:
            s.add(message)


def bytes_read():
    """By this process so far; None where the system does not tell."""
    counters = Path("/proc/self/io")
    return int(counters.read_text().split()[1]) if counters.exists() else None


def reading(work):
    before, _, after = bytes_read(), work(), bytes_read()
    return "" if before is None else f"{(after - before) / 1e3:.0f}"


async def scale(folder, messages, big):
    paths = {megabytes: folder / f"{megabytes}.tape" for megabytes in (2, big)}
    times = {megabytes: [] for megabytes in paths}
    for megabytes, path in paths.items():
        build_compacted(path, megabytes, messages)
    for _, (megabytes, path) in itertools.product(range(30), paths.items()):
        times[megabytes].append((await resumed(resume_tape(path)))[0])
    print("\n| compacted session | resume, ms | read, kB | read by `context()` after one more message, kB |")
    print("| --- | ---: | ---: | ---: |")
    for megabytes, path in paths.items():
        opening = reading(lambda path=path: Session(path).close())
        with Session(path) as s:
            assert s.context().system == "Set only at the start."
            s.add({"role": "user", "content": "One more."})
            milliseconds = statistics.median(times[megabytes]) * 1e3
            print(f"| {megabytes} MB | {milliseconds:.2f} | {opening} | {reading(s.context)} |")
    ratio = statistics.median(times[big]) / statistics.median(times[2])
    return [(f"resuming {big} MB over 2 MB", ratio)]


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcripts", nargs="?", type=Path, default=os.environ.get("TAPEHEAD_TRANSCRIPTS"))
    parser.add_argument("--big", type=int, default=500, metavar="MEGABYTES")
    args = parser.parse_args()
    if args.transcripts is None:
        parser.error("name a folder that has Claude Code transcripts in claude-code/, or set TAPEHEAD_TRANSCRIPTS")
    messages = list(itertools.islice(real_messages(args.transcripts), MESSAGES))
    if len(messages) < MESSAGES:
        parser.error(f"{args.transcripts}/claude-code has {len(messages)} messages, and {MESSAGES} are needed")
    set_tracing_disabled(True)
    gc.freeze()  # so that no store pays for collections of the peer's many modules
    with tempfile.TemporaryDirectory() as folder:
        ratios = await compare(Path(folder), messages) + await scale(Path(folder), messages, args.big)
    print("\n| ratio | measured |\n| --- | ---: |")
    for name, ratio in ratios:
        print(f"| {name} | {ratio:.2f} |")


if __name__ == "__main__":
    asyncio.run(main())
