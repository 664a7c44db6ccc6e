"""What reading a tape can find besides frames."""

from typing import NamedTuple

import msgspec

from tapehead.errors import DamagedTapeError


class Damage(msgspec.Struct, frozen=True):
    """Bytes from `offset` to `end` that cannot be read, and the frames they held: none for a seal or mark."""

    offset: int
    end: int
    lost: range

    def error(self, path: str) -> DamagedTapeError:
        first, last = self.lost.start, self.lost.stop - 1
        frames = f"frame {first} is" if first == last else f"frames {first}-{last} are"
        message = f'{frames} damaged (byte {self.offset}). Run "tapehead salvage" to copy the rest.'
        return DamagedTapeError(message, path, self.lost, self.offset)


class Torn(msgspec.Struct, frozen=True):
    """A torn tail: the bytes from `offset` to `end`, and how many whole frames lie among them."""

    offset: int
    end: int
    frames: int


class Void(msgspec.Struct, frozen=True):
    """A torn tail that a repair has closed, and what `salvage` can still get out of it."""

    offset: int
    end: int
    frames: int
    """How many whole frames of this tape lie in it."""
    other_tapes: list[int]
    """The offset of each other tape that starts in it, as after `cat a.tape b.tape`."""


class Voided(NamedTuple):
    """The bytes of a void, as the parser passes over them."""

    offset: int
    end: int
