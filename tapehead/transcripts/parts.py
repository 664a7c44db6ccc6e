"""The frames that an import writes, and which of them make up the newest version of its source.

spec/imports.md is the definition.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from tapehead import DamagedTapeError, Frame, Reader
from tapehead.engine import OnDamage
from tapehead.format import kinds
from tapehead.transcripts.frame_cache import FrameCache
from tapehead.transcripts.records import records

PLAIN = "jsonl"

# These are under `tape.`, so a loop over a tape's lines still works after a second import.
CUT, TRIM, AGAIN = kinds.IMPORT_CUT, kinds.IMPORT_TRIM, kinds.IMPORT_AGAIN
REST, SOURCE = kinds.IMPORT_REST, kinds.IMPORT_SOURCE
RAW = "import.raw"  # half a character at the end of a UTF-16 or UTF-32 source
FILE = "session.file"  # a side file. Like a Session's own frames, it is no part of the export


class Part(NamedTuple):
    """What a frame's kind says about the part of the source that it holds."""

    format: str
    role: str  # lets a session find its compactions and settings without reading every line
    end: bytes  # what follows the payload in the source


_ENDS = {b"\n": "", b",": "item", b"": "open"}

# Registering a format adds its kinds to these six, so look in them when needed, and keep no copy.
KIND_OF = {Part(PLAIN, "", b"\n"): "import.jsonl", Part(PLAIN, "", b""): "import.jsonl.open"}
PARTS = {kind: part for part, kind in KIND_OF.items()} | {REST: Part("", "", b""), RAW: Part("", "", b"")}
KINDS = {AGAIN, CUT, FILE}  # all that may give events
SETUP_KINDS = {AGAIN, CUT}  # those that may give a Restart or a Configure
COMPACTION_KINDS: set[str] = set()  # a Compaction in a frame of another kind works too, but saves no reading
LINK_KINDS = {AGAIN}  # those that may take back or replace another
AGENTS_CUT = "openai-agents.cut"
REWIND_KINDS = frozenset({CUT, AGENTS_CUT})
ADAPTED: dict[str, Part] = {}  # the adapters' kinds. They are read as parts are, and no import wrote them


def part_of(kind: str) -> Part | None:
    return PARTS.get(kind) or ADAPTED.get(kind)


def add_adapter_kinds(format: str, roles: tuple[str, ...], linked: tuple[str, ...]) -> None:
    for role in roles:
        ADAPTED[f"{format}.{role}"] = Part(format, role, b"\n")
    KINDS.update(ADAPTED)
    LINK_KINDS.update(f"{format}.{role}" for role in linked)


def add_kinds(format: str, roles: tuple[str, ...], *, linked: bool) -> None:
    for role, (end, suffix) in product(("", *roles), _ENDS.items()):
        if (role, suffix) == ("tools", ""):  # a list of tools is part of a document, and never a line
            continue
        part, kind = Part(format, role, end), ".".join(filter(None, ("import", format, role, suffix)))
        KIND_OF[part], PARTS[kind] = kind, part
        KINDS.add(kind)
        if linked:
            LINK_KINDS.add(kind)
        if role:
            (COMPACTION_KINDS if role == "compact" else SETUP_KINDS).add(kind)


def number_in(frame: Frame, key: str) -> int | None:
    """The earlier frame that a bookkeeping frame names, if it names one."""
    try:
        seq = frame.json()[key]
    except (ValueError, TypeError, KeyError):
        return None
    return seq if type(seq) is int and 0 <= seq < frame.seq else None


def dropped(tape: Reader, stop: int | None = None, on_damage: OnDamage | None = None) -> list[range]:
    """The stretches of the tape, in order, whose lines the source had lost before the frame `stop`."""
    stretches: list[range] = []
    for cut in tape.replay(stop=stop, kinds=(CUT, TRIM), on_damage=on_damage):
        start = number_in(cut, "from")
        if start is None:
            continue
        while stretches and stretches[-1].stop >= start:
            start = min(start, stretches.pop().start)
        stretches.append(range(start, cut.seq))
    return stretches


def line_of(tape: Reader | FrameCache, frame: Frame, on_damage: OnDamage | None = None) -> Frame | None:
    """The frame itself, or for an AGAIN frame the one that it points at, with the line end that it has here.

    None if that one cannot be read, or holds no line.
    """
    if frame.kind != AGAIN:
        return frame
    seq = number_in(frame, "frame")
    if seq is None:
        return None
    try:
        line = tape[seq]
    except DamagedTapeError as error:
        if on_damage is None:
            raise
        on_damage(error)
        return None
    if line.kind not in PARTS:
        return None
    if b"," in frame.data and type(with_return := frame.json().get("cr")) is bool:  # most have just one key
        return Frame(line.seq, line.time, line.kind, line.data.removesuffix(b"\r") + b"\r" * with_return)
    return line


def newest(
    tape: Reader, stop: int | None = None, on_damage: OnDamage | None = None, *, others: bool = False
) -> Iterator[tuple[int, Frame]]:
    """The source's parts in order, as of the frame `stop`: each one's place, and the frame that holds it.

    With `others`, frames that no import wrote come too, where they stand.
    """
    # The pass below meets the same damage, and tells of it.
    gone = dropped(tape, stop, on_damage and (lambda error: None))[::-1]
    earlier = FrameCache(tape)
    for frame in tape.replay(stop=stop, internal=True, on_damage=on_damage):
        seq, kind = frame.seq, frame.kind
        while gone and gone[-1].stop <= seq:
            gone.pop()
        if kind in PARTS:
            if not gone or seq not in gone[-1]:
                yield seq, frame
        elif kind == AGAIN:
            if (not gone or seq not in gone[-1]) and (line := line_of(earlier, frame, on_damage)) is not None:
                yield seq, line
        elif others and not kind.startswith("tape."):
            yield seq, frame


def skip_damage(error: DamagedTapeError) -> None:
    """An `on_damage` that ignores damage. It is for side look-ups, since the main read reports the same damage."""


def find_back(tape: Reader, stop: int, key: str, value: object) -> int | None:
    """The place of the nearest line before `stop` whose record has this text under this key."""
    if not isinstance(value, str):
        return None
    needle = value.encode() if value.isascii() else b""
    for frame in tape.replay(stop=stop, reverse=True, internal=True, on_damage=skip_damage):
        line = line_of(tape, frame, skip_damage)
        if line is None or not part_of(line.kind) or needle not in line.data:
            continue
        if any(record.get(key) == value for record in records(line.data)):
            return frame.seq
    return None
