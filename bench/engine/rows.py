"""The comparisons on one workload. Each row maps a contender to its figure."""

import os
import random
import shutil
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import orjson
import zstandard

import tapehead
from bench.engine.stores import MIB, PLAIN, STORES, ZSTD, Jsonl, Store, Tape, sync, synced
from bench.engine.timing import race

Row = dict[str, float]
Use = Callable[[Iterable[bytes]], object]

# Slower durabilities take an even sample, so that a run takes minutes.
RECORDS_MAX = {"buffered": 1_000_000, "flush": 30_000, "sync": 500}
GETS = 100


class Comparison:
    def __init__(self, records: list[bytes], folder: Path, stores: list[Store]) -> None:
        self.records, self.folder, self.stores = records, folder, stores
        self.scratch = folder / "scratch"
        self.text = b"\n".join([*records, b""])
        for store in stores:
            store.bulk(self.kept(store), records)
            check(store, self.kept(store), records)
        # JSONL too, since the page cache holds a file of small writes in small pieces, and reads it slower.
        self.flushed = [store for store in stores if isinstance(store, Tape | Jsonl)]
        for store in self.flushed:
            store.append(self.kept(store, flushed=True), records, "flush")
            check(store, self.kept(store, flushed=True), records)

    def kept(self, store: Store, flushed: bool = False) -> Path:
        return self.folder / f"{STORES.index(store)}{'-flushed' if flushed else ''}"

    def times(self, writes: bool) -> Iterable[tuple[str, Row]]:
        """Microseconds a record, or a call for the last two."""
        if writes:
            for durability in RECORDS_MAX:
                yield f"append, {durability}", self.append(durability)
            yield "bulk", self.bulk()
        yield "replay as bytes", self.replay(drain)
        yield "replay as Frames", self.replay(drain, drain_frames, Jsonl)
        yield "replay as dicts", self.replay(parse, parse_frames)
        yield "verify", self.verify()
        yield "random get", self.get()
        yield "open, read the last ten", self.last_ten()

    def append(self, durability: str) -> Row:
        records = self.records[:: -(-len(self.records) // RECORDS_MAX[durability])]
        writes = {store.name: partial(store.append, self.scratch, records, durability) for store in self.stores}
        if durability == "buffered":
            return self.race_writes(writes | self.bare_bulk(), records)
        return self.race_writes(writes | {"bare write": partial(bare_each, self.scratch, records, durability)}, records)

    def bulk(self) -> Row:
        writes = {store.name: partial(store.bulk, self.scratch, self.records) for store in self.stores}
        return self.race_writes(writes | self.bare_bulk(), self.records)

    def bare_bulk(self) -> dict[str, Any]:
        compress = partial(zstandard.ZstdCompressor(level=1).compress, self.text)
        return {"bare write": partial(bare_write, self.scratch, self.text), "bare zstd": compress}

    def race_writes(self, writes: dict[str, Any], records: list[bytes]) -> Row:
        for store in self.stores:
            remove(self.scratch)
            writes[store.name]()
            check(store, self.scratch, records)
        return each(race(writes, partial(remove, self.scratch)), len(records))

    def files(self, sort: Any = Store) -> Iterable[tuple[str, Store, Path]]:
        """What the stores of one sort wrote in bulk, and one flushed append at a time."""
        for store in self.stores:
            if isinstance(store, sort):
                yield store.name, store, self.kept(store)
                if store in self.flushed:
                    name, at, setting = store.name.partition(" @")
                    yield f"{name}, flushed{at}{setting}", store, self.kept(store, flushed=True)

    def tapes(self, read: Callable[[Path], object]) -> dict[str, Any]:
        return {name: partial(read, path) for name, _, path in self.files(Tape)}

    def bare_reads(self) -> dict[str, Any]:
        packed, out = zstandard.ZstdCompressor(level=1).compress(self.text), bytearray(MIB // 4)
        reads = {f"bare read @{size}": partial(bare_read, self.kept(PLAIN), size) for size in (MIB // 4, MIB)}
        return reads | {"bare zstd": partial(bare_decompress, packed, out)}

    def replay(self, use: Use, use_tape: Callable[[Path], object] | None = None, sort: Any = Store) -> Row:
        def read(store: Store, path: Path) -> None:
            with store.replay(path) as records:
                use(records)

        reads = {name: partial(read, store, path) for name, store, path in self.files(sort)}
        tapes = self.tapes(use_tape) if use_tape else {}
        return each(race(reads | tapes | self.bare_reads()), len(self.records))

    def verify(self) -> Row:
        def verify(path: Path) -> None:
            report = tapehead.verify(path)
            assert (report.status, report.frames) == ("intact", len(self.records))

        flushed = self.kept(PLAIN, flushed=True)
        bare = {f"bare read, flushed @{size}": partial(bare_read, flushed, size) for size in (MIB // 4, MIB)}
        return each(race(self.tapes(verify) | self.bare_reads() | bare), len(self.records))

    def get(self) -> Row:
        rng = random.Random(2)

        def gets(get: Callable[[int], bytes]) -> None:
            for number in rng.choices(range(len(self.records)), k=GETS):
                assert get(number) == self.records[number]

        with ExitStack() as stack:
            getters = {s.name: stack.enter_context(s.getter(self.kept(s))) for s in self.stores if s.indexed}
            return each(race({name: partial(gets, get) for name, get in getters.items()}), GETS)

    def last_ten(self) -> Row:
        def read(store: Store, path: Path) -> None:
            assert store.last_ten(path, len(self.records)) == [r + store.newline for r in self.records[-10:]]

        return each(race({name: partial(read, store, path) for name, store, path in self.files()}), 1)

    def sizes(self) -> Row:
        """As multiples of the JSONL in one zstd level-1 stream."""
        sizes = {name: store.size(path) for name, store, path in self.files()}
        remove(self.scratch)
        Tape("", segment_size=MIB, level=3).bulk(self.scratch, self.records)
        sizes["tapehead, zstd, 1 MiB at level 3"] = self.scratch.stat().st_size
        stream = len(zstandard.ZstdCompressor(level=1).compress(self.text))
        return {name: size / stream for name, size in sizes.items()}

    def index_share(self) -> float:
        """The seals' bytes, in percent of the records'."""
        with tapehead.open(self.kept(ZSTD)) as tape, open(tape.path, "rb") as file:
            seals = [segment.end for segment in tape.segments() if segment.kinds]
            stored = sum(41 + int.from_bytes(os.pread(file.fileno(), 4, at + 2), "little") for at in seals)
        return 100 * stored / sum(map(len, self.records))


def check(store: Store, path: Path, records: list[bytes]) -> None:
    with store.replay(path) as found:
        assert all(a == b + store.newline for a, b in zip(found, records, strict=True)), store.name


def each(seconds: Row, count: int) -> Row:
    return {name: value / count * 1e6 for name, value in seconds.items()}


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def drain(records: Iterable[object]) -> None:
    for _ in records:
        pass


def drain_frames(path: Path) -> None:
    with tapehead.open(path) as tape:
        drain(tape.replay())


def parse(records: Iterable[bytes]) -> None:
    loads = orjson.loads
    for record in records:
        loads(record)


def parse_frames(path: Path) -> None:
    with tapehead.open(path) as tape:
        for frame in tape.replay():
            frame.json()


def bare_write(path: Path, text: bytes) -> None:
    with synced(path, 0) as file:
        for start in range(0, len(text), MIB):
            file.write(memoryview(text)[start : start + MIB])


def bare_each(path: Path, records: list[bytes], durability: str) -> None:
    with synced(path, 0) as file:
        write, syncs = file.write, durability == "sync"
        for record in records:
            write(record)
            if syncs:
                sync(file)


def bare_read(path: Path, size: int) -> None:
    buffer = bytearray(size)
    with open(path, "rb", buffering=0) as file:
        while file.readinto(buffer):
            pass


def bare_decompress(packed: bytes, out: bytearray) -> None:
    with zstandard.ZstdDecompressor().stream_reader(packed) as stream:
        while stream.readinto(out):
            pass
