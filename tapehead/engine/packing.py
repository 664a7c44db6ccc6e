"""Rewrites a closed tape for keeping: the same frames in less space."""

import shlex
from itertools import zip_longest

from tapehead.engine import claim, disk
from tapehead.engine.copying import frames_for_copy, left_out_of_copy
from tapehead.engine.create import LockedTape
from tapehead.engine.reader import Reader
from tapehead.engine.results import TapeResult
from tapehead.engine.voids import describe
from tapehead.errors import DamagedTapeError, TapeError, TapeLockedError

PACK_LEVEL = 12
_SEGMENT_SIZE = 4 * 1024 * 1024


class _NoGainError(Exception):
    pass


class _Packing(LockedTape):
    """A tape that gives way only to a smaller one which reads the same."""

    saved = 0

    def _swap(self, temporary: str, target: str) -> None:
        with Reader(temporary) as packed:
            self.saved = self.size - packed.size
            if self.saved <= 0:
                raise _NoGainError
            if any(old != new for old, new in zip_longest(frames_for_copy(self), packed.replay(internal=True))):
                raise TapeError("the packed copy does not read the same", self.path, hint="The tape was left alone.")
        super()._swap(temporary, target)


def pack(
    path: disk.StrPath, *, level: int = PACK_LEVEL, drop_voids: bool = False, lock_timeout: float = 0
) -> TapeResult:
    """Replace a closed tape by a smaller one with the same frames, numbers and times, and a new id.

    The result's `bytes` are those saved. Voids are dropped, but only with `drop_voids` if they hold whole frames or
    another tape.
    """
    name = claim.local_name(path)
    try:
        with _Packing(name, lock_timeout) as tape:
            if refusal := _refusal(tape, drop_voids):
                return TapeResult(name, "unchanged", problem=refusal)
            with tape.replacement(meta=tape.label.meta, level=level, segment_size=_SEGMENT_SIZE) as writer:
                for frame in frames_for_copy(tape):
                    writer.copy_frame(frame)
            return TapeResult(name, "done", tape.saved)
    except _NoGainError:
        return TapeResult(name, "unchanged")
    except TapeLockedError:
        return TapeResult.locked(name)
    except DamagedTapeError as error:
        return TapeResult(name, "damaged", problem=f"{error.problem}. {error.hint}")


def _refusal(tape: Reader, drop_voids: bool) -> str | None:
    """Why the tape must stay as it is. Damaged frames raise."""
    _, voids = left_out_of_copy(tape)
    path = shlex.quote(tape.path)
    if not tape.was_closed:  # a packed copy is closed, and would hide that the writer died
        return f'It was not closed. Run "tapehead recover {path}" first.'
    if (held := describe(voids)) and not drop_voids:
        return (
            f'Its voids hold {held}, which packing would drop. Copy them out with "tapehead salvage --voids {path} '
            'NEW.tape". Then give --drop-voids (drop_voids=True in Python).'
        )
    return None
