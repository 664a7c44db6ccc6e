"""Tapes as DuckDB tables. docs/many-tapes.md is the manual."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tapehead._scan import ffi, lib
from tapehead.engine import Kinds, OnDamage, Time
from tapehead.extras import require

if TYPE_CHECKING:
    import duckdb
    import pyarrow as pa
else:
    duckdb = require("duckdb", "sql")
    pa = require("pyarrow", "sql")

from tapehead.query.arrow import SCHEMA, Part, Paths, Scan, Wanted, grouped, tapes_in

__all__ = ["connect"]

_VALUE = pa.field("value", pa.large_string(), metadata={"ARROW:extension:name": "arrow.json"})
_SCHEMA = SCHEMA.append(_VALUE)
# Beyond a few, the streams only queue for the GIL.
_STREAMS_MAX = 4
# Small tapes' batches are joined up to this size: going to and from DuckDB for each costs more than the copy.
_BURST_SIZE = 2 * 1024 * 1024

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


def connect(
    paths: Paths,
    kinds: Kinds | None = None,
    since: Time | None = None,
    until: Time | None = None,
    *,
    internal: bool = False,
    on_damage: OnDamage | None = None,
) -> duckdb.DuckDBPyConnection:
    """A DuckDB connection with two views of the tapes, which each query reads afresh.

    In `frames`, `data` is JSON: the payload's value, else its text as a string, else NULL. In `raw_frames` it is
    the payload's bytes.
    """
    wanted = Wanted.of(kinds, since, until, internal, on_damage)
    return connect_to(Scan([Part(path) for path in tapes_in(paths)], wanted))


def connect_to(scan: Scan) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect()
    # DuckDB takes from a stream with one thread at a time, so each of a few gets its share of the tapes.
    [(threads,)] = connection.execute("SELECT current_setting('threads')").fetchall()
    tapes = len(scan.parts)
    count = max(1, min(threads, tapes, _STREAMS_MAX))
    for nth in range(count):
        share = slice(tapes * nth // count, tapes * (nth + 1) // count)
        connection.register(f"_share_{nth}", _Stream(scan, share))
    shares = " UNION ALL ".join(f"FROM _share_{nth}" for nth in range(count))
    connection.execute(f"CREATE TEMPORARY VIEW raw_frames AS SELECT * EXCLUDE (value) FROM ({shares})")
    connection.execute(f"CREATE TEMPORARY VIEW frames AS SELECT tape, seq, time, kind, {_DATA} AS data FROM ({shares})")
    return connection


class _Stream:
    """Starts a new scan each time that DuckDB asks, so that a query may read it more than once."""

    def __init__(self, scan: Scan, share: slice) -> None:
        self._scan, self._share = scan, share

    def __arrow_c_schema__(self) -> object:
        return _SCHEMA.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        groups = grouped(self._scan.batches(self._share), _BURST_SIZE)
        batches = (_with_value(pa.concat_batches(group) if group[1:] else group[0]) for group in groups)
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
