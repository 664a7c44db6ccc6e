"""Questions over many tapes: `python -m bench.many TRANSCRIPTS [sql filters dask files remote]`.

The large inputs are copies of the real transcripts, each copy in a file of its own. Commands are timed whole,
from the start of the process, with the files in the page cache. Rivals take turns, and the median counts.
"""

import argparse
import importlib.util
import math
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter
from functools import cached_property
from pathlib import Path

import zstandard

import tapehead
from bench.common import MEASURED, Run, run, transcript_files
from tapehead.transcripts import import_file

BY_TYPE = "SELECT data->>'type' AS type, count(*) AS n FROM frames GROUP BY ALL"
# DuckDB's two ways to read JSONL. Neither reads these files without ignore_errors, since one line is bad.
PEER_QUERIES = {
    "read_ndjson_objects": "SELECT json->>'type', count(*) FROM read_ndjson_objects(?, ignore_errors = true)",
    "read_ndjson": "SELECT type, count(*) FROM read_ndjson(?, columns = {type: 'TEXT'}, ignore_errors = true)",
}
PEER = MEASURED.replace(
    "from tapehead.cli import main\n",
    """
import duckdb, json
def main(args):
    duckdb.execute("SET enable_progress_bar = false")
    for type, n in duckdb.execute(args[0] + " GROUP BY ALL", [args[1]]).fetchall():
        print(json.dumps({"type": type, "n": n}))
""",
)


def median(runs: list[Run]) -> Run:
    return Run(statistics.median(r.seconds for r in runs), max(r.peak for r in runs), runs[0].rows)


def expect(holds: bool, what: str) -> None:
    if not holds:
        sys.exit(f"Wrong answer: {what}.")


def table(*headers: str) -> None:
    print(f"\n| {' | '.join(headers)} |\n| --- |{' ---: |' * (len(headers) - 1)}")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


class Corpus:
    """Each input is made when a benchmark first needs it."""

    def __init__(self, transcripts: Path, scratch: Path, size: int) -> None:
        self.scratch, self.size = scratch, size
        self.sources = transcript_files(transcripts)
        one = sum(path.stat().st_size for path in self.sources)
        self.copies = math.ceil(size / one)
        self.name = f"{self.copies * one / 1e9:.2f} GB in {self.copies * len(self.sources):,} files"

    @cached_property
    def originals(self) -> list[Path]:
        tapes = [self.scratch / f"{n}.tape" for n in range(len(self.sources))]
        for source, tape in zip(self.sources, tapes, strict=True):
            import_file(source, tape)
        return tapes

    @cached_property
    def tapes(self) -> Path:
        return self.copy("tapes", [path.read_bytes() for path in self.originals], ".tape")

    @cached_property
    def jsonl(self) -> Path:
        return self.copy("jsonl", [zstandard.compress(path.read_bytes(), 1) for path in self.sources], ".zst")

    @cached_property
    def lines(self) -> list[bytes]:
        return [line for path in self.sources for line in path.read_bytes().splitlines()]

    def copy(self, name: str, contents: list[bytes], suffix: str, count: int | None = None) -> Path:
        folder = self.scratch / name
        folder.mkdir()
        for n in range(count or self.copies * len(contents)):
            (folder / f"{n:05}{suffix}").write_bytes(contents[n % len(contents)])
        return folder


def counts(rows: list[dict]) -> Counter:
    return Counter({found["type"]: found["n"] for found in rows if found["type"] is not None})


def count_tapes(paths: Path) -> Run:
    return run("sql", BY_TYPE, paths, "--json")


def count_jsonl(folder: Path, reader: str) -> Run:
    return run(PEER_QUERIES[reader], folder / "*.zst", program=PEER)


def sql(corpus: Corpus, rounds: int) -> None:
    ours, theirs = [], {name: [] for name in PEER_QUERIES}
    for nth in range(rounds):
        ours.append(count_tapes(corpus.tapes))
        for name in PEER_QUERIES:
            if not nth or theirs[name][0].seconds < 2 * ours[0].seconds:  # one run settles a far slower form
                theirs[name].append(count_jsonl(corpus.jsonl, name))
    results = {"`tapehead sql`": median(ours)}
    results |= {f"DuckDB `{name}`, JSONL under zstd": median(runs) for name, runs in theirs.items()}
    table(f"count by record type, {corpus.name}", "seconds", "time / tapehead's", "peak memory, MB")
    for name, result in results.items():
        expect(counts(result.rows) == counts(ours[0].rows), name)
        row(name, f"{result.seconds:.2f}", f"{result.seconds / median(ours).seconds:.2f}", f"{result.peak / 1e6:.0f}")
    tenth = count_tapes(corpus.tapes / "*0.tape")
    row("`tapehead sql`, a tenth of the files", f"{tenth.seconds:.2f}", "", f"{tenth.peak / 1e6:.0f}")


