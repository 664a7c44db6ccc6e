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


def frames_for_copy(tape: Reader, stop: int | None = None, on_damage: OnDamage | None = None) -> Iterator[Frame]:
    """The frames up to `stop` for `Writer.copy_frame`, with repairs that say what their voids may have held.

    Without a `stop`, a repair comes last if the tape has a torn tail that may have held frames. With `on_damage`, a
    `tape.lost` stands in for each damaged frame, so that later frames keep their numbers.
    """
    errors: list[DamagedTapeError] = []

    def note(error: DamagedTapeError) -> None:
        if on_damage is None:
            raise error
        on_damage(error)
        errors.append(error)

    for frame in chain(tape.replay(0, stop, internal=True, on_damage=note), [None]):
        while errors:
            error = errors.pop(0)
            payload = kinds.lost_payload(error.offset, error.lost)
            for seq in range(error.lost.start, error.lost.stop if stop is None else min(error.lost.stop, stop)):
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
