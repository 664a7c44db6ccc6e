"""Opens a file to read and reads its label, or says what the file is instead."""

import os

from tapehead.engine import disk, headers, healing
from tapehead.engine.disk import Source, StrPath
from tapehead.engine.findings import HEAL_HINT, Damage
from tapehead.engine.urls import is_url
from tapehead.errors import DamagedTapeError, NotATapeError, UnsupportedVersionError
from tapehead.format import (
    VERSION,
    BadLabelError,
    Label,
    NewerLabelError,
    declared_label_size,
    decode_label,
    resembles_label,
)

# How far into a file with no label to look for chunks, before calling it something else.
_PROBE_SIZE = 4 * 1024 * 1024


def open_source(path: StrPath) -> Source:
    name = os.fsdecode(path)
    try:
        if is_url(name):
            from tapehead.engine.remote import RemoteFile

            return RemoteFile(name)
        return disk.open_to_read(name)
    except IsADirectoryError:  # in a mirror, each tape is a folder
        from tapehead.engine.mirror import open_mirrored

        if mirrored := open_mirrored(name):
            return mirrored
        raise


def read_label(file: Source, start: bytes | None = None) -> Label:
    """`start` is the file's first KiB or more, if that has been read."""
    start = start or file.read(0, 1024)
    if (size := declared_label_size(start)) > len(start) and resembles_label(start):
        start = file.read(0, size)
    try:
        return decode_label(start)
    except NewerLabelError as error:
        raise UnsupportedVersionError(
            f"the tape has {error}, and this tapehead reads version {VERSION}",
            file.path,
            hint="Upgrade tapehead.",
        ) from None
    except BadLabelError:
        pass
    salt = headers.infer_salt(file, min(file.size(), _PROBE_SIZE))
    if resembles_label(start) or salt is not None:
        healable = salt is not None and healing.Hints(file, salt).is_healable(Damage(0, len(start), range(0)))
        hint = HEAL_HINT if healable else 'Run "tapehead salvage" to copy the frames.'
        raise DamagedTapeError("the label is damaged", file.path, hint=hint)
    if not start:
        raise NotATapeError("not a tape: the file is empty", file.path, hint="Appending to it makes it one.")
    raise NotATapeError("not a tape", file.path, hint='If it is JSONL, "tapehead import" makes one from it.')
