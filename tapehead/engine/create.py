"""Makes a whole tape appear at once."""

import contextlib
import errno
import os
from collections.abc import Iterator
from typing import Unpack

from tapehead.engine import claim, disk
from tapehead.engine.options import WriterOptions
from tapehead.engine.writer import Writer


@contextlib.contextmanager
def building(path: disk.StrPath, *, replace: bool = False, **options: Unpack[WriterOptions]) -> Iterator[Writer]:
    """A Writer whose tape takes the name `path` only if the block succeeds.

    To `replace` a tape, hold its lock for the whole block.
    """
    name = claim.local_name(path)
    if not replace and disk.exists(name):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), name)
    options.setdefault("durability", "buffered")
    with claim.temporary_beside(name) as (temporary, target):
        with Writer(temporary, "x", **options) as writer:
            writer.path = name
            yield writer
        (disk.replace if replace else disk.publish)(temporary, target)
        disk.sync_name(target)
