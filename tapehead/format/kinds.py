"""The frame kinds under `tape.`, which only tapehead writes, and their payloads."""

import msgspec

from tapehead.format import jsontext

REPAIR = "tape.repair"  # closes a torn tail, which makes it a void
LOST = "tape.lost"  # in a copy, it keeps the number of a frame that could not be read
VOID = "tape.void"  # in a copy of voids, it says where the frames after it were found

IMPORT_CUT = "tape.import.cut"  # the source no longer has the lines from a frame on
IMPORT_TRIM = "tape.import.trim"  # the same, where all that goes is an unfinished last line
IMPORT_AGAIN = "tape.import.again"  # a line that an earlier frame holds
IMPORT_REST = "tape.import.rest"  # the line end that an open line has gained
IMPORT_SOURCE = "tape.import.source"  # the source's format or encoding has changed

KEY_FIELD = "tape.key"
"""A reserved field of a label's meta, not a kind. It holds a Store's key that is too long for a file's name."""


class Repair(msgspec.Struct, frozen=True, omit_defaults=True):
    """The void from byte `offset` to `end` holds this many whole `frames`."""

    offset: int
    end: int
    frames: int
    may_have_lost: bool = False
    """The void has no whole frame, but may once have had. A copy of the tape lacks the bytes that would show it."""

    def __bytes__(self) -> bytes:
        return msgspec.json.encode(self)


def read_repair(payload: bytes) -> Repair | None:
    """None if the payload is no repair's. Any program can copy in a frame of this kind."""
    try:
        return msgspec.convert(jsontext.loads(payload), Repair)
    except (ValueError, msgspec.ValidationError):
        return None


def lost_payload(offset: int, lost: range) -> bytes:
    return jsontext.dumps({"offset": offset, "start": lost.start, "stop": lost.stop})


def void_payload(offset: int, end: int, first: int) -> bytes:
    return jsontext.dumps({"offset": offset, "end": end, "first": first})
