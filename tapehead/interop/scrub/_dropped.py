"""What a scrubbed copy would leave behind, unread."""

import contextlib
import shlex
from collections.abc import Iterable, Iterator

from tapehead import Frame, Reader, TapeError
from tapehead.engine import disk, voids
from tapehead.engine.findings import Damage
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
            self._repairs = {(v.offset, v.end): voids.repair_payload(file, tape.label.salt, v) for v in self._voids}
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
        """The frames, with repairs that say what the dropped bytes may have held.

        Without that, a session would take a call whose dispatch lay in them for one that never ran.
        """
        for frame in frames:
            if frame.kind == voids.REPAIR_KIND and self._tape.may_have_lost(frame):
                told = frame.json()
                payload = self._repairs.get((told.get("offset"), told.get("end")), frame.data)
                yield Frame(frame.seq, frame.time, frame.kind, payload)
            else:
                yield frame
        if (torn := self._tape.torn) and (torn.frames or self._tape.may_have_lost()):
            yield Frame(len(self._tape), disk.now(), voids.REPAIR_KIND, self._repairs[torn.offset, torn.end])
