"""Turns the frames of an imported transcript into session events."""

from collections.abc import Sequence

from tapehead import Frame, Reader
from tapehead.session.events import Event

# Every kind of frame for which `read` may give events. The sets below are parts of it: opening walks
# back through those kinds alone, so it costs what the live context costs.
KINDS: frozenset[str] = frozenset()
# Kinds that give a Compaction. One in a frame of another kind works too, but saves no reading.
COMPACTION_KINDS: frozenset[str] = frozenset()
# Every kind that may give a Restart or a Configure.
SETUP_KINDS: frozenset[str] = frozenset()
# Every kind that may give a Rewind.
REWIND_KINDS: frozenset[str] = frozenset()


def read(tape: Reader, frame: Frame) -> Sequence[Event]:
    """The events of a frame whose kind is in KINDS; none for a line that is bad or holds no message.

    Frames are read in any order and more than once, so the answer depends only on this frame and on
    earlier ones, which may be looked up in `tape`.
    """
    return ()
