"""The engine's columns as Arrow record batches."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tapehead.engine import Columns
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
    name, count = path.encode(errors="backslashreplace"), _count(columns)
    tape = _names([(name, 1)])[0]
    for start in range(0, count, _ROWS_MAX):
        rows = min(count - start, _ROWS_MAX)
        yield pa.RecordBatch.from_arrays([pa.repeat(tape, rows), *_frame_arrays(columns, start, rows)], schema=SCHEMA)


def joined_batches(tapes: Sequence[tuple[str, Columns]]) -> list[pa.RecordBatch]:
    """One batch for several small tapes, as a rule. Arrow's objects for each would cost more than the copy."""
    counts = [(path.encode(errors="backslashreplace"), _count(columns)) for path, columns in tapes]
    rows = sum(count for _, count in counts)
    if len(tapes) == 1 or not 0 < rows <= _ROWS_MAX:
        return [batch for tape in tapes for batch in record_batches(*tape)]
    seqs, times, kind_offsets, kinds, data_offsets, data = zip(*(columns for _, columns in tapes), strict=True)
    join = b"".join
    whole = Columns(join(seqs), join(times), _joined(kind_offsets), join(kinds), _joined(data_offsets), join(data))
    return [pa.RecordBatch.from_arrays([_names(counts), *_frame_arrays(whole, 0, rows)], schema=SCHEMA)]


def _count(columns: Columns) -> int:
    return len(columns.seqs) // 8


def _joined(offsets: Sequence[bytes]) -> bytes:
    whole = array("q", [0])
    for each in offsets:
        whole.extend(map(whole[-1].__add__, memoryview(each).cast("q")[1:]))
    return whole.tobytes()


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
