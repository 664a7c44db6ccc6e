"""Finds the tape whose beginning a transcript inherits without copying it."""

import os
from contextlib import suppress
from functools import lru_cache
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


def taken_back_from(tape: Reader) -> int | None:
    """The frame from which a later transcript of the same session, on a tape beside this one, has left it."""
    source = first_origin(tape)
    format = format_named(source.format if source else "")
    if type(format).base is Format.base or not (own := format.session(first_record(tape), "").own):
        return None
    folder, name = os.path.split(tape.absolute_path)
    with suppress(TapeError, OSError):
        # Such a transcript's name is the time at which it began, the session's id, "_" and an id of its own.
        stamp = object() if disk.is_fresh(status := disk.status_of(folder)) else disk.stamp(status)
        later = sorted(each for each in _continuations(folder, stamp) if f"{own}_" in each and each > name)
        if not later:
            return None
        path = os.path.join(folder, later[-1])
        for _ in later:
            with tapehead.open(path) as other:
                parent = parent_of(other)
            if parent is None or parent.path is None or not parent.replaced:
                return None
            if parent.path == tape.absolute_path:
                return parent.stop
            if os.path.basename(path := parent.path) < name:
                return 1  # the session went back to before this transcript, of which only the settings stand
    return None


@lru_cache(maxsize=8)
def _continuations(folder: str, stamp: object) -> list[str]:
    """The stamp spares a reading of many tapes from listing their folder for each."""
    return [name for name in disk.list_files(folder) if "_" in name and name.endswith(".tape")]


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
