"""Tapes as Arrow record batches, and as Parquet. docs/many-tapes.md is the manual."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from tapehead import DamagedTapeError, NotATapeError, Reader, Torn
from tapehead.engine import (
    Kinds,
    OnDamage,
    SmallTape,
    StrPath,
    Time,
    columns_of,
    disk,
    find_tapes,
    is_url,
    read_small,
    replacing,
    select,
)
from tapehead.extras import require
from tapehead.query.batches import SCHEMA, joined_batches, record_batches, tape_name
from tapehead.query.parallel import REMOTE_THREADS, ahead

if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = require("pyarrow", "arrow")

__all__ = ["SCHEMA", "scan", "write_parquet"]

T = TypeVar("T")
RowReader = Callable[[Reader, int, OnDamage], Iterator[tuple[Any, ...]]]
Paths = StrPath | Iterable[StrPath]

_ROW_GROUP_SIZE = 32 * 1024 * 1024
# One thread's job is a run of tapes with about this size on disk. It leaves the rest once it holds so many bytes.
_RUN_SIZE, _RUN_TAPES_MAX, _RUN_HELD_MAX = 256 * 1024, 64, 8 * 1024 * 1024


def scan(
    paths: Paths,
    kinds: Kinds | None = None,
    since: Time | None = None,
    until: Time | None = None,
    *,
    internal: bool = False,
    on_damage: OnDamage | None = None,
) -> pa.RecordBatchReader:
    """Stream the frames that `replay` gives, tape after tape. `paths` are files, folders, patterns or URLs."""
    wanted = Wanted.of(kinds, since, until, internal, on_damage)
    return Scan([Part(path) for path in tapes_in(paths)], wanted).reader()


def write_parquet(
    paths: Paths,
    out: StrPath,
    kinds: Kinds | None = None,
    since: Time | None = None,
    until: Time | None = None,
    *,
    internal: bool = False,
    on_damage: OnDamage | None = None,
) -> int:
    """Write what `scan` gives to one Parquet file, whole or not at all, and return the count of rows."""
    wanted = Wanted.of(kinds, since, until, internal, on_damage)
    return Scan([Part(path) for path in tapes_in(paths)], wanted).write_parquet(out)


class Found(list[str]):
    """Tapes that `find_tapes` gave. Searching thousands of them once more would show in a query's time."""


def tapes_in(paths: Paths) -> list[str]:
    """Finding none is an error, since an empty answer would hide a wrong folder."""
    if isinstance(paths, Found):
        return paths
    given: list[StrPath] = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    found = find_tapes(given)
    if given and not found:
        raise FileNotFoundError(f"{', '.join(map(str, given))}: no *.tape files here. Check the path.")
    return found


class Wanted(NamedTuple):
    """The arguments of `replay` that apply to every tape."""

    kinds: tuple[str, ...] | None
    since: Time | None
    until: Time | None
    internal: bool
    on_damage: OnDamage | None

    @classmethod
    def of(
        cls,
        kinds: Kinds | None = None,
        since: Time | None = None,
        until: Time | None = None,
        internal: bool = False,
        on_damage: OnDamage | None = None,
    ) -> Wanted:
        names = None if kinds is None else (kinds,) if isinstance(kinds, str) else tuple(kinds)
        select(names, since, until, internal)  # a bad filter fails here, and not inside another engine
        return cls(names, since, until, internal, on_damage)


class Part(NamedTuple):
    """The frames `start` to `stop` of one tape."""

    path: str
    start: int = 0
    stop: int | None = None


