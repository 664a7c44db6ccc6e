"""Opens a file to read and reads its label, or says what the file is instead."""

import os
import re

from tapehead.engine import disk
from tapehead.engine.disk import Source, StrPath
from tapehead.engine.scan import headers
from tapehead.errors import DamagedTapeError, NotATapeError, UnsupportedVersionError
from tapehead.format import label as labels
from tapehead.format.label import Label

# How far into a file with no label to look for chunks, before calling it something else.
_PROBE_SIZE = 4 * 1024 * 1024


def is_url(path: str) -> bool:
    return "://" in path and re.match(r"[A-Za-z][\w+.:-]*://", path) is not None


def open_source(path: StrPath) -> Source:
    name = os.fsdecode(path)
    if is_url(name):
        from tapehead.engine.remote import RemoteFile

        return RemoteFile(name)
    return disk.open_to_read(name)


def read_label(file: Source) -> Label:
    start = file.read(0, 1024)
    if labels.resembles(start) and (size := labels.declared_size(start)) > len(start):
        start = file.read(0, size)
    try:
        return labels.decode(start)
    except labels.NewerLabelError as error:
        raise UnsupportedVersionError(
            f"the tape has {error}, and this tapehead reads version {labels.VERSION}",
            file.path,
            hint="Upgrade tapehead.",
        ) from None
    except labels.BadLabelError:
        pass
    if labels.resembles(start) or headers.infer_salt(file, min(file.size(), _PROBE_SIZE)) is not None:
        raise DamagedTapeError("the label is damaged", file.path, hint='Run "tapehead salvage" to copy the frames.')
    if not start:
        raise NotATapeError("not a tape: the file is empty", file.path, hint="Appending to it makes it one.")
    raise NotATapeError("not a tape", file.path, hint='If it is JSONL, "tapehead import" makes one from it.')
