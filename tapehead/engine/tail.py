"""Where a tape ends: found from the end of the file, and kept up as it grows."""

import msgspec

from tapehead.engine import bookmark, headers, voids
from tapehead.engine.disk import Source
from tapehead.engine.findings import Torn
from tapehead.engine.headers import HEADER_SIZE, Header
from tapehead.engine.index import Extent, read_seal
from tapehead.engine.scan import Parser, skim_whole
from tapehead.errors import TapeRewoundError
from tapehead.format import Label, Place


class Tail(msgspec.Struct, frozen=True):
    extent: Extent
    epoch: int = 0
    """The epoch of the next chunk to be written."""
    synced: int = 0
    """The highest offset that a whole chunk vouches for."""
    closed: bool = False
    """Whether the last chunk is a closing mark."""
    held: Header | None = None
    """The last chunk with frames, or else the last seal. If it is still there, so is all before it."""
    held_seal: int = 0
    """The offset of the last seal before `held`, or 0."""
    stamp: object = None
    """The file's stamp from before it was parsed."""


def locate(file: Source, label: Label) -> Tail:
    """Find the tape's end, by parsing from the last seal that is clear of every void."""
    stamp, size, salt = file.stamp(), file.size(), label.salt
    seals = headers.clear_seals(file, salt, label.size, size)
    anchor = next((h for h in seals if read_seal(file, salt, h.offset)), None)
    return _parse_on(file, label, size, stamp, anchor, 0)


def locate_in(data: bytes, label: Label, stamp: object) -> Tail | None:
    """`locate` for a file that is all in `data`, if it has only whole chunks and no seal after its last frame."""
    if (found := skim_whole(data, label)) is None or found.seal > found.held:
        return None
    held = headers.parse(data[found.held : found.held + HEADER_SIZE], label.salt, found.held) if found.held else None
    extent = Extent(found.end, found.seal, len(data))
    return Tail(extent, found.epoch, found.synced, found.closed, held, found.held_seal, stamp)


def advance(file: Source, label: Label, old: Tail) -> Tail:
    """Take in what was appended since `old`."""
    if not file.is_named():
        raise TapeRewoundError(
            "the file was removed or replaced while it was being read", file.path, hint="Open it again."
        )
    if (stamp := file.stamp()) == old.stamp:
        return old
    size = file.size()
    check_held(file, label, old, size)
    new = _parse_on(file, label, size, stamp, old.held, old.held_seal)
    if new.extent.end.number < old.extent.end.number:
        raise _rewound(file)
    return new


def check_held(file: Source, label: Label, tail: Tail, size: int) -> None:
    """Raise if any frame that `tail` counts has since been cut off or voided."""
    if (held := tail.held) is None:
        return
    if size < held.end:
        raise _rewound(file)
    if (held.is_repair or tail.synced <= held.offset) and headers.at(file, label.salt, held.offset) != held:
        raise _rewound(file)  # it was never synced, and its header is gone
    if bookmark.is_voided(file, held, tail.extent.end.number, tail.extent.size, held.offset, size):
        raise _rewound(file)


def torn_tail(file: Source, salt: int, end: int, size: int, writing: bool) -> Torn | None:
    """What lies past the last whole chunk, unless it is just the chunk that a writer is busy with."""
    if end >= size:
        return None
    if writing or file.size() > size:
        header = headers.at(file, salt, end)
        if size - end < HEADER_SIZE or (header is not None and header.end > size):
            return None
    return Torn(end, size, voids.count_frames(file, salt, end, size))


def _parse_on(file: Source, label: Label, size: int, stamp: object, anchor: Header | None, seal: int) -> Tail:
    place, epoch = (anchor.place, anchor.epoch) if anchor else (Place(label.size, 0), 0)
    parser = Parser(file, label.salt, place, size, epoch=epoch, seal=seal)
    parser.skim()
    found = parser.result()
    if found.held:
        anchor, seal = headers.at(file, label.salt, found.held), found.held_seal
    epoch = _epoch_after(file, label, found.end.offset, found.epoch) if found.torn else found.epoch
    return Tail(Extent(found.end, found.seal, size), epoch, found.synced, found.closed, anchor, seal, stamp)


def _epoch_after(file: Source, label: Label, torn: int, epoch: int) -> int:
    """The epoch for the repair that will close the torn tail at `torn`.

    If the tail starts with an earlier repair, that one counts although it is torn. Otherwise the two would share an
    epoch, and if the earlier header later rotted, the new one would vouch for the chunks in the old void.
    """
    header = headers.at(file, label.salt, torn)
    return header.next_epoch if header and header.is_repair else epoch


def _rewound(file: Source) -> TapeRewoundError:
    return TapeRewoundError(
        "frames that this reader has seen never reached the disk, and are gone", file.path, hint="Open the tape again."
    )
