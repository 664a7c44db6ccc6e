"""What a scrubbed copy would leave behind, unread."""

import shlex

from tapehead import Reader, TapeError
from tapehead.engine import left_out_of_copy
from tapehead.format import name_voided


class WouldDropError(TapeError):
    """The copy would lack whole frames or a second tape, and `drop_voids` was not given. Nothing was changed."""


class Dropped:
    """A tape's voids and torn tail. It raises if frames are damaged, since a copy would lose them."""

    def __init__(self, tape: Reader) -> None:
        self._tape = tape
        self.size, voids = left_out_of_copy(tape)
        self.frames = sum(void.frames for void in voids)
        self.other_tapes = [offset for void in voids for offset in void.other_tapes]

    def refusal(self) -> str | None:
        """Why these bytes must not go unasked, and how to save them; or None if they hold nothing whole."""
        if not (held := name_voided(self.frames, self.other_tapes)):
            return None
        return (
            f"its voids or torn tail hold {held}, which scrubbing would drop. Copy them out first with "
            f'"tapehead salvage --voids {shlex.quote(self._tape.path)} NEW.tape", and scrub the copies too. '
            "Then give --drop-voids (drop_voids=True in Python)."
        )
