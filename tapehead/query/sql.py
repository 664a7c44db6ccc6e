"""Tapes as DuckDB tables. docs/many-tapes.md is the manual."""

from __future__ import annotations

import re
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import islice
from typing import TYPE_CHECKING, Any

import msgspec

from tapehead import TapeError, Torn
from tapehead._scan import ffi, lib
from tapehead.engine import Kinds, OnDamage, Time, disk
from tapehead.extras import require
from tapehead.format import jsontext

if TYPE_CHECKING:
    import duckdb
    import pyarrow as pa
else:
    duckdb = require("duckdb", "sql")
    pa = require("pyarrow", "sql")

from tapehead.query.arrow import SCHEMA, Found, Part, Paths, Scan, Wanted, tapes_in

__all__ = ["Found", "Page", "QueryError", "connect", "run"]

_VALUE = pa.field("value", pa.large_string(), metadata={"ARROW:extension:name": "arrow.json"})
_SCHEMA = SCHEMA.append(_VALUE)
# Beyond a few, the threads that read tapes only queue for the GIL.
_THREADS_MAX = 8

_TEXT = "try(decode(data))"
# DuckDB refuses two things that frame.json() reads: a byte order mark, and a lone surrogate. From the inside out:
# drop the mark, hide escaped backslashes, hide surrogate pairs, replace the lone ones, and bring the pairs back.
_CLEANED = rf"""
regexp_replace(
    regexp_replace(
        regexp_replace(
            replace(ltrim({_TEXT}, chr(65279)), '\\', '\u005c'),
            '\\u((?i)d[89ab][0-9a-f]{{2}})\\u((?i)d[c-f][0-9a-f]{{2}})', '\\U\1\\U\2', 'g'),
        '\\u(?i)d[89a-f][0-9a-f]{{2}}', '\\ufffd', 'g'),
    '\\U((?i)d[89a-f][0-9a-f]{{2}})', '\\u\1', 'g')
"""

# Outside a CASE, DuckDB would work out the text of every row, since it occurs several times.
_DATA = f"""
CASE WHEN value IS NOT NULL THEN value ELSE coalesce(
    TRY_CAST({_TEXT} AS JSON),
    CASE WHEN starts_with({_TEXT}, chr(65279)) OR contains({_TEXT}, '\\u') THEN TRY_CAST({_CLEANED} AS JSON) END,
    to_json({_TEXT})) END
"""
_STRING, _FLAG, _NUMBER = pa.large_string(), pa.bool_(), pa.int64()
# Each view of conversations: its rows' columns after tape, seq and time, and its query.
_VIEWS = {
    "messages": (dict.fromkeys(("format", "role", "text", "typed"), _STRING) | {"taken_back": _FLAG}, "FROM _messages"),
    "calls": (
        dict.fromkeys(("format", "id", "name", "arguments", "state"), _STRING)
        | {"taken_back": _FLAG, "failed": _FLAG, "result": _STRING},
        "SELECT * REPLACE (TRY_CAST(arguments AS JSON) AS arguments) FROM _calls",
    ),
    "usage": (
        {"model": _STRING}
        | dict.fromkeys(("input", "output", "cache_read", "cache_write", "response"), _NUMBER)
        | {"precedence": _STRING},
        "SELECT * EXCLUDE (response, precedence) FROM _usage "
        "QUALIFY row_number() OVER (PARTITION BY response ORDER BY output DESC, precedence, tape) = 1",
    ),
}
# A table's columns are aligned over this many rows, so that a long result streams.
_PAGE_ROWS = 10_000
_JSON_ROWS = 256
_NUMBER_ENDINGS = ("int", "integer", "float", "double", "decimal")
# DuckDB reads and writes NaN and infinity as bare words, which are not JSON.
_STRING_OR_NON_NUMBER = re.compile(r'("(?:[^"\\]|\\.)*+")|-?(?:infinity|inf|nan)', re.IGNORECASE)


