"""Says which frames a context lacks."""

from collections.abc import Sequence

from tapehead.format import name_frames, plural
from tapehead.messages import Lost

_PARTS_NAMED = 8


def describe(losses: Sequence[Lost]) -> str:
    """One line for some losses, which are in the order of the tape."""
    joined: list[Lost] = []
    for lost in losses:
        if joined and joined[-1].frames and lost.frames and joined[-1].frames.stop == lost.frames.start:
            lost = Lost(range(joined.pop().frames.start, lost.frames.stop))
        joined.append(lost)
    named = ", ".join(map(_name, joined[:_PARTS_NAMED]))
    more = f", and frames in {len(joined) - _PARTS_NAMED:,} more places" if joined[_PARTS_NAMED:] else ""
    hint = ' "tapehead salvage --voids" copies whole frames out of voids.' * any(lost.voided for lost in joined)
    return f"the context lacks what the tape has lost: {named}{more}.{hint}"


def _name(lost: Lost) -> str:
    if lost.frames:
        return name_frames(lost.frames)
    count = plural(lost.voided, "whole frame") if lost.voided else "any frames"
    return f"{count} torn off at frame {lost.frames.start}"
