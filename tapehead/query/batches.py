"""The engine's columns as Arrow record batches."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tapehead.engine import Columns, SmallTape, columns_of
from tapehead.extras import require

if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = require("pyarrow", "arrow")

SCHEMA = pa.schema(
    [
        ("tape", pa.large_string()),
        ("seq", pa.int64()),
        ("time", pa.timestamp("us", tz="UTC")),
        ("kind", pa.large_string()),
        ("data", pa.large_binary()),
    ]
)
# Each row repeats its tape's path, which can be far longer than a frame.
_ROWS_MAX = 32 * 1024


def record_batches(path: str, columns: Columns) -> Iterator[pa.RecordBatch]:
    """They share the columns' memory."""
    tape, count = _names([(tape_name(path), 1)])[0], len(columns.seqs) // 8
    for start in range(0, count, _ROWS_MAX):
        rows = min(count - start, _ROWS_MAX)
        yield pa.RecordBatch.from_arrays([pa.repeat(tape, rows), *_frame_arrays(columns, start, rows)], schema=SCHEMA)


def joined_batches(tapes: Sequence[tuple[str, SmallTape]]) -> list[pa.RecordBatch]:
    """One batch for several small tapes, as a rule, since each batch has a cost of its own."""
    if sum(tape.length for _, tape in tapes) > _ROWS_MAX:
        return [batch for path, tape in tapes for batch in record_batches(path, columns_of(tape.frames)[0])]
    columns, counts = columns_of(*(tape.frames for _, tape in tapes))
    names = _names([(tape_name(path), count) for (path, _), count in zip(tapes, counts, strict=True)])
    rows = len(names)
    return [pa.RecordBatch.from_arrays([names, *_frame_arrays(columns, 0, rows)], schema=SCHEMA)] if rows else []


def tape_name(path: str) -> bytes:
    """The value of the column `tape`. It must be UTF-8, though a path need not be."""
    return path.encode(errors="backslashreplace")


def _names(counts: Sequence[tuple[bytes, int]]) -> pa.Array:
    """From buffers, since `pa.array` and `pa.scalar` load pandas."""
    offsets = array("q", [0])
    for name, count in counts:
        offsets.extend(range(offsets[-1] + len(name), offsets[-1] + len(name) * count + 1, len(name)))
    text = b"".join(name * count for name, count in counts)
    return pa.Array.from_buffers(SCHEMA.types[0], len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(text)])


def _frame_arrays(columns: Columns, start: int, rows: int) -> list[pa.Array]:
    seqs, times, kind_offsets, kinds, data_offsets, data = map(pa.py_buffer, columns)
    layouts = [[None, seqs], [None, times], [None, kind_offsets, kinds], [None, data_offsets, data]]
    return [
        pa.Array.from_buffers(of_type, rows, layout, 0, start)
        for of_type, layout in zip(SCHEMA.types[1:], layouts, strict=True)
    ]
