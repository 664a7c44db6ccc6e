"""What a writer does, under the lock, before it may add to a tape that it did not make."""

import contextlib

from tapehead.engine import disk, tail
from tapehead.engine.tail import Tail
from tapehead.format import Label


def settle(file: disk.File, label: Label) -> Tail:
    """Put the file and its name on the disk, and find where it ends there."""
    file.sync()
    # Whoever made or moved the file may not have synced its name. That needs permission to read the folder.
    with contextlib.suppress(PermissionError):
        disk.sync_name(disk.resolve(file.path))
    cached = tail.locate(file, label)
    # After an earlier failed sync, the cache can hold pages that never reached the disk. Read the end afresh.
    file.drop_cache(cached.synced)
    return tail.locate(file, label)
