"""A mirror's objects and the protocol that changes them, as spec/mirror.md has them. `shipping` uses it for tapes."""

from tapehead.engine.mirror.copy import Copy, OvertakenError, list_copies
from tapehead.engine.mirror.layout import Part, Placed, by_tape, is_live
from tapehead.engine.mirror.objects import Objects, open_objects
from tapehead.engine.mirror.source import open_mirrored

__all__ = [
    "Copy",
    "Objects",
    "OvertakenError",
    "Part",
    "Placed",
    "by_tape",
    "is_live",
    "list_copies",
    "open_mirrored",
    "open_objects",
]
