"""Frames as columns."""

from typing import NamedTuple

from tapehead._native import Frames, join_columns


class Columns(NamedTuple):
    """Frames as Arrow lays them out. Numbers, microseconds and offsets are 64-bit, in the machine's order."""

    seqs: bytes
    times: bytes
    kind_offsets: bytes
    kinds: bytes
    data_offsets: bytes
    data: bytes


def columns_of(*batches: "Frames[bytes]") -> tuple[Columns, tuple[int, ...]]:
    """The frames of all the batches, in one copy that lets go of the GIL, and how many each batch gave."""
    buffers, counts = join_columns(*batches)
    return Columns(*buffers), counts
