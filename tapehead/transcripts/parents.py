"""Finds the tape whose beginning a transcript inherits without copying it."""

import os
from contextlib import suppress
from typing import NamedTuple

import tapehead
from tapehead import Reader, TapeError
from tapehead.engine import disk
from tapehead.messages import Json
from tapehead.transcripts import parts
from tapehead.transcripts.formats import Format, format_named
from tapehead.transcripts.origin import first_origin, key_of
from tapehead.transcripts.records import head_records, records


class Parent(NamedTuple):
    id: str
    path: str | None  # None if no tape beside the child holds all that it inherits
    stop: int = 0  # the child inherits the frames before this one
    replaced: bool = False  # the child is the same session, which has taken back the rest


def parent_of(tape: Reader) -> Parent | None:
    """It looks in the tape's own folder."""
    source = first_origin(tape)
    format = format_named(source.format if source else "")
    if type(format).base is Format.base or (base := format.base(first := first_record(tape))) is None:
        return None
    folder, names = os.path.dirname(tape.absolute_path), []
    with suppress(OSError):
        names = [name for name in disk.list_files(folder) if name.endswith(".tape")]
    for name in sorted(names, key=lambda name: (not name.endswith(f"{base.id}.tape"), base.id not in name, name)):
        with suppress(TapeError, OSError), tapehead.open(path := os.path.join(folder, name)) as other:
            if (origin := first_origin(other)) is None or origin.format != format.name:
                continue
            head = first_record(other)
            is_named = key_of(origin.source).endswith(base.id) or format.session(head, "").own == base.id
            if is_named and (start := format.position(head) or 0) < base.stop:
                stop = _frame_at(other, format, base.stop, guess=base.stop - start)
                same = format.session(head, "").own == format.session(first, "").own
                if stop is not None:
                    return Parent(base.id, path, stop, same)
    return Parent(base.id, None)


def first_record(tape: Reader) -> Json:
    frames = tape.replay(stop=8, on_damage=parts.skip_damage)
    return next((record for frame in frames for record in head_records(frame.data)), {})


def _frame_at(tape: Reader, format: Format, stop: int, guess: int) -> int | None:
    """The frame after the record that comes before the position `stop`."""
    likely = ((frame.seq, frame) for frame in tape.replay(guess - 1, guess, on_damage=parts.skip_damage))
    for lines in (likely, parts.newest(tape, on_damage=parts.skip_damage)):
        for place, line in lines:
            if any(format.position(record) == stop - 1 for record in records(line.data)):
                return place + 1
    return None
