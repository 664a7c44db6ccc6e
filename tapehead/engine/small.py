"""A Reader's shortcuts for a small local tape, whose time would otherwise go to planning the read."""

from tapehead.engine import tail
from tapehead.engine.disk import File, Source
from tapehead.engine.index import Extent
from tapehead.engine.labels import read_label
from tapehead.engine.scan import Decoded, decode_whole
from tapehead.engine.tail import Tail
from tapehead.format import Label

# Up to here, checking every chunk is quicker than looking for the last seal.
SIZE_MAX = 127 * 1024
_RAW_MAX = 1024 * 1024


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
