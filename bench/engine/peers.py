"""Every store on one workload, in every use. A `Row` maps each contender to its figure in one use."""

import random
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import zstandard

import tapehead
from bench.engine import report
from bench.engine.memory import peak_megabytes
from bench.engine.stores import MIB, PLAIN, STORES, Jsonl, Store, Tape, remove, sample, sync, synced
from bench.engine.timing import fastest, race
from bench.engine.uses import Use, as_bytes, as_dicts, as_frames

Row = dict[str, float]

# Slower durabilities take an even sample, so that a run takes minutes.
RECORDS_MAX = {"buffered": 1_000_000, "flush": 30_000, "sync": 500}
GETS = 100


def table(records: list[bytes], scratch: Path) -> str:
    columns = {}
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        for name, figures in Comparison(records, Path(folder), STORES).figures():
            print(f"every store: {name}", file=sys.stderr)
            columns[name] = fastest(figures)
    stores = sorted({store: None for figures in columns.values() for store in figures}, key=_order)
    rows = ([store, *(each.get(store) for each in columns.values())] for store in stores)
    return report.table(["store", *columns], rows)


def _order(store: str) -> tuple[bool, bool, str]:
    return not store.startswith("tapehead"), store.startswith("bare"), store * store.startswith("tapehead")


class Comparison:
    def __init__(self, records: list[bytes], folder: Path, stores: list[Store]) -> None:
        self.records, self.folder, self.stores = records, folder, stores
        self.scratch = folder / "scratch"
        self.text = b"\n".join([*records, b""])
        for store in stores:
            store.bulk(self.kept(store), records)
            store.check(self.kept(store), records)
        # JSONL too, since the page cache holds a file of small writes in small pieces, and reads it slower.
        self.flushed = [store for store in stores if isinstance(store, Tape | Jsonl)]
        for store in self.flushed:
            store.append(self.kept(store, flushed=True), records, "flush")
            store.check(self.kept(store, flushed=True), records)

    def kept(self, store: Store, flushed: bool = False) -> Path:
        return self.folder / f"{STORES.index(store)}{'-flushed' if flushed else ''}"

    def figures(self) -> Iterable[tuple[str, Row]]:
        """Times are microseconds a record, or a call for `get` and the last ten."""
        for durability in RECORDS_MAX:
            yield f"append, {durability}", self.append(durability)
        yield "bulk", self.bulk()
        yield "replay as bytes", self.replay(as_bytes)
        yield "replay as Frames", self.replay(as_frames, Tape | Jsonl)
        yield "replay as dicts", self.replay(as_dicts)
        yield "verify", self.verify()
        yield "random get", self.get()
        yield "open, read the last ten", self.last_ten()
        yield "size", self.sizes()
        yield "memory, MB", {store.name: peak_megabytes(store.name, self.kept(store)) for store in self.stores}

    def append(self, durability: str) -> Row:
        records = sample(self.records, RECORDS_MAX[durability])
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
            store.check(self.scratch, records)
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

    def replay(self, use: Use, sort: Any = Store) -> Row:
        reads = {name: partial(use, store, path) for name, store, path in self.files(sort)}
        return each(race(reads | self.bare_reads()), len(self.records))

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


def each(seconds: Row, count: int) -> Row:
    return {name: value / count * 1e6 for name, value in seconds.items()}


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
