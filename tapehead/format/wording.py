"""Counts, frame numbers and the contents of voids in words, so that every message says them alike."""

from collections.abc import Iterable

_RANGES_NAMED_MAX = 8


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def merge_ranges(ranges: Iterable[range]) -> list[range]:
    """The ranges in order, with those that touch or overlap joined."""
    joined: list[range] = []
    for part in sorted(ranges, key=lambda part: part.start):
        if joined and part.start <= joined[-1].stop:
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, part.stop))
        else:
            joined.append(part)
    return joined


def name_frames(*ranges: range) -> str:
    """Such as "frame 3" or "frames 3-5, 9"."""
    parts = merge_ranges(ranges)
    names = [f"{part.start}-{part[-1]}" if len(part) > 1 else str(part.start) for part in parts[:_RANGES_NAMED_MAX]]
    if more := sum(map(len, parts[_RANGES_NAMED_MAX:])):
        names.append(f"and {more:,} more")
    return ("frame " if sum(map(len, parts)) == 1 else "frames ") + ", ".join(names)


def name_voided(frames: int, other_tapes: list[int]) -> str:
    """What voids hold, such as "3 whole frames and a second tape at byte 512", or "" if that is nothing."""
    parts = [plural(frames, "whole frame")] if frames else []
    if len(other_tapes) == 1:
        parts.append(f"a second tape at byte {other_tapes[0]}")
    elif other_tapes:
        parts.append(f"{len(other_tapes):,} other tapes from byte {other_tapes[0]} on")
    return " and ".join(parts)
