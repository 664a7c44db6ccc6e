"""Whether an error should advise `heal`. It does so only if a trial in memory has restored something."""

from tapehead.engine import headers
from tapehead.engine.disk import Readable
from tapehead.engine.findings import Damage
from tapehead.engine.headers import HEADER_SIZE
from tapehead.engine.healing.overlay import Sized
from tapehead.engine.healing.plan import Plan
from tapehead.engine.healing.survey import Start
from tapehead.engine.scan import Sources
from tapehead.errors import UnsupportedVersionError

# A read that meets damage must stay cheap, so it looks only this far past the damage, and only this many times.
_LOOK_SIZE = 2 * 1024 * 1024
_LOOKS_MAX = 3


def would_help(file: Readable, salt: int, size: int, start: Start, before: int) -> bool:
    """Whether the tape's own parity restores any byte between `start` and `before`."""
    try:
        return any(offset < before for offset, *_ in Plan(file, salt, size, start=start).changes())
    except UnsupportedVersionError:
        return False


class Hints:
    """Tells one read whether its damage can be healed. After `_LOOKS_MAX` trials it repeats its last answer."""

    def __init__(self, file: Sized, salt: int) -> None:
        self._file, self._salt = file, salt
        self._looks, self._answer = 0, False
        self._bare = range(0)  # a stretch that is known to have no parity

    def is_healable(self, damage: Damage) -> bool:
        if self._looks < _LOOKS_MAX:
            if source := Sources(self._file, self._salt).first_unreadable(damage.offset):
                damage = self._from_seal(*source)  # this chunk is whole, but one that it refers to is not
            size = min(self._file.size(), damage.end + _LOOK_SIZE)
            start = Start(damage.place)
            has_parity = self._has_parity(damage.offset, size)
            self._answer = has_parity and would_help(self._file, self._salt, size, start, damage.end)
            self._looks += 1
        return self._answer

    def _from_seal(self, offset: int, end: int) -> Damage:
        """The damage, widened back to a seal, since parsing must start where the frame number is known."""
        seals = headers.clear_seals(self._file, self._salt, 0, min(self._file.size(), end + _LOOK_SIZE))
        seal = next((seal for seal in seals if seal.offset < offset), None)
        return Damage(seal.offset, end, range(seal.first, seal.first)) if seal else Damage(0, end, range(0))

    def _has_parity(self, offset: int, end: int) -> bool:
        unseen = self._bare.stop - HEADER_SIZE if offset in self._bare else offset
        if any(header.is_parity for header in headers.forwards(self._file, self._salt, unseen, end)):
            return True
        self._bare = range(offset, end)
        return False