class QueryError(TapeError):
    """DuckDB refused the query, or failed in it."""


class Page(msgspec.Struct):
    """Some rows of a query's result, as text."""

    columns: list[str]
    numeric: list[str]
    """The columns that hold numbers."""
    rows: list[Any]
    is_plan: bool = False
    """Whether the query was an EXPLAIN. Each row is then the text of a plan."""


def connect(
    paths: Paths,
    kinds: Kinds | None = None,
    since: Time | None = None,
    until: Time | None = None,
    *,
    internal: bool = False,
    on_damage: OnDamage | None = None,
) -> duckdb.DuckDBPyConnection:
    """A DuckDB connection with views of the tapes, which each query reads afresh.

    In `frames`, `data` is JSON: the payload's value, else its text as a string, else NULL. In `raw_frames` it is
    the payload's bytes. `messages`, `calls` and `usage` read the tapes as conversations.
    """
    wanted = Wanted.of(kinds, since, until, internal, on_damage)
    return _connect_to(Scan([Part(path) for path in tapes_in(paths)], wanted))


def run(
    query: str,
    paths: Paths,
    *,
    width: int | None = None,
    on_tape: Callable[[], object] = lambda: None,
    on_torn: Callable[[str, Torn], object] = lambda path, torn: None,
    **filters: Any,
) -> Generator[Page, None, None]:
    """Stream a query's result. A row is the text of a JSON object, or with `width`, a tuple of cells cut to that.

    The `filters` are `connect`'s. Unlike there, Ctrl-C stops the query, and a tape's error keeps its class.
    """
    if query != query.encode(errors="replace").decode():
        raise QueryError("the query is not UTF-8.")
    scan = Scan([Part(path) for path in tapes_in(paths)], Wanted.of(**filters))
    scan.on_tape = on_tape
    with (
        disk.temporary_folder("tapehead-") as spill,
        _connect_to(scan) as connection,
        ThreadPoolExecutor(1) as pool,  # on this thread, DuckDB would ignore Ctrl-C or turn it into its own error
    ):
        connection.execute("SET temp_directory = ?", [spill])
        connection.execute("SET enable_progress_bar = false")
        connection.execute("SET python_enable_replacements = false")
        pages = _pages(connection, query, width)
        future = pool.submit(next, pages, None)
        try:
            while page := future.result():
                future = pool.submit(next, pages, None)
                yield page
        except (duckdb.Error, OSError) as error:
            first, *rest = str(error).strip().split("\n")
            problem = " ".join([first, *(line.strip() for line in rest if line.strip(" ^"))])
            raise scan.failure or QueryError(problem) from None
        finally:
            while not future.done():  # once is not enough, since the next statement may not have begun
                connection.interrupt()
                wait([future], timeout=0.05)
            pages.close()
    for path, torn in scan.torn.items():
        on_torn(path, torn)


def _pages(connection: duckdb.DuckDBPyConnection, query: str, width: int | None) -> Generator[Page, None, None]:
    """Full pages, though DuckDB's batches may be short. A result without rows gives one empty page."""
    if (result := connection.sql(query)) is None:
        return
    if width is not None and result.columns == ["explain_key", "explain_value"]:
        yield Page(result.columns, [], [plan for _, plan in result.fetchall()], is_plan=True)
        return
    columns = result.columns
    numeric = [name for name, of in zip(columns, result.types, strict=True) if of.id.endswith(_NUMBER_ENDINGS)]
    size, rows = (_JSON_ROWS, _json_rows(result)) if width is None else (_PAGE_ROWS, _text_rows(result, width))
    yield Page(columns, numeric, list(islice(rows, size)))
    while page := list(islice(rows, size)):
        yield Page(columns, numeric, page)