class Scan:
    """Parts of tapes that can be read many times, by several threads at once, always with the same result."""

    def __init__(self, parts: Sequence[Part], wanted: Wanted) -> None:
        self.torn: dict[str, Torn] = {}
        # Arrow's C interface passes on an error's text only.
        self.failure: Exception | None = None
        self.on_tape: Callable[[], object] = lambda: None
        self.parts, self._wanted = parts, wanted
        self._selection = select(wanted.kinds, wanted.since, wanted.until, wanted.internal)
        self._lengths: dict[str, int] = {}
        self._told: set[tuple[str | None, int]] = set()

    def reader(self) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(SCHEMA, self.batches())

    def write_parquet(self, out: StrPath) -> int:
        parquet = require("pyarrow.parquet", "arrow")
        options = {
            "compression": "zstd",
            "use_dictionary": ["tape", "kind"],
            "write_statistics": ["tape", "seq", "time", "kind"],
        }
        rows = 0
        with (
            replacing(os.fspath(out)) as name,
            disk.open_file(name, "wb") as file,
            parquet.ParquetWriter(file, SCHEMA, **options) as writer,
        ):
            for group in _grouped(self.batches(), _memory_of, _ROW_GROUP_SIZE):
                writer.write_table(pa.Table.from_batches(group))
                rows += sum(map(len, group))
        return rows

    def batches(self) -> Iterator[pa.RecordBatch]:
        return self._each(self.parts, self._read, self._read_small)

    def batches_ahead(self, finish: Callable[[pa.RecordBatch], T], threads: int) -> Iterator[T]:
        """`finish` of each batch, in order. Small tapes are read, joined and finished on other threads."""

        def read_run(run: list[Part]) -> tuple[list[T], list[Part]]:
            """The batches of its first tapes, and the tapes that are left."""
            tapes, size = list[tuple[str, SmallTape]](), 0
            for part in run:
                if size > _RUN_HELD_MAX or not (tape := self._small_tape(part)):
                    break
                tapes.append((part.path, tape))
                size += tape.size
            return list(map(finish, joined_batches(tapes))), run[len(tapes) :]

        with self._noting_failure(), closing(ahead(read_run, _runs(self.parts), threads, 2 * threads)) as results:
            for run, result in results:
                finished, left = result()
                yield from finished
                for _ in range(len(run) - len(left)):
                    self.on_tape()
                yield from map(finish, self._each(left, self._read, self._read_small))

    def rows(self, read: RowReader) -> Iterator[tuple[Any, ...]]:
        """What `read` finds in each tape, with the tape's path in front. A row starts with a number and a time."""
        since, until = (
            time.timestamp() if isinstance(time, datetime) else time
            for time in (self._wanted.since, self._wanted.until)
        )

        def rows_of(tape: Reader, part: Part) -> Iterator[tuple[Any, ...]]:
            name = tape_name(part.path)
            for seq, time, *rest in read(tape, self._length(tape, part), self._damaged):
                if (since is None or time >= since) and (until is None or time < until):
                    yield name, seq, round(time * 1e6), *rest

        return self._each(self.parts, rows_of)

    def _each(
        self,
        parts: Sequence[Part],
        read: Callable[[Reader, Part], Iterator[T]],
        read_small: Callable[[Part], Iterator[T] | None] = lambda part: None,
    ) -> Iterator[T]:
        # Remote tapes are opened ahead, since their time goes to waiting.
        paths = [part.path for part in parts]
        openers = ahead(Reader, paths, REMOTE_THREADS, REMOTE_THREADS - 1, lambda path: len(paths) > 1 and is_url(path))
        with self._noting_failure(), closing(openers):
            for part, (_, opener) in zip(parts, openers, strict=True):
                if small := read_small(part):
                    yield from small
                elif tape := self._open(opener):
                    with tape:
                        yield from read(tape, part)
                self.on_tape()

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failure = error
            raise

    def _open(self, opener: Callable[[], Reader]) -> Reader | None:
        try:
            return opener()
        except DamagedTapeError as error:
            self._damaged(error)
        except NotATapeError as error:
            if self._wanted.on_damage is None:
                raise
            self._damaged(DamagedTapeError(error.problem, error.path, hint=error.hint))
        return None

    def _damaged(self, error: DamagedTapeError) -> None:
        if self._wanted.on_damage is None:
            raise error
        if (place := (error.path, error.offset)) not in self._told:
            self._told.add(place)
            self._wanted.on_damage(error)

    def _length(self, tape: Reader, part: Part) -> int:
        if torn := tape.torn:
            self.torn[part.path] = torn
        # A tape may grow between two reads, and a query that joins them must see one tape.
        return self._lengths.setdefault(part.path, len(tape)) if part.stop is None else part.stop

    def _read_small(self, part: Part) -> Iterator[pa.RecordBatch] | None:
        tape = self._small_tape(part)
        return tape and record_batches(part.path, columns_of(tape.frames)[0])

    def _small_tape(self, part: Part) -> SmallTape | None:
        """A whole tape with no fault, without a Reader, so that little of the work needs the GIL."""
        if part.start or not (tape := read_small(part.path, self._selection)):
            return None
        stop = self._lengths.setdefault(part.path, tape.length) if part.stop is None else part.stop
        return tape if stop == tape.length else None

    def _read(self, tape: Reader, part: Part) -> Iterator[pa.RecordBatch]:
        stop = self._length(tape, part)
        filters: dict[str, Any] = self._wanted._asdict() | {"on_damage": self._damaged}
        for columns in tape.columns(part.start, stop, **filters):
            yield from record_batches(part.path, columns)


def _runs(parts: Sequence[Part]) -> Iterator[list[Part]]:
    def size_of(part: Part) -> int:
        """The least size bounds the count of tapes in a run."""
        return max(0 if is_url(part.path) else disk.size_of(part.path), _RUN_SIZE // _RUN_TAPES_MAX)

    return _grouped(parts, size_of, _RUN_SIZE)


def _grouped(items: Iterable[T], size_of: Callable[[T], int], group_size: int) -> Iterator[list[T]]:
    """Runs of items that hold about `group_size` bytes."""
    held, size = list[T](), 0
    for item in items:
        held.append(item)
        size += size_of(item)
        if size >= group_size:
            yield held
            held, size = [], 0
    if held:
        yield held


def _memory_of(batch: pa.RecordBatch) -> int:
    return int(batch.get_total_buffer_size()) + 4096  # a batch's own objects outweigh a few small frames
