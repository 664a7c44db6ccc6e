"""How much of a large tape its recovery reads."""

import os
from itertools import repeat
from pathlib import Path
from random import Random

import tapehead

IO_COUNTERS = Path("/proc/self/io")
FRAME_SIZE = 1000


def bytes_read():
    """By this process, as Linux counts them: that includes threads outside Python."""
    return int(IO_COUNTERS.read_text().split()[1])


def write_torn_tape(path, size, unsynced):
    """About `size` bytes that end within a chunk. The last sync that was asked for lies `unsynced` bytes back."""
    data = Random(0).randbytes(FRAME_SIZE)
    with tapehead.open(path, "x", compression=None, sync_interval=None) as tape:
        tape.extend(repeat(data, (size - unsynced) // FRAME_SIZE))
        tape.sync()
        tape.extend(repeat(data, unsynced // FRAME_SIZE))
        kept, end = len(tape), tape.size
        tape.append(data)
    os.truncate(path, end + FRAME_SIZE // 2)
    return kept


def read_to_recover(path, size, unsynced):
    kept = write_torn_tape(path, size, unsynced)
    before = bytes_read()
    with tapehead.open(path, "a") as tape:
        read = bytes_read() - before
        assert tape.repaired and len(tape) == kept + 1
    path.unlink()
    return read
