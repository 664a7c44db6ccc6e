"""What a scrubbed copy would leave behind, unread."""

import contextlib
import shlex
from collections.abc import Iterable, Iterator

from tapehead import Damage, Frame, Reader, TapeError
from tapehead.engine import disk, voids
from tapehead.engine.parser import Parser
from tapehead.format.seal import Place


class WouldDropError(TapeError):
    """The copy would lack whole frames or a second tape, and `drop_voids` was not given. Nothing was changed."""


class Dropped:
    """A tape's voids and torn tail. It raises if frames are damaged, since a copy would lose them."""

    def __init__(self, tape: Reader) -> None:
        self._tape = tape
        self.size = 0
        """The bytes that belong to no whole chunk."""
        with contextlib.closing(disk.open_to_read(tape.path)) as file:
            parser = Parser(file, tape.label.salt, Place(tape.label.size, 0), tape.size)
            for piece in parser.skim():
                if isinstance(piece, Damage) and piece.lost:
                    raise piece.error(tape.path)
                self.size += piece.end - piece.offset
            self.size += tape.size - int(parser.cursor.offset)
            self._voids = tape.voids(torn=True) if self.size else []
        self.frames = sum(void.frames for void in self._voids)
        self.other_tapes = [offset for void in self._voids for offset in void.other_tapes]

    def refusal(self) -> str | None:
        """Why these bytes must not go unasked, and how to save them; or None if they hold nothing whole."""
        if not (held := voids.describe(self._voids)):
            return None
        return (
            f"its voids or torn tail hold {held}, which scrubbing would drop. Copy them out first with "
            f'"tapehead salvage --voids {shlex.quote(self._tape.path)} NEW.tape", and scrub the copies too. '
            "Then give --drop-voids (drop_voids=True in Python)."
        )

    def with_repairs(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """The frames, with repairs that say what the dropped bytes may have held."""
        tape = self._tape
        with contextlib.closing(disk.open_to_read(tape.path)) as file:
            yield from (voids.for_copy(file, tape.label.salt, frame) for frame in frames)
            if (torn := tape.torn) and (repair := voids.repair_for_copy(file, tape.label.salt, torn)):
                yield repair
