"""What reading a tape can find besides frames."""

from typing import NamedTuple

import msgspec

from tapehead.errors import DamagedTapeError
from tapehead.format import Place, name_frames

HEAL_HINT = 'Run "tapehead heal" to restore it from parity, or "tapehead salvage" to copy the rest.'


class Damage(msgspec.Struct, frozen=True):
    """Bytes from `offset` to `end` that cannot be read, and the frames they held: none for a seal or mark."""

    offset: int
    end: int
    lost: range

    @property
    def place(self) -> Place:
        return Place(self.offset, self.lost.start)

    def error(self, path: str, healable: bool = False) -> DamagedTapeError:
        problem = f"{name_frames(self.lost)} {'is' if len(self.lost) == 1 else 'are'} damaged (byte {self.offset})"
        hint = HEAL_HINT if healable else 'Run "tapehead salvage" to copy the rest.'
        return DamagedTapeError(problem, path, self.lost, self.offset, hint=hint)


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
