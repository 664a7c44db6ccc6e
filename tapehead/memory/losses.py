"""The frames that a tape once had and cannot give, in words for a handover."""

from collections.abc import Iterable

from tapehead import Frame, Reader
from tapehead.engine import LOST_KIND, REPAIR_KIND
from tapehead.memory.item import LOST, Item, Source, transcript_id

_RANGES_SHOWN = 8


def merged(ranges: Iterable[range]) -> list[range]:
    """In order, with those that touch or overlap joined."""
    joined: list[range] = []
    for part in sorted(ranges, key=lambda part: part.start):
        if joined and part.start <= joined[-1].stop:
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, part.stop))
        else:
            joined.append(part)
    return joined


def of_tape(tape: Reader, damaged: list[range], session: str | None) -> list[Item]:
    """One item that names all that the tape has lost, or none. `damaged` is what a full read has met."""
    damaged, lost, voided = list(damaged), list[range](), list[tuple[int, int]]()
    # A copy has no voids, but it keeps the frames of the repairs, which count what was voided.
    for frame in tape.replay(kinds=(LOST_KIND, REPAIR_KIND), on_damage=lambda error: damaged.append(error.lost)):
        if frame.kind == LOST_KIND:
            lost.append(range(frame.seq, frame.seq + 1))
        elif count := _frames_voided_by(frame):
            voided.append((frame.seq, count))
    if (torn := tape.torn) and torn.frames:
        voided.append((len(tape), torn.frames))
    if not (damaged or lost or voided):
        return []
    parts = [f"{_named(ranges)} ({why})" for ranges, why in ((damaged, "damaged"), (lost, "lost to damage")) if ranges]
    if voided:
        count = sum(count for _, count in voided)
        places = _named([range(seq, seq + 1) for seq, _ in voided])
        parts.append(f"{count:,} whole frame{'s' * (count != 1)} (voided or torn off at {places})")
    hint = ' "tapehead salvage --voids" copies what can still be read.' if damaged or voided else ""
    source = Source(tape.path, min([*(part.start for part in damaged + lost), *(seq for seq, _ in voided)]))
    text = f"this handover lacks {' and '.join(parts)}.{hint}"
    return [Item(f"{transcript_id(source)}.{LOST}", LOST, text, session, tape.label.created, source)]


def _frames_voided_by(repair: Frame) -> int:
    try:
        return int(repair.json()["frames"])
    except (ValueError, TypeError, KeyError):  # any program can copy in a frame of this kind
        return 0


def _named(ranges: list[range]) -> str:
    ranges = merged(ranges)
    names = [f"{part.start}-{part[-1]}" if len(part) > 1 else str(part.start) for part in ranges[:_RANGES_SHOWN]]
    if more := sum(map(len, ranges[_RANGES_SHOWN:])):
        names.append(f"and {more:,} more")
    return ("frame " if sum(map(len, ranges)) == 1 else "frames ") + ", ".join(names)
