"""Append the lines of a live stream."""

from functools import partial
from io import BufferedIOBase

from tapehead import Writer
from tapehead.transcripts.stream import BLOCK_SIZE, split_lines


def append_lines(
    tape: Writer, stream: BufferedIOBase, *, kind: str = "event", sync: bool = False, name: str = "the stream"
) -> range:
    """Append each line of a binary stream as a frame, and return their numbers. `name` is the stream's, for errors.

    Lines that arrive together are flushed together, or with `sync` synced, before the wait for more.
    """
    first = len(tape)
    for lines, _ in split_lines(iter(partial(stream.read1, BLOCK_SIZE), b""), name):
        tape.extend(lines, kind=kind)
        if sync:
            tape.sync()
        else:
            tape.flush()
    return range(first, len(tape))
