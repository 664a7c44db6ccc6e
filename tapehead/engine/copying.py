"""What a copy of a tape needs, given that it gets the frames and none of the voids."""

from collections.abc import Iterator
from itertools import chain

from tapehead._native import Frame
from tapehead.engine import voids
from tapehead.engine.findings import Damage, Void
from tapehead.engine.reader import OnDamage, Reader
from tapehead.engine.scan import Parser
from tapehead.errors import DamagedTapeError
from tapehead.format import Place, kinds

_LOST_MAX, _LOST_PER_BYTE_MAX = 2**22, 64


class LostAllowance:
    """Each lost number costs a frame in a copy, so a forged header must not be able to ask for trillions."""

    def __init__(self, path: str, size: int) -> None:
        self._path, self._left = path, _LOST_MAX + _LOST_PER_BYTE_MAX * size

    def spend(self, lost: range, offset: int) -> None:
        self._left -= len(lost)
        if self._left < 0:
            problem = f"the headers claim {len(lost):,} lost frames at byte {offset}, too many for a file of this size"
            hint = "Replay it with on_damage to get the other frames."
            raise DamagedTapeError(problem, self._path, lost, offset, hint=hint)


def frames_for_copy(tape: Reader, stop: int | None = None, on_damage: OnDamage | None = None) -> Iterator[Frame]:
    """The frames up to `stop` for `Writer.copy_frame`, with repairs that say what their voids may have held.

    Without a `stop`, a repair comes last if the tape has a torn tail that may have held frames. With `on_damage`, a
    `tape.lost` stands in for each damaged frame, so that later frames keep their numbers.
    """
    errors: list[DamagedTapeError] = []
    allowance = LostAllowance(tape.path, tape.size)

    def note(error: DamagedTapeError) -> None:
        if on_damage is None:
            raise error
        on_damage(error)
        errors.append(error)

    for frame in chain(tape.replay(0, stop, internal=True, on_damage=note), [None]):
        while errors:
            error = errors.pop(0)
            payload = kinds.lost_payload(error.offset, error.lost)
            lost = range(error.lost.start, error.lost.stop if stop is None else min(error.lost.stop, stop))
            allowance.spend(lost, error.offset)
            for seq in lost:
                yield Frame(seq, tape.label.created, kinds.LOST, payload)
        if frame is not None:
            yield voids.for_copy(tape._file, tape._salt, frame)
    if stop is None and (torn := tape.torn) and (repair := voids.repair_for_copy(tape._file, tape._salt, torn)):
        yield Frame(len(tape), repair.time, repair.kind, repair.data)


def left_out_of_copy(tape: Reader) -> tuple[int, list[Void]]:
    """How many bytes belong to no whole chunk, and the voids and torn tail among them. Damaged frames raise."""
    parser = Parser(tape._file, tape._salt, Place(tape.label.size, 0), tape.size)
    size = counted_to = 0
    for fault in parser.skim():
        if isinstance(fault, Damage) and fault.lost:
            raise fault.error(tape.path)
        size += max(0, fault.end - max(fault.offset, counted_to))  # a void can lie within damage
        counted_to = max(counted_to, fault.end)
    size += tape.size - parser.result().end.offset
    return size, tape.voids(torn=True) if size else []
