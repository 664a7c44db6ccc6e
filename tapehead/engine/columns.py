"""Frames as columns, and a whole small tape's frames in one step, for reading many tapes on many threads."""

from contextlib import closing
from typing import NamedTuple

from tapehead._native import Frames, join_columns
from tapehead.engine import disk
from tapehead.engine.scan import decode_whole
from tapehead.engine.selection import Selection
from tapehead.engine.urls import is_url
from tapehead.errors import NotATapeError
from tapehead.format import BadLabelError, NewerLabelError, decode_label

_SIZE_MAX = 2 * 1024 * 1024
_RAW_MAX = 8 * 1024 * 1024
_ROW_SIZE_MAX = 4 * 8 + 255  # four numbers and a kind, besides the payload


class Columns(NamedTuple):
    """Frames as Arrow lays them out. Numbers, microseconds and offsets are 64-bit, in the machine's order."""

    seqs: bytes
    times: bytes
    kind_offsets: bytes
    kinds: bytes
    data_offsets: bytes
    data: bytes


class SmallTape(NamedTuple):
    length: int
    size: int
    """The most bytes of memory that the frames take, as they are or as columns."""
    frames: "Frames[bytes]"


def columns_of(*batches: "Frames[bytes]") -> tuple[Columns, tuple[int, ...]]:
    """The frames of all the batches, in one copy that lets go of the GIL, and how many each batch gave."""
    buffers, counts = join_columns(*batches)
    return Columns(*buffers), counts


def read_small(path: str, wanted: Selection) -> SmallTape | None:
    """A tape's wanted frames, from one read and one call that checks and decompresses without the GIL.

    None leaves the tape to a Reader: it is remote, has over 2 MiB or over 8 MiB of frames, or has anything unusual,
    such as damage, a void, a torn tail or references. `wanted` comes from `select`; its bounds must not be negative.
    """
    if is_url(path):
        return None
    try:
        with closing(disk.open_to_read(path)) as file:
            if (size := file.size()) > _SIZE_MAX:
                return None
            data = file.read(0, size)
        whole = decode_whole(data, decode_label(data), _RAW_MAX)
    except (IsADirectoryError, NotATapeError, BadLabelError, NewerLabelError):
        return None
    if whole is None:
        return None
    size_max = len(whole.runs) + sum(map(len, whole.sources)) + whole.stop * _ROW_SIZE_MAX
    return SmallTape(whole.stop, size_max, Frames(whole.runs, whole.sources, wanted, True))
