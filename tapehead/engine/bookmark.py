"""The one rule for whether what was read from a tape is still true."""

from typing import Self

import msgspec
import xxhash

from tapehead.engine import headers
from tapehead.engine.disk import Readable
from tapehead.engine.headers import HEADER_SIZE, Header
from tapehead.format import Label, jsontext

# A chunk's checksum does not depend on earlier chunks, so two copies that have diverged can end in the same chunk.
# A bookmark therefore hashes this many bytes, up to the end of that chunk.
_COMPARED_SIZE = 16 * 1024


class Bookmark(msgspec.Struct, frozen=True, array_like=True):
    """A tape as of some moment. Only `frames`, its length then, is for callers; `Reader.holds` reads the rest."""

    frames: int
    tape_id: str
    size: int
    held: Header | None
    """The last chunk with frames, or a seal after it. If it is still there, so is all before it."""
    digest: int

    def __bytes__(self) -> bytes:
        return jsontext.dumps([self.frames, self.tape_id, self.size, self.held and list(self.held), self.digest])

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Raises ValueError unless `bytes(bookmark)` gave the data."""
        try:
            return jsontext.loader(cls)(data)
        except msgspec.DecodeError:
            raise ValueError("these bytes are no bookmark") from None


def make(file: Readable, label: Label, frames: int, size: int, held: Header | None) -> Bookmark:
    return Bookmark(frames, label.id, size, held, _digest(file, held) if held else 0)


def holds(file: Readable, label: Label, frames: int, size: int, bookmark: Bookmark) -> bool:
    """Whether the tape, which has `frames` frames in `size` bytes, has only grown since the bookmark."""
    held = bookmark.held
    if label.id != bookmark.tape_id or frames < bookmark.frames:
        return False
    if held is None:
        return True
    if headers.at(file, label.salt, held.offset) != held or _digest(file, held) != bookmark.digest:
        return False
    return not is_voided(file, held, bookmark.frames, bookmark.size, held.end, size)


def is_voided(file: Readable, held: Header, frames: int, old_size: int, offset: int, size: int) -> bool:
    """Whether the headers from `offset` on show that the chunk `held` has been voided or cut off.

    `held` was the last chunk with frames when the tape had `frames` frames in `old_size` bytes.
    """
    for header in headers.forwards(file, held.salt, offset, size):
        if header == held:
            continue
        follows = header.epoch == held.next_epoch and header.first >= frames
        if not follows and header.offset + HEADER_SIZE > old_size:
            return True  # a repair was written and later destroyed, so its void may have covered `held`
        if header.is_repair:
            return header.synced <= held.offset and header.first < frames
        if header.offset < held.end:
            return True  # the file was cut inside `held`, and has grown again
        if header.synced > held.offset:
            break
    return False


def _digest(file: Readable, held: Header) -> int:
    start = max(0, held.end - _COMPARED_SIZE)
    return xxhash.xxh3_64_intdigest(file.read(start, held.end - start))
