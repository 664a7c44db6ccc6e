"""Shortcuts that read a small local tape whole, since its time would otherwise go to planning the read."""

from contextlib import closing
from typing import NamedTuple

from tapehead._native import Frames
from tapehead.engine import disk, tail
from tapehead.engine.disk import File, Source
from tapehead.engine.index import Extent
from tapehead.engine.labels import read_label
from tapehead.engine.scan import Decoded, decode_whole
from tapehead.engine.selection import Selection
from tapehead.engine.tail import Tail
from tapehead.engine.urls import is_url
from tapehead.errors import NotATapeError
from tapehead.format import BadLabelError, Label, NewerLabelError, decode_label

# Up to here, checking every chunk is quicker than looking for the last seal.
SIZE_MAX = 127 * 1024
_RAW_MAX = 1024 * 1024
# A query wants every frame and reads many tapes on many threads, so for `read_small` a larger tape still pays.
_QUERIED_SIZE_MAX = 2 * 1024 * 1024
_QUERIED_RAW_MAX = 8 * 1024 * 1024
_ROW_SIZE_MAX = 4 * 8 + 255  # four numbers and a kind, besides the payload


class SmallTape(NamedTuple):
    length: int
    size: int
    """The most bytes of memory that the frames take, as they are or as columns."""
    frames: "Frames[bytes]"


def locate(file: Source) -> tuple[Label, Tail]:
    """Any tape's label and end, from one read if it is small."""
    if isinstance(file, File):
        stamp, size = file.stamp(), file.size()
        if size <= SIZE_MAX:
            data = file.read(0, size)
            label = read_label(file, data)
            return label, (len(data) == size and tail.locate_in(data, label, stamp)) or tail.locate(file, label)
    label = read_label(file)
    return label, tail.locate(file, label)


def decode(file: Source, label: Label, extent: Extent) -> Decoded | None:
    """All the frames of a small tape with no seal and no fault.

    The file is read again, since a frame may have been voided after opening, and an idle Reader should hold no bytes.
    """
    if extent.seal or extent.end.offset > SIZE_MAX or not isinstance(file, File):
        return None
    whole = decode_whole(file.read(0, extent.end.offset), label, _RAW_MAX)
    return whole if whole and whole.stop == extent.end.number else None


def read_small(path: str, wanted: Selection) -> SmallTape | None:
    """A tape's wanted frames, from one read and one call that checks and decompresses without the GIL.

    None leaves the tape to a Reader: it is remote, has over 2 MiB or over 8 MiB of frames, or has anything unusual,
    such as damage, a void, a torn tail or references. `wanted` comes from `select`; its bounds must not be negative.
    """
    if is_url(path):
        return None
    try:
        with closing(disk.open_to_read(path)) as file:
            if (size := file.size()) > _QUERIED_SIZE_MAX:
                return None
            data = file.read(0, size)
        whole = decode_whole(data, decode_label(data), _QUERIED_RAW_MAX)
    except (IsADirectoryError, NotATapeError, BadLabelError, NewerLabelError):
        return None
    if whole is None:
        return None
    size_max = len(whole.runs) + sum(map(len, whole.sources)) + whole.stop * _ROW_SIZE_MAX
    return SmallTape(whole.stop, size_max, Frames(whole.runs, whole.sources, wanted, True))
