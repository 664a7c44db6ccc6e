"""The names and headers of a mirror's objects, as values."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Annotated, NamedTuple

import msgspec
import xxhash

from tapehead.errors import DamagedTapeError, UnsupportedVersionError
from tapehead.format import jsontext

STRETCH_SIZE_MAX = HEADER_SIZE_MAX = 16 * 1024 * 1024
RETIRED_MAX = 16

_OBJECT = re.compile(r"[0-9]{12}\.(part|removed|[0-9a-f]{16}\.(piece|receipt))(\.[0-9a-f]{16}\.tmp)?")


def checksum(data: bytes | memoryview) -> str:
    return xxhash.xxh3_64_hexdigest(data)


class Stretch(NamedTuple):
    number: Annotated[int, msgspec.Meta(ge=1, lt=10**12)]
    size: Annotated[int, msgspec.Meta(ge=1, le=STRETCH_SIZE_MAX)]
    checksum: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{16}\Z")]


class Placed(NamedTuple):
    """A stretch, where it starts in the tape, and the name of the object that holds it."""

    stretch: Stretch
    offset: int
    object: str

    @property
    def end(self) -> int:
        return self.offset + self.stretch.size


class Part(msgspec.Struct, frozen=True):
    """A part's header. `Part()` stands for a tape that the mirror has never had."""

    version: int = 1
    number: int = 0
    token: str = ""
    turn: str = ""
    id: Annotated[str, msgspec.Meta(pattern=r"\A([0-9a-f]{32})?\Z")] = ""
    frames: Annotated[int, msgspec.Meta(ge=0, lt=2**48)] = 0
    stretches: tuple[Stretch, ...] = ()
    retired: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return sum(stretch.size for stretch in self.stretches)

    def placed(self) -> Iterator[Placed]:
        offset = 0
        for index, stretch in enumerate(self.stretches, 1):
            is_piece = index < len(self.stretches) and self.stretches[index].number == stretch.number
            yield Placed(stretch, offset, piece_name(stretch) if is_piece else part_name(stretch.number))
            offset += stretch.size

    def needs(self) -> set[str]:
        return {part_name(self.number), *(each.object for each in self.placed())}

    def encode(self) -> bytes:
        text = jsontext.dumps(msgspec.to_builtins(self))
        return b"%s %s\n" % (checksum(text).encode(), text)


def decode_part(line: bytes, number: int, path: str) -> Part:
    stated, _, text = line.partition(b" ")
    try:
        if stated == checksum(text).encode():
            fields = jsontext.loads(text)
            if isinstance(fields, dict) and isinstance(version := fields.get("version"), int) and version > 1:
                raise UnsupportedVersionError(f"the mirror has version {version}", path, hint="Upgrade tapehead.")
            if (part := msgspec.convert(fields, Part)).number == number:
                return part
    except ValueError:
        pass
    raise DamagedTapeError(
        f"the header of {part_name(number)} is damaged",
        path,
        hint="If a whole copy of the tape exists, delete this folder of the mirror and push that copy.",
    )


def part_name(number: int) -> str:
    return f"{number:012}.part"


def piece_name(stretch: Stretch) -> str:
    return f"{stretch.number:012}.{stretch.checksum}.piece"


def removed_name(number: int) -> str:
    return f"{number:012}.removed"


def receipt_name(blocks: Iterable[bytes], names: set[str]) -> str:
    """The name of the receipt for a tape with these bytes, whose folder has these objects and no other."""
    digest = xxhash.xxh3_64()
    for block in blocks:
        digest.update(block)
    digest.update("\n".join(sorted(names)).encode())
    return f"{head_number(names):012}.{digest.hexdigest()}.receipt"


def is_object(name: str) -> bool:
    return _OBJECT.fullmatch(name) is not None


def number_of(name: str) -> int:
    return int(name[:12])


def head_number(names: Iterable[str]) -> int:
    return max((number_of(name) for name in names if name.endswith(".part")), default=0)


def is_live(names: set[str]) -> bool:
    number = head_number(names)
    return number > 0 and removed_name(number) not in names


def is_safe(name: str) -> bool:
    """Whether a tape's name stays within any folder that it is joined to."""
    return "\0" not in name and {"", ".", ".."}.isdisjoint(name.split("/"))


def by_tape(keys: Iterable[str]) -> dict[str, set[str]]:
    """The names of the objects in each folder."""
    found = defaultdict(set)
    for key in keys:
        tape, _, name = key.rpartition("/")
        if is_object(name):
            found[tape].add(name)
    return dict(found)
