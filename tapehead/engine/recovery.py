"""What a writer does, under the lock, before it may add to a tape that it did not make."""

import contextlib

from tapehead.engine import disk, headers, healing, tail
from tapehead.engine.tail import Tail
from tapehead.format import Label


def settle(file: disk.File, label: Label) -> Tail:
    """Sync the file and its name, and find where the tape ends on the disk, which may differ from the cache."""
    file.sync()
    # Whoever made or moved the file may not have synced its name. That needs permission to read the folder.
    with contextlib.suppress(PermissionError):
        disk.sync_name(disk.resolve(file.path))
    cached = tail.locate(file, label)
    # After an earlier failed sync, the cache can hold pages that never reached the disk. Read the end afresh.
    file.drop_cache(cached.synced)
    found = tail.locate(file, label)
    return tail.locate(file, label) if heal_tail(file, label, found) else found


def heal_tail(file: disk.File, label: Label, found: Tail) -> int:
    """Restore what parity can of a torn tail, since a repair would void it for good."""
    end, _, size = found.extent
    if not any(header.is_parity for header in headers.forwards(file, label.salt, end.offset, size)):
        return 0
    start = healing.Start(found.held.place, found.held.epoch) if found.held else None
    return healing.Plan(file, label.salt, size, start=start).restore(file)
