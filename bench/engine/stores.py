"""tapehead and its peers behind one interface. Every write ends with the data synced."""

import io
import os
import shutil
import sqlite3
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import fastavro
import lmdb
import mcap.reader
import mcap.writer
import pyarrow
import pyarrow.ipc
import rocksdict
import zstandard

import tapehead

MIB = 1024 * 1024
Get = Callable[[int], bytes]


class Store:
    """`append` takes records one call at a time, and `bulk` the store's own fastest way."""

    name: str
    indexed = False
    newline = b""

    def append(self, path: Path, records: list[bytes], durability: str) -> None:
        raise NotImplementedError

    def bulk(self, path: Path, records: list[bytes]) -> None:
        self.append(path, records, "buffered")

    def replay(self, path: Path) -> Any:
        """A context manager that gives the records."""
        raise NotImplementedError

    def getter(self, path: Path) -> Any:
        """A context manager that gives a function from number to record, where the store is `indexed`."""
        raise NotImplementedError

    def last_ten(self, path: Path, count: int) -> list[bytes]:
        if self.indexed:
            with self.getter(path) as get:
                return [get(number) for number in range(count - 10, count)]
        with self.replay(path) as records:
            return list(deque(records, 10))

    def check(self, path: Path, records: list[bytes]) -> None:
        with self.replay(path) as found:
            assert all(a == b + self.newline for a, b in zip(found, records, strict=True)), self.name

    def data_file(self, path: Path) -> Path:
        return max(path.iterdir(), key=os.path.getsize) if path.is_dir() else path

    def size(self, path: Path) -> int:
        return self.data_file(path).stat().st_size


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def sample(records: list[bytes], count_max: int) -> list[bytes]:
    return records[:: -(-len(records) // count_max)]


@contextmanager
def synced(path: Path, buffering: int = -1) -> Iterator[Any]:
    with open(path, "ab", buffering=buffering) as file:
        yield file
        file.flush()
        sync(file)


sync: Callable[[Any], None] = getattr(os, "fdatasync", os.fsync)


class Tape(Store):
    indexed = True

    def __init__(self, name: str, **options: Any) -> None:
        self.name, self.options = name, options

    def append(self, path: Path, records: list[bytes], durability: Any) -> None:
        with tapehead.open(path, "a", durability=durability, **self.options) as tape:
            append = tape.append
            for record in records:
                append(record)

    def bulk(self, path: Path, records: list[bytes]) -> None:
        with tapehead.open(path, "a", **self.options) as tape:
            tape.extend(records)

    @contextmanager
    def replay(self, path: Path) -> Iterator[Iterable[bytes]]:
        with tapehead.open(path) as tape:
            yield tape.payloads()

    @contextmanager
    def getter(self, path: Path) -> Iterator[Get]:
        with tapehead.open(path) as tape:
            yield lambda number: tape[number].data

    def last_ten(self, path: Path, count: int) -> list[bytes]:
        with tapehead.open(path) as tape:
            return [frame.data for frame in tape[-10:]]


class Jsonl(Store):
    newline = b"\n"

    def __init__(self, name: str, buffering: int) -> None:
        self.name, self.buffering = name, buffering

    @contextmanager
    def stream(self, file: Any) -> Iterator[Any]:
        yield file

    def append(self, path: Path, records: list[bytes], durability: str) -> None:
        with synced(path, self.buffering) as file, self.stream(file) as stream:
            write, flush = stream.write, stream.flush
            if durability == "buffered":
                for record in records:
                    write(record + b"\n")
            elif durability == "flush":
                for record in records:
                    write(record + b"\n")
                    flush()
            else:
                for record in records:
                    write(record + b"\n")
                    flush()
                    sync(file)

    def bulk(self, path: Path, records: list[bytes]) -> None:
        with synced(path, self.buffering) as file, self.stream(file) as stream:
            for start in range(0, len(records), 500):
                stream.write(b"\n".join([*records[start : start + 500], b""]))

    def replay(self, path: Path) -> Any:
        return open(path, "rb", buffering=self.buffering)

    def last_ten(self, path: Path, count: int) -> list[bytes]:
        """As tail(1) does it."""
        with open(path, "rb") as file:
            size, reach = file.seek(0, os.SEEK_END), 8192
            while True:
                file.seek(max(0, size - reach))
                lines = file.readlines()
                if len(lines) > 10 or reach >= size:
                    return lines[-10:]
                reach *= 4


class JsonlZstd(Jsonl):
    def stream(self, file: Any) -> Any:
        return zstandard.ZstdCompressor(level=1).stream_writer(file, closefd=False)

    def replay(self, path: Path) -> Any:
        stream: Any = zstandard.ZstdDecompressor().stream_reader(open(path, "rb"))  # noqa: SIM115
        return io.BufferedReader(stream, max(self.buffering, 128 * 1024))

    last_ten = Store.last_ten


class Sqlite(Store):
    name, indexed = "SQLite", True
    INSERT = "INSERT INTO log (data) VALUES (?)"

    @contextmanager
    def writing(self, path: Path, synchronous: str) -> Iterator[sqlite3.Connection]:
        # Closing checkpoints the log, and that syncs.
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.execute("PRAGMA journal_mode=WAL")
            db.execute(f"PRAGMA synchronous={synchronous}")
            db.execute("CREATE TABLE log (seq INTEGER PRIMARY KEY, data BLOB)")
            yield db

    def append(self, path: Path, records: list[bytes], durability: str) -> None:
        with self.writing(path, "full" if durability == "sync" else "normal") as db:
            if durability == "buffered":
                db.execute("BEGIN")
            execute, insert = db.cursor().execute, self.INSERT
            for record in records:
                execute(insert, (record,))
            db.commit()

    def bulk(self, path: Path, records: list[bytes]) -> None:
        with self.writing(path, "normal") as db:
            db.execute("BEGIN")
            db.executemany(self.INSERT, zip(records))
            db.commit()

    @contextmanager
    def replay(self, path: Path) -> Iterator[Iterable[bytes]]:
        with closing(sqlite3.connect(path)) as db:
            yield (data for (data,) in db.execute("SELECT data FROM log ORDER BY seq"))

    @contextmanager
    def getter(self, path: Path) -> Iterator[Get]:
        with closing(sqlite3.connect(path)) as db:
            yield lambda number: db.execute("SELECT data FROM log WHERE seq = ?", (number + 1,)).fetchone()[0]


class Lmdb(Store):
    name, indexed = "LMDB", True

    @contextmanager
    def writing(self, path: Path, each: bool) -> Iterator[Any]:
        with lmdb.open(str(path), map_size=1 << 36, sync=each) as env:
            yield env
            env.sync(True)

    def append(self, path: Path, records: list[bytes], durability: str) -> None:
        with self.writing(path, durability == "sync") as env:
            if durability == "buffered":
                with env.begin(write=True) as txn:
                    for number, record in enumerate(records):
                        txn.put(number.to_bytes(8), record, append=True)
                return
            for number, record in enumerate(records):
                with env.begin(write=True) as txn:
                    txn.put(number.to_bytes(8), record, append=True)

    def bulk(self, path: Path, records: list[bytes]) -> None:
        with self.writing(path, False) as env, env.begin(write=True) as txn:
            txn.cursor().putmulti(((n.to_bytes(8), record) for n, record in enumerate(records)), append=True)

    @contextmanager
    def replay(self, path: Path) -> Iterator[Iterable[bytes]]:
        with lmdb.open(str(path), readonly=True) as env, env.begin() as txn:
            yield txn.cursor().iternext(keys=False)

    @contextmanager
    def getter(self, path: Path) -> Iterator[Any]:
        with lmdb.open(str(path), readonly=True) as env, env.begin() as txn:
            yield lambda number: txn.get(number.to_bytes(8))


class Rocks(Store):
    name, indexed = "RocksDB", True

    @contextmanager
    def writing(self, path: Path, durability: str) -> Iterator[Any]:
        each = rocksdict.WriteOptions()
        each.sync, each.disable_wal = durability == "sync", durability == "buffered"
        with closing(rocksdict.Rdict(str(path), rocksdict.Options(raw_mode=True))) as db:
            db.set_write_options(each)
            yield db
            db.flush()

    def reading(self, path: Path) -> Any:
        access = rocksdict.AccessType.read_only()
        return closing(rocksdict.Rdict(str(path), rocksdict.Options(raw_mode=True), access_type=access))

    def append(self, path: Path, records: list[bytes], durability: str) -> None:
        with self.writing(path, durability) as db:
            for number, record in enumerate(records):
                db[number.to_bytes(8)] = record

    def bulk(self, path: Path, records: list[bytes]) -> None:
        with self.writing(path, "buffered") as db:
            for start in range(0, len(records), 5000):
                batch = rocksdict.WriteBatch(raw_mode=True)
                for number, record in enumerate(records[start : start + 5000], start):
                    batch.put(number.to_bytes(8), record)
                db.write(batch)

    @contextmanager
    def replay(self, path: Path) -> Iterator[Iterable[bytes]]:
        with self.reading(path) as db:
            yield db.values()

    @contextmanager
    def getter(self, path: Path) -> Iterator[Get]:
        with self.reading(path) as db:
            yield lambda number: db[number.to_bytes(8)]

    def data_file(self, path: Path) -> Path:
        return max(path.glob("*.sst"), key=os.path.getsize)

    def size(self, path: Path) -> int:
        return sum(file.stat().st_size for file in path.glob("*.sst"))


class Mcap(Store):
    """A record's number is its log time, which is what MCAP indexes."""

    name, indexed = "MCAP", True

    def append(self, path: Path, records: list[bytes], durability: str) -> None:
        with synced(path) as file:
            writer = mcap.writer.Writer(file)
            writer.start()
            channel = writer.register_channel("log", "json", 0)
            for number, record in enumerate(records):
                writer.add_message(channel, number, record, number)
                if durability != "buffered":
                    writer.flush()
                if durability == "sync":
                    sync(file)
            writer.finish()

    @contextmanager
    def replay(self, path: Path, start: int | None = None) -> Iterator[Iterable[bytes]]:
        with open(path, "rb") as file:
            messages = mcap.reader.make_reader(file).iter_messages(start_time=start, log_time_order=False)
            yield (message.data for _, _, message in messages)

    @contextmanager
    def getter(self, path: Path) -> Iterator[Get]:
        with open(path, "rb") as file:
            reader = mcap.reader.make_reader(file)
            yield lambda number: next(reader.iter_messages(start_time=number, end_time=number + 1))[2].data

    def last_ten(self, path: Path, count: int) -> list[bytes]:
        with self.replay(path, count - 10) as records:
            return list(records)


class Avro(Store):
    name = "Avro"

    def append(self, path: Path, records: list[bytes], durability: str) -> None:
        with synced(path) as file:
            writer = fastavro.write.Writer(file, "bytes")
            for record in records:
                writer.write(record)
                if durability != "buffered":
                    writer.flush()
                if durability == "sync":
                    sync(file)
            writer.flush()

    def bulk(self, path: Path, records: list[bytes]) -> None:
        with synced(path) as file:
            fastavro.writer(file, "bytes", records)

    @contextmanager
    def replay(self, path: Path) -> Iterator[Any]:
        with open(path, "rb") as file:
            yield fastavro.reader(file)


class Arrow(Store):
    """The stream format, since the file format cannot be read until it is finished."""

    name, indexed = "Arrow IPC", True
    SCHEMA = pyarrow.schema([("data", pyarrow.binary())])

    def append(self, path: Path, records: list[bytes], durability: str) -> None:
        step, source = 1000 if durability == "buffered" else 1, iter(records)
        with synced(path) as file, pyarrow.ipc.new_stream(file, self.SCHEMA) as writer:
            while part := list(islice(source, step)):
                writer.write_batch(pyarrow.record_batch([part], schema=self.SCHEMA))
                if durability != "buffered":
                    file.flush()
                if durability == "sync":
                    sync(file)

    @contextmanager
    def replay(self, path: Path) -> Iterator[Iterable[bytes]]:
        with pyarrow.memory_map(str(path)) as file:
            batches = pyarrow.ipc.open_stream(file)
            yield (data for batch in batches for data in batch.column(0).to_numpy(zero_copy_only=False))

    @contextmanager
    def getter(self, path: Path) -> Iterator[Get]:
        with pyarrow.memory_map(str(path)) as file:
            column = pyarrow.ipc.open_stream(file).read_all().column(0)
            yield lambda number: column[number].as_py()


PLAIN, ZSTD = Tape("tapehead, plain", compression=None), Tape("tapehead, zstd")
# A name's part after " @" tells settings of one store apart. The report keeps the fastest.
JSONL = [Jsonl("JSONL @default buffer", -1), Jsonl("JSONL @1 MiB buffer", MIB)]
JSONL_ZSTD = [JsonlZstd("JSONL in zstd @default buffer", -1), JsonlZstd("JSONL in zstd @1 MiB buffer", MIB)]
SQLITE, LMDB = Sqlite(), Lmdb()
STORES = [PLAIN, ZSTD, *JSONL, *JSONL_ZSTD, SQLITE, LMDB, Rocks(), Mcap(), Avro(), Arrow()]
