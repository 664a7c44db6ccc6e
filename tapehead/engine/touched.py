"""Whether anyone has touched a file, from one stat. What a touch did to a tape is for a Bookmark to say."""

import os
import time

_SECOND = 1_000_000_000
_TICK = 20_000_000  # nanoseconds; the clock that dates files moves at least this often


def stamp(status: os.stat_result) -> str:
    """Differs once a file has been written to or replaced. A copy can keep its mtime, but not its ctime."""
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def stamp_of(path: str) -> str | None:
    try:
        return stamp(os.stat(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def is_fresh(status: os.stat_result) -> bool:
    """Whether the file changed so lately that its next change could get the same time, and so the same stamp."""
    tick = _TICK if status.st_ctime_ns % _SECOND else 2 * _SECOND  # some file systems keep only seconds
    return abs(time.time_ns() - status.st_ctime_ns) < tick