def filters(corpus: Corpus, rounds: int) -> None:
    """In one process, so that starting Python does not hide the proportion."""
    from tapehead.query.sql import connect

    def timed(paths: Path, **wanted: object) -> tuple[float, int]:
        start = time.perf_counter()
        with connect(paths, **wanted) as db:
            rows = db.sql(BY_TYPE).fetchall()
        return time.perf_counter() - start, sum(n for _, n in rows)

    # Long tapes, on which each of ten copies of the transcripts has a kind and an hour of its own.
    long, copies, lines = corpus.scratch / "long.tape", 10, corpus.lines
    with tapehead.open(long, "x", durability="buffered") as tape:
        for hour in range(copies):
            tape.extend(lines, kind=f"copy-{hour}", time=hour * 3600)
    raw = sum(map(len, lines)) * copies
    folder = corpus.copy("long", [long.read_bytes()], ".tape", math.ceil(corpus.size / raw))
    count = len(list(folder.iterdir()))
    cases = {
        f"{raw * count / 1e9:.2f} GB in {count} long tapes": (
            folder,
            {
                "the later half": {"since": 5 * 3600},
                "the last tenth": {"since": 9 * 3600},
                "one kind of ten": {"kinds": "copy-3"},
            },
        ),
        corpus.name: (corpus.tapes, {"kind `import.pi`": {"kinds": "import.pi"}}),
    }
    table("the same count, filtered", "frames kept", "seconds", "share of the time")
    for name, (paths, wanted) in cases.items():
        wanted = {name: {}} | wanted
        turns = [[timed(paths, **each) for each in wanted.values()] for _ in range(rounds)]
        results = [(statistics.median(s for s, _ in runs), runs[0][1]) for runs in zip(*turns, strict=True)]
        for label, (seconds, kept) in zip(wanted, results, strict=True):
            row(label, f"{kept / results[0][1]:.0%}", f"{seconds:.2f}", f"{seconds / results[0][0]:.0%}")
    shutil.rmtree(folder)


def dask(corpus: Corpus, rounds: int) -> None:
    from tapehead.query.dask import read_tapes, verify_tapes
    from tests.query.servers import dask_cluster

    paths = sorted(map(str, corpus.tapes.iterdir()))
    frames = sum(tapehead.verify(path).frames for path in corpus.originals) * corpus.copies

    def by_kind(cluster) -> int:
        return read_tapes(paths, internal=True)["kind"].value_counts().compute(scheduler=cluster.client).sum()

    def verify(cluster) -> int:
        return sum(report.frames for report in verify_tapes(paths, cluster.address))

    jobs = {"`read_tapes`, a count by kind": by_kind, "`verify --scheduler`": verify}
    seconds = {(name, workers): [] for name in jobs for workers in (1, 2)}
    with dask_cluster(1) as one, dask_cluster(2) as two:
        for cluster in (one, two):  # so that every process has loaded its modules
            read_tapes(paths[:20], partition_size=20_000)["kind"].value_counts().compute(scheduler=cluster.client)
        for _ in range(rounds):
            for (name, workers), times in seconds.items():
                start = time.perf_counter()
                expect(jobs[name]((one, two)[workers - 1]) == frames, name)
                times.append(time.perf_counter() - start)
    table(f"Dask, {corpus.name}", "one worker, seconds", "two workers, seconds", "speed-up")
    for name in jobs:
        alone, paired = (statistics.median(seconds[name, workers]) for workers in (1, 2))
        row(name, f"{alone:.2f}", f"{paired:.2f}", f"{alone / paired:.2f}")


def files(corpus: Corpus, rounds: int, count: int = 10_000) -> None:
    folder = corpus.copy("files", [path.read_bytes() for path in corpus.originals], ".tape", count)
    size = sum(path.stat().st_size for path in folder.iterdir())
    table(f"{count:,} tapes, {size / 1e6:.0f} MB on disk", "seconds", "tapes a second")
    for command in ("ls", "verify"):
        result = median([run(command, folder, "--json") for _ in range(rounds)])
        expect(len(result.rows) == count, command)
        row(f"`tapehead {command}`", f"{result.seconds:.2f}", f"{count / result.seconds:,.0f}")
    shutil.rmtree(folder)


def remote(corpus: Corpus, rounds: int) -> None:
    if not (importlib.util.find_spec("moto") and importlib.util.find_spec("s3fs")):
        print("\nremote: skipped, since it needs moto and s3fs.")
        return
    from tests.query.servers import s3_bucket

    path = corpus.scratch / "remote.tape"
    with tapehead.open(path, "x", durability="buffered", compression=None) as tape:
        while path.stat().st_size < corpus.size:
            tape.extend(corpus.lines)
    table(f"the last ten frames of a {path.stat().st_size / 1e9:.2f} GB tape on S3", "requests", "kB fetched")
    with s3_bucket() as bucket:
        url = bucket.put(path, "big.tape")
        with tapehead.open(url) as tape:
            expect([frame.data for frame in tape[-10:]] == corpus.lines[-10:], "tape[-10:]")
        row("`tape[-10:]`", len(bucket.requests), f"{sum(sent for _, sent in bucket.requests) / 1e3:.0f}")
        bucket.requests.clear()
        expect(len(run("tail", url, "--json").rows) == 10, "tail")
        row("`tapehead tail`", len(bucket.requests), f"{sum(sent for _, sent in bucket.requests) / 1e3:.0f}")
    path.unlink()


PARTS = {part.__name__: part for part in (sql, filters, dask, files, remote)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcripts", type=Path, help="a folder with claude-code/, codex/ and pi/")
    parser.add_argument("parts", nargs="*", help=f"some of: {', '.join(PARTS)}")
    parser.add_argument("--megabytes", type=int, default=1000, help="the size of the large inputs")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--dir", help="where to put the files")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory(dir=args.dir) as folder:
        corpus = Corpus(args.transcripts, Path(folder), args.megabytes * 10**6)
        for name in args.parts or PARTS:
            PARTS[name](corpus, args.rounds)


if __name__ == "__main__":
    main()
