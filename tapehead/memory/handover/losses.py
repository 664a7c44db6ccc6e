"""The frames that a tape once had and cannot give, in words for a handover."""

from tapehead import Reader
from tapehead.format import kinds, name_frames, plural
from tapehead.memory.item import LOST, Item, Source, transcript_id


def of_tape(tape: Reader, damaged: list[range], session: str | None) -> list[Item]:
    """One item that names all that the tape has lost, or none. `damaged` is what a full read has met."""
    damaged, lost, voided = list(damaged), list[range](), list[tuple[int, int]]()
    # A copy has no voids, but it keeps the frames of the repairs, which count what was voided.
    for frame in tape.replay(kinds=(kinds.LOST, kinds.REPAIR), on_damage=lambda error: damaged.append(error.lost)):
        if frame.kind == kinds.LOST:
            lost.append(range(frame.seq, frame.seq + 1))
        elif (repair := kinds.read_repair(frame.data)) and (repair.frames or tape.may_have_lost(frame)):
            voided.append((frame.seq, repair.frames))
    if (torn := tape.torn) and (torn.frames or tape.may_have_lost()):
        voided.append((len(tape), torn.frames))
    if not (damaged or lost or voided):
        return []
    parts = [
        f"{name_frames(*ranges)} ({why})" for ranges, why in ((damaged, "damaged"), (lost, "lost to damage")) if ranges
    ]
    if counted := [range(seq, seq + 1) for seq, count in voided if count]:
        whole = plural(sum(count for _, count in voided), "whole frame")
        parts.append(f"{whole} (voided or torn off at {name_frames(*counted)})")
    # Bytes that were zeroed or overwritten show no whole frame, but may have held some.
    if uncounted := [range(seq, seq + 1) for seq, count in voided if not count]:
        parts.append(f"any frames torn off at {name_frames(*uncounted)}")
    hint = ' "tapehead salvage --voids" copies what can still be read.' if damaged or counted else ""
    source = Source(tape.path, min([*(part.start for part in damaged + lost), *(seq for seq, _ in voided)]))
    text = f"this handover lacks {' and '.join(parts)}.{hint}"
    return [Item(f"{transcript_id(source)}.{LOST}", LOST, text, session, tape.label.created, source)]
