"""The scanner over a whole tape in memory, in one call. Anything unusual gives None, and is left to the parser."""

from tapehead._scan import ffi, lib
from tapehead.engine.scan.buffers import BYTES, Decoded, adopt
from tapehead.engine.scan.parser import NUMBER_MAX, Result, result_at
from tapehead.format import Label, zstd_functions

_CURSOR, _BATCH = ffi.typeof("th_cursor *"), ffi.typeof("th_batch *")


def skim_whole(data: bytes, label: Label) -> Result | None:
    """Check the chunks and leave their frames alone."""
    cursor, batch = ffi.new(_CURSOR, (label.salt, label.size)), ffi.new(_BATCH, (len(data), 0, NUMBER_MAX))
    chunks = ffi.from_buffer(BYTES, memoryview(data)[label.size :])
    return result_at(cursor, False) if lib.th_scan(cursor, chunks, len(chunks), batch) == lib.TH_DONE else None


def decode_whole(data: bytes | memoryview, label: Label, raw_max: int) -> Decoded | None:
    """Every frame, checked and decompressed without the GIL, unless they have more than `raw_max` bytes."""
    cursor = ffi.new(_CURSOR, (label.salt, label.size))
    chunks = ffi.from_buffer(BYTES, memoryview(data)[label.size :])
    return adopt(lib.th_unpack_all, zstd_functions(), cursor, chunks, len(chunks), raw_max)
