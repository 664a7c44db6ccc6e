"""How a local tape stands to its copy in a mirror, and how much of it is fit to ship."""

import os
from collections.abc import Iterator
from typing import Literal

import msgspec

from tapehead._scan import lib
from tapehead.engine import disk, headers
from tapehead.engine.findings import Damage
from tapehead.engine.headers import HEADER_SIZE, Header
from tapehead.engine.labels import read_label
from tapehead.engine.mirror import Copy, Part
from tapehead.engine.scan import Parser
from tapehead.errors import DamagedTapeError, TapeDivergedError, TapeError
from tapehead.format import Label, Place, lineage

_REPLACE_HINT = 'Run "tapehead push --replace" to take the old bytes out of the mirror.'
_BOTH_HINT = "Both were left alone. To keep both, give the local tape another name."


class Standing(msgspec.Struct, frozen=True):
    """How the local file compares with the mirror's head.

    holds:    it has all of the head's bytes, and perhaps more. Any tape does if the head has none.
    behind:   it is a prefix of the head's bytes.
    stray:    it differs from the head only in bytes that hold no frame, such as a mark or half a chunk.
    damaged:  some of the head's bytes have changed in it.
    replaces: it took the place of the head's tape, by a scrub or a pack.
    diverged: it has frames that conflict with the head.
    """

    state: Literal["holds", "behind", "stray", "damaged", "replaces", "diverged"]
    problem: str = ""
    keeps_end: bool = False
    """For a damaged file: whether it has more frames after the head's, which healing must keep."""

    def error(self, path: str) -> TapeDivergedError:
        return TapeDivergedError(self.problem, path, hint=_REPLACE_HINT if self.state == "replaces" else _BOTH_HINT)


_CONFLICT = Standing("diverged", "it and its copy in the mirror have gone different ways")


def compare(file: disk.File, copy: Copy) -> Standing:
    head, size = copy.head, file.size()
    salt = Label(head.id or "00", 0, {}, 1, 0).salt
    try:
        label = read_label(file)
    except DamagedTapeError:
        if not head.id or headers.infer_salt(file, size) not in (salt, None):
            raise
    else:
        if label.id != head.id:
            return _of_another_tape(file, label, head)
    if _voids_below(file, salt, head.size, size):
        return _CONFLICT
    if not (differing := copy.differing(file)):
        return Standing("holds")

    # A header has its body's checksum. So if each header here is the mirror's too, what differs is damage.
    changed = False
    for placed in (each for each in differing if each.offset < size):
        theirs, ours = copy.fetch(placed), file.read(placed.offset, placed.stretch.size)
        if theirs.startswith(ours):
            continue
        for header in headers.forwards(
            file, salt, max(0, placed.offset - HEADER_SIZE + 1), placed.end + HEADER_SIZE - 1
        ):
            within = slice(max(0, header.offset - placed.offset), header.offset - placed.offset + HEADER_SIZE)
            if ours[within] != theirs[within]:
                return _CONFLICT if any(_with_frames(file, salt, header.offset, size)) else Standing("stray")
        changed = True
    if not changed:
        return Standing("behind")
    if not any(_with_frames(file, salt, head.size, size)):
        return Standing("damaged")
    following = headers.at(file, salt, head.size)
    return Standing("damaged", keeps_end=True) if following and following.first == head.frames else _CONFLICT


def checked_end(file: disk.File, label: Label, head: Part, size: int) -> tuple[Place, Damage | None, bool]:
    """Where the good chunks after the head's end stop, the damage that stops them, and whether a torn tail does.

    A last chunk that is merely unfinished is no torn tail here.
    """
    start = Place(head.size, head.frames) if head.id == label.id else Place(label.size, 0)
    parser = Parser(file, label.salt, start, size)
    if damage := next((found for found in parser.skim() if isinstance(found, Damage)), None):
        return Place(damage.offset, damage.lost.start), damage, False
    end = parser.result().end
    rest = headers.at(file, label.salt, end.offset)
    return end, None, size - end.offset >= HEADER_SIZE and (rest is None or rest.end <= size)


def _of_another_tape(file: disk.File, label: Label, head: Part) -> Standing:
    # A tape that was scrubbed or packed from a removed one would bring its frames back too.
    if label.id in head.retired or (not head.id and lineage.replaced(label).keys() & head.retired):
        return Standing("diverged", f"it has been {'replaced in' if head.id else 'removed from'} the mirror")
    if not head.id:
        return Standing("holds")
    if (frames := lineage.replaced(label).get(head.id)) is not None:
        if head.frames > frames:
            return Standing("diverged", "the mirror has frames that it lacked when it was scrubbed or packed")
        return Standing("replaces", "the mirror holds it as it was before a scrub or a pack")
    if any(_with_frames(file, label.salt, label.size, file.size())):
        return Standing("diverged", "the mirror holds another tape under its name")
    return Standing("stray")


def _with_frames(file: disk.File, salt: int, offset: int, size: int) -> Iterator[Header]:
    found = headers.forwards(file, salt, offset, size)
    return (header for header in found if header.type in (lib.TH_DATA, lib.TH_REPAIR) and header.end <= size)


def _voids_below(file: disk.File, salt: int, end: int, size: int) -> bool:
    """Whether a repair after `end` has voided bytes before it."""
    for header in headers.forwards(file, salt, end, size):
        if header.is_repair or header.synced >= end:
            return header.synced < end
    return False


def refuse_longer_name(file: disk.File, copy: Copy) -> None:
    """Raise if the mirror has no tape of this name, but has this tape, or one that it replaced, under a longer name.

    A push of a folder further up names a tape so. Its bytes would otherwise stay there while the user thinks them gone.
    """
    if copy.head.id:
        return
    label = read_label(file)
    ours, folders = {label.id, *lineage.replaced(label)}, os.path.abspath(file.path).split("/")[1:]
    folders = folders[: -len(copy.name.split("/"))]
    for start in reversed(range(len(folders))):
        folder = "/".join(folders[start:])
        if Copy(copy.objects, f"{folder}/{copy.name}", set()).load().id in ours:
            hint = f"Give {copy.objects.root}/{folder} as the mirror."
            raise TapeError(f"the mirror has this tape as {folder}/{copy.name}, not {copy.name}", file.path, hint=hint)