def _text_rows(result: duckdb.DuckDBPyRelation, width: int) -> Iterator[Any]:
    cells = (f"coalesce(left(#{n}::VARCHAR, {width}), 'NULL')" for n in range(1, len(result.columns) + 1))
    for batch in result.project(", ".join(cells)).to_arrow_reader(_PAGE_ROWS):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _json_rows(result: duckdb.DuckDBPyRelation) -> Iterator[Any]:
    fields: dict[str, str] = {}
    taken: set[str] = set()
    for number, (name, of_type) in enumerate(zip(result.columns, result.types, strict=True), 1):
        while name.lower() in taken:  # DuckDB's names ignore case
            name += "_1"
        taken.add(name.lower())
        if of_type.id == "blob":
            fields[name] = f"to_base64(#{number})"
        elif of_type.id == "timestamp with time zone":
            fields[name] = f"strftime(timezone('UTC', #{number}), '%Y-%m-%dT%H:%M:%S.%fZ')"
        else:
            fields[name] = f"#{number}"
    pairs = ('"' + name.replace('"', '""') + f'" := {value}' for name, value in fields.items())
    for batch in result.project(f"to_json(struct_pack({', '.join(pairs)}))::VARCHAR").to_arrow_reader(_JSON_ROWS):
        for text in batch.column(0).to_pylist():
            yield text if jsontext.is_json(text) else _STRING_OR_NON_NUMBER.sub(lambda found: found[1] or "null", text)


def _connect_to(scan: Scan) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect()
    # DuckDB takes from a stream with one thread at a time, so the stream has threads of its own.
    [(threads,)] = connection.execute("SELECT current_setting('threads')").fetchall()
    connection.register("_frames", _Stream(scan, min(threads, _THREADS_MAX)))
    connection.execute("CREATE TEMPORARY VIEW raw_frames AS SELECT * EXCLUDE (value) FROM _frames")
    connection.execute(f"CREATE TEMPORARY VIEW frames AS SELECT tape, seq, time, kind, {_DATA} AS data FROM _frames")
    # In a schema of their own, so that a table of the user's with such a name comes first.
    connection.execute("CREATE SCHEMA conversations")
    for name, (columns, query) in _VIEWS.items():
        connection.register(f"_{name}", _Rows(scan, name, pa.schema([*list(SCHEMA)[:3], *columns.items()])))
        connection.execute(f"CREATE VIEW conversations.{name} AS {query}")
    connection.execute("SET search_path = 'main,conversations'")
    return connection


class _Rows:
    """As `_Stream`, for the function of this name in `conversations`."""

    def __init__(self, scan: Scan, name: str, schema: pa.Schema) -> None:
        self._scan, self._name, self._schema = scan, name, schema

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._batches()).__arrow_c_stream__(requested_schema)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        from tapehead.query import conversations  # slow to import, and a query of frames does without it

        rows = self._scan.rows(getattr(conversations, self._name))
        while some := list(islice(rows, _JSON_ROWS)):
            yield pa.record_batch(list(zip(*some, strict=True)), schema=self._schema)


class _Stream:
    """Starts a new scan each time that DuckDB asks, so that a query may read it more than once."""

    def __init__(self, scan: Scan, threads: int) -> None:
        self._scan, self._threads = scan, threads

    def __arrow_c_schema__(self) -> object:
        return _SCHEMA.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        batches = self._scan.batches_ahead(_with_value, self._threads)
        return pa.RecordBatchReader.from_batches(_SCHEMA, batches).__arrow_c_stream__(requested_schema)


def _with_value(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Add the payloads again, in the same memory, as JSON that is NULL unless DuckDB is sure to accept it."""
    payloads = batch.column("data")
    _, offsets, data = payloads.buffers()
    count = payloads.offset + len(payloads)
    valid = bytearray((count + 7) // 8)
    lib.th_mark_json(ffi.from_buffer(data), ffi.from_buffer(offsets), count, ffi.from_buffer(valid))
    buffers = [pa.py_buffer(valid), offsets, data]
    values = pa.Array.from_buffers(_VALUE.type, len(payloads), buffers, offset=payloads.offset)
    return batch.append_column(_VALUE, values)
