"""Checks a tape from the front, and recovers one from its end."""

from contextlib import closing
from typing import Any, Literal

import msgspec

from tapehead._native import Frames
from tapehead.engine import headers, healing, tail, voids
from tapehead.engine.disk import Source, StrPath
from tapehead.engine.findings import Damage, Torn, Voided
from tapehead.engine.labels import open_source, read_label
from tapehead.engine.reader import Reader
from tapehead.engine.results import as_json
from tapehead.engine.scan import Decoded, Parser, Result, decode, merge_damage
from tapehead.engine.selection import Selection
from tapehead.engine.writer import Writer
from tapehead.errors import DamagedTapeError
from tapehead.format import Place

_END_SIZE = 1024 * 1024


class Report(msgspec.Struct, frozen=True):
    path: str
    status: Literal["intact", "torn", "damaged"]
    frames: int
    """The tape's length, which counts lost frames and leaves out those in a torn tail."""
    damage: list[Damage]
    torn: Torn | None
    repairs: int
    closed: bool
    """Whether the last writer closed the tape."""
    writing: bool
    last_time: float | None
    """The time of the last frame that can be read."""
    size: int
    repaired: bool = False
    """Whether `recover` closed a torn tail."""
    checked_from: int = 0
    """`recover` checks only a long tape's end. Then `status`, `damage` and `repairs` tell of the bytes from here on."""
    voided: int = 0
    """How many whole frames lie in voids, anywhere on the tape."""
    other_tapes: list[int] = msgspec.field(default_factory=list)
    """The offset of each other tape that starts in a void or in the torn tail."""
    healable: bool = False
    """Whether `heal` would restore anything from the tape's own parity."""

    def to_json(self) -> dict[str, Any]:
        return as_json(self)


def verify(path: StrPath) -> Report:
    """Check every byte of a tape, and decode every frame. It only reads."""
    with closing(open_source(path)) as file:
        return verify_file(file)


def recover(path: StrPath, *, lock_timeout: float = 0) -> Report:
    """Close a torn tail by appending a repair, as any writer does on opening, and check the tape's last MiB."""
    with Writer(path, "r+", lock_timeout=lock_timeout) as writer:
        repaired = writer.repaired
    with closing(open_source(path)) as file:
        return msgspec.structs.replace(verify_file(file, whole=False), repaired=repaired)


def _near_end(file: Source, salt: int, origin: int, size: int) -> headers.Header | None:
    seals = headers.clear_seals(file, salt, origin, size)
    return next((seal for seal in seals if seal.offset <= size - _END_SIZE and seal.first), None)


def _first_fault(damage: list[Damage], result: Result) -> healing.Start:
    return healing.Start(damage[0].place) if damage else healing.Start(result.end, result.epoch)


def verify_file(file: Source, whole: bool = True) -> Report:
    writing = file.is_locked()
    size = file.size()
    try:
        label = read_label(file)
        salt, origin = label.salt, label.size
    except DamagedTapeError:
        salt, origin = headers.infer_salt(file, size) or 0, 0
    start = None if whole or size <= _END_SIZE else _near_end(file, salt, origin, size)
    parser = Parser(file, salt, start.place if start else Place(origin, 0), size)
    damage: list[Damage] = []
    voided: list[Voided] = []
    last: Decoded | None = None
    for piece in merge_damage(decode(parser.scan())):
        if isinstance(piece, Decoded):
            last = piece
        elif isinstance(piece, Damage):
            damage.append(piece)
        else:
            voided.append(piece)
    result = parser.result()
    torn = tail.torn_tail(file, salt, result.end.offset, size, writing or file.is_locked())
    if result.end.offset == 0:  # a label is synced before the file has a name, so it cannot be torn
        damage, torn = [Damage(0, size, range(0))], None
    status: Literal["intact", "torn", "damaged"] = "damaged" if damage else "torn" if torn else "intact"
    last_time = next(Frames(last.runs, last.sources, Selection(last.stop - 1), False)).time if last else None
    counts = result.end.number, damage, torn, result.repairs, result.closed
    if start and start.epoch:  # there are repairs before the part that was checked
        with Reader(file.path) as tape:
            found = tape.voids()
    else:
        found = [voids.examine(file, salt, *each) for each in voided]
    others = [offset for void in found for offset in void.other_tapes]
    return Report(
        *(file.path, status, *counts, writing, last_time, size),
        checked_from=start.offset if start else 0,
        voided=sum(void.frames for void in found),
        other_tapes=others + (voids.other_tapes(file, torn.offset, torn.end) if torn else []),
        healable=status != "intact" and healing.would_help(file, salt, size, _first_fault(damage, result), size),
    )
