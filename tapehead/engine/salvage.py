"""Copies what can be read of a tape into a new one."""

import errno
from collections.abc import Iterator
from typing import Any

import msgspec

from tapehead._native import Frame, Frames
from tapehead.engine import claim, disk, headers, tail
from tapehead.engine import voids as contents
from tapehead.engine.copying import LostAllowance
from tapehead.engine.create import building
from tapehead.engine.disk import Source, StrPath
from tapehead.engine.findings import Torn, Voided
from tapehead.engine.labels import open_source, read_label
from tapehead.engine.results import as_json
from tapehead.engine.scan import Decoded, Parser, decode, merge_damage
from tapehead.engine.selection import Selection
from tapehead.engine.urls import is_url
from tapehead.engine.writer import Writer
from tapehead.errors import DamagedTapeError, NotATapeError
from tapehead.format import ID_SIZE, Place, encode_label, kinds, lineage

_PAGE_SIZE = 4096


class Salvaged(msgspec.Struct, frozen=True):
    path: str
    frames: int
    """How many were copied."""
    lost: list[range]
    torn: Torn | None
    voids_path: str | None = None
    void_frames: int = 0
    voided: int = 0
    """How many whole frames lie in the original's voids, whether or not they were copied."""
    other_tapes: list[int] = msgspec.field(default_factory=list)
    """The offset of each other tape that starts in a void or in the torn tail."""

    def to_json(self) -> dict[str, Any]:
        return as_json(self)


class _Forgiving:
    """A file whose unreadable pages read as zeros, and so as damage."""

    def __init__(self, file: Source) -> None:
        self.path, self._read = file.path, file.read
        self.size, self.stamp, self.is_named = file.size, file.stamp, file.is_named
        self.is_locked, self.close = file.is_locked, file.close

    def read(self, offset: int, size: int) -> bytes:
        try:
            return self._read(offset, size)
        except OSError as error:
            if error.errno != errno.EIO:
                raise
        page_end = offset - offset % _PAGE_SIZE + _PAGE_SIZE
        if offset + size <= page_end:
            return bytes(max(0, min(size, self.size() - offset)))
        half = max(page_end, (offset + size // 2) // _PAGE_SIZE * _PAGE_SIZE) - offset
        return self.read(offset, half) + self.read(offset + half, size - half)


def salvage(path: StrPath, new: StrPath, *, voids: bool = False) -> Salvaged:
    """Copy every readable frame to the tape `new` under its old number, with a `tape.lost` for each of the rest.

    With `voids`, whole frames inside voids and a torn tail, other tapes' too, go to `*.voids.tape` beside it.
    """
    new = claim.local_name(new)
    voids_path = new.removesuffix(".tape") + ".voids.tape" if voids else None
    if voids_path:
        disk.refuse_existing(voids_path)
    file = open_source(path)
    if not is_url(file.path):  # a failed request raises EIO too, and says nothing about the tape's bytes
        file = _Forgiving(file)
    try:
        size = file.size()
        salt, origin, meta = _identify(file, size)
        parser = Parser(file, salt, Place(origin, 0), size)
        with building(new, meta=meta) as writer:
            lost, stretches = _copy(parser, writer, file, salt)
            end = parser.result().end.offset
            # Displaced frames in the torn tail were acknowledged, and no repair has reused their numbers yet.
            for frame in contents.displaced_frames(file, salt, origin, end, size):
                if frame.seq == len(writer):
                    writer.copy_frame(frame)
            copied = len(writer) - sum(map(len, lost))
            torn = tail.torn_tail(file, salt, end, size, file.is_locked())
            if torn and (repair := contents.repair_for_copy(file, salt, torn)):
                writer.copy_frame(repair)
        voided = sum(contents.count_frames(file, salt, *void) for void in stretches)
        stretches += [Voided(torn.offset, torn.end)] if torn else []
        others = [offset for void in stretches for offset in contents.other_tapes(file, *void)]
        found = 0
        if voids_path is not None:
            with building(voids_path) as writer:
                found = sum(_copy_void(contents.frames(file, salt, origin, *void), void, writer) for void in stretches)
        return Salvaged(new, copied, lost, torn, voids_path, found, voided, others)
    finally:
        file.close()


def _identify(file: Source, size: int) -> tuple[int, int, dict[str, Any]]:
    try:
        label = read_label(file)
    except (DamagedTapeError, NotATapeError) as error:
        salt = headers.infer_salt(file, size)
        if salt is None and isinstance(error, NotATapeError):
            raise
        return salt or 0, 0, {}
    try:
        encode_label(bytes(ID_SIZE), 0, label.meta)
    except ValueError:  # another program wrote meta that this one cannot, and the frames matter more
        return label.salt, label.size, {}
    return label.salt, label.size, lineage.meta_for_copy(label.meta)


def _copy(parser: Parser, writer: Writer, file: Source, salt: int) -> tuple[list[range], list[Voided]]:
    lost, voids, time = [], [], 0.0
    allowance = LostAllowance(file.path, file.size())
    for piece in merge_damage(decode(parser.scan())):
        if isinstance(piece, Decoded):
            for frame in Frames(piece.runs, piece.sources, Selection(), False):
                writer.copy_frame(contents.for_copy(file, salt, frame))
            time = frame.time
        elif isinstance(piece, Voided):
            voids.append(piece)
        elif piece.lost:
            allowance.spend(piece.lost, piece.offset)
            lost.append(piece.lost)
            filler = Frame(0, time or disk.now(), kinds.LOST, kinds.lost_payload(piece.offset, piece.lost))
            for _ in piece.lost:
                writer.copy_frame(filler)
    return lost, voids


def _copy_void(frames: Iterator[Frame], void: Voided, writer: Writer) -> int:
    found, expected = 0, -1
    for frame in frames:
        if frame.seq != expected:
            writer.copy_frame(Frame(0, frame.time, kinds.VOID, kinds.void_payload(void.offset, void.end, frame.seq)))
        writer.copy_frame(frame)
        found, expected = found + 1, frame.seq + 1
    return found
