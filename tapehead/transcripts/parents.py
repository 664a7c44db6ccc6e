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
    """The transcript whose beginning this one inherits, if any. Its tape is looked for in the same folder."""
    format = _inheriting_format(tape)
    if format is None or (base := format.base(first := first_record(tape))) is None:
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


def taken_back_by(tape: Reader) -> dict[str, int]:
    """What a transcript takes back of its session's earlier ones: each tape's path, and the first such frame.

    When Codex goes back to an earlier turn, it begins a new transcript that inherits all that came before that turn.
    """
    parent = parent_of(tape)
    if parent is None or parent.path is None or not parent.replaced:
        return {}
    # The transcripts that began in between are left altogether, but for the settings in their first frame.
    left = (path for path in _continuations(tape) if parent.path < path < tape.absolute_path)
    return dict.fromkeys(left, 1) | {parent.path: parent.stop}


def taken_back_from(tape: Reader) -> int | None:
    """The first frame that a later transcript of the same session, on a tape beside this one, has taken back."""
    stops = (taken.get(tape.absolute_path) for taken in later_reverts(tape).values())
    return min((stop for stop in stops if stop is not None), default=None)


def later_reverts(tape: Reader) -> dict[str, dict[str, int]]:
    """The path of each later transcript of the same session, with what `taken_back_by` says of it."""
    found = {}
    for path in _continuations(tape):
        if path > tape.absolute_path:
            with suppress(TapeError, OSError), tapehead.open(path) as later:
                found[path] = taken_back_by(later)
    return found


def _continuations(tape: Reader) -> list[str]:
    """The tapes beside this one on which its session went back and began again.

    Such a transcript's name is the time at which it began, the session's id, "_" and an id of its own. So their
    paths sort by time.
    """
    format = _inheriting_format(tape)
    if format is None or not (own := format.session(first_record(tape), "").own):
        return []
    folder = os.path.dirname(tape.absolute_path)
    with suppress(OSError):
        stamp = object() if disk.is_fresh(status := disk.status_of(folder)) else disk.stamp(status)
        return [os.path.join(folder, name) for name in _underscored_names(folder, stamp) if f"{own}_" in name]
    return []


def _inheriting_format(tape: Reader) -> Format | None:
    """The tape's format, if its transcripts can inherit their beginnings."""
    source = first_origin(tape)
    format = format_named(source.format if source else "")
    return None if type(format).base is Format.base else format


@lru_cache(maxsize=8)
def _underscored_names(folder: str, stamp: object) -> list[str]:
    """Cached under the folder's stamp, so that reading many tapes lists their folder only once."""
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
