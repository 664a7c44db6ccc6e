"""Restores a tape's changed bytes in place, from its parity and from copies."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing

import msgspec

from tapehead.engine import claim, disk, headers
from tapehead.engine.disk import StrPath
from tapehead.engine.healing import Overlay, Plan, Sized, label_of
from tapehead.engine.labels import open_source, read_label
from tapehead.engine.paths import find_copy
from tapehead.engine.results import TapeResult
from tapehead.engine.verify import Report, verify_file
from tapehead.errors import DamagedTapeError, NotATapeError, TapeLockedError
from tapehead.format import merge_ranges, name_frames, plural

# The halves of a label's id, and its checksum. Any one of them tells two tapes apart.
_UNIQUE = slice(18, 26), slice(26, 34), slice(-8, None)


class Healed(TapeResult, frozen=True):
    unproven: list[range] = msgspec.field(default_factory=list)
    """Frames that came from a copy which agrees with the tape, though nothing that the tape had left confirms them."""


def heal(path: StrPath, *, copies: Iterable[StrPath] = (), dry_run: bool = False, lock_timeout: float = 0) -> Healed:
    """Restore changed bytes in place, and a lost end if a copy has it. With `dry_run`, only say what that would do."""
    name = claim.local_name(path)
    with ExitStack() as opened:
        given = [copies] if isinstance(copies, str | os.PathLike) else copies
        found = filter(None, (find_copy(os.fspath(copy), os.path.basename(name)) for copy in given))
        sources = [opened.enter_context(closing(open_source(copy))) for copy in found]
        try:
            file = opened.enter_context(closing(claim.existing(name, lock_timeout)))
        except TapeLockedError:
            return Healed.locked(name)
        if not dry_run:
            file.sync()
            file.drop_cache(0)  # good bytes in the cache could hide bad ones on the disk
        return _heal_locked(file, sources, dry_run)


def _heal_locked(file: disk.File, copies: Sequence[Sized], dry_run: bool) -> Healed:
    """This reads the whole file. It reads a whole copy only if the file has a fault or the copy is longer."""
    if (salt := _salt(file, copies)) is None:
        step = "Nothing shows that the copy is this tape's. If it is, use it instead." if copies else "Use a copy."
        return Healed(file.path, "damaged", problem=f"The label is damaged, and no chunk is left. {step}")
    plan = Plan(file, salt, file.size(), copies)
    restored = sum(count for *_, count in plan.changes()) if dry_run else plan.restore(file)
    report = verify_file(plan.result() if dry_run else Overlay(file, file.size()))
    problems = [f"{path} {reason}." for path, reason in plan.refused.items()]
    if report.status != "intact":
        return Healed(file.path, "damaged", restored, " ".join([*problems, _what_is_left(report)]), plan.unproven)
    return Healed(file.path, "done" if restored else "unchanged", restored, " ".join(problems), plan.unproven)


def _salt(file: disk.File, copies: Sequence[Sized]) -> int | None:
    """The tape's salt. If the label is damaged, it comes from a copy that matches, or from the chunks' headers."""
    try:
        return read_label(file).salt
    except (DamagedTapeError, NotATapeError) as error:
        labels = [(label, copy.read(0, label.size)) for copy in copies if (label := label_of(copy))]
        for label, theirs in labels:  # before the headers vote, since a stale block of another tape could win
            ours = file.read(0, label.size)
            if any(ours[part] == theirs[part] for part in _UNIQUE):
                return label.salt
        if (salt := headers.infer_salt(file, file.size())) is not None:
            return salt
        for label, theirs in labels:
            if theirs.startswith(file.read(0, label.size)) or any(headers.forwards(file, label.salt, 0, file.size())):
                return label.salt
        if isinstance(error, NotATapeError):
            raise
        return None


def _what_is_left(report: Report) -> str:
    if not report.damage:
        return 'A torn tail is left. Run "tapehead recover" to close it, or heal the tape from a copy that has its end.'
    lost = merge_ranges([damage.lost for damage in report.damage if damage.lost])
    if not lost:
        return 'The damage that is left costs no frame. Heal the tape from a copy, or run "tapehead salvage".'
    what = name_frames(lost[0]) if len(lost) == 1 else plural(sum(map(len, lost)), "frame")
    return f'Could not restore {what}. Heal the tape from a copy, or run "tapehead salvage" to copy the rest.'
