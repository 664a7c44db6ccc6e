"""An append-only file format and storage engine for agents' history."""

from tapehead._native import Frame
from tapehead.engine.batch import Batch
from tapehead.engine.bookmark import Bookmark
from tapehead.engine.findings import Damage, Torn, Void
from tapehead.engine.heal import Healed, heal
from tapehead.engine.index import Segment
from tapehead.engine.mirroring import pull, push, rm
from tapehead.engine.opening import open
from tapehead.engine.packing import pack
from tapehead.engine.reader import Reader
from tapehead.engine.results import TapeResult
from tapehead.engine.salvage import Salvaged, salvage
from tapehead.engine.store import Store
from tapehead.engine.verify import Report, recover, verify
from tapehead.engine.writer import Writer
from tapehead.errors import (
    DamagedTapeError,
    FrameTooLargeError,
    NotATapeError,
    TapeDivergedError,
    TapeError,
    TapeLockedError,
    TapeRewoundError,
    TapeWarning,
    UnsupportedVersionError,
    VoidedFramesWarning,
    WriterFailedError,
)
from tapehead.format import Label

__version__ = "1.0.0"

__all__ = [
    "Batch",
    "Bookmark",
    "Damage",
    "DamagedTapeError",
    "Frame",
    "FrameTooLargeError",
    "Healed",
    "Label",
    "NotATapeError",
    "Reader",
    "Report",
    "Salvaged",
    "Segment",
    "Store",
    "TapeDivergedError",
    "TapeError",
    "TapeLockedError",
    "TapeResult",
    "TapeRewoundError",
    "TapeWarning",
    "Torn",
    "UnsupportedVersionError",
    "Void",
    "VoidedFramesWarning",
    "Writer",
    "WriterFailedError",
    "heal",
    "open",
    "pack",
    "pull",
    "push",
    "recover",
    "rm",
    "salvage",
    "verify",
]
