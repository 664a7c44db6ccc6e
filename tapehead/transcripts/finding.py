"""Find the harnesses' transcripts, and those that belong with one."""

import glob
import os
from collections.abc import Iterator

from tapehead.engine import disk
from tapehead.messages import Json
from tapehead.transcripts.formats import REGISTERED, Format, SessionInfo, format_named
from tapehead.transcripts.importing import open_source
from tapehead.transcripts.origin import key_of
from tapehead.transcripts.reading import session_in

_PARENTS_MAX = 10_000


def find_transcripts() -> list[str]:
    """Every transcript in the folders of this user's harnesses."""
    return [path for format in REGISTERED.values() for path in format.transcripts()]


def look_at(source: str) -> tuple[Format, SessionInfo]:
    """A file's format, and what it says of its session."""
    format, records = _head(source)
    return format, session_in(((format, record) for record in records), key_of(source), source)


def usual_key(source: str, format: Format, session: SessionInfo) -> str:
    """The key of a transcript's tape in a store, unless another file had taken it."""
    return session.id if key_of(source) == format.file_name else key_of(source)


def is_placed_for(source: str, format: Format, session: SessionInfo, folder: str) -> bool:
    """Whether a transcript lies among this project's although it began elsewhere, as after `restore`."""
    here, there = (os.path.dirname(format.place(session, each, source, {})) for each in (folder, session.folder))
    return here != there and os.path.dirname(source).endswith(f"/{here}")


def related(source: str, format: Format) -> Iterator[str]:
    """The transcripts of a session's subagents, and the older ones whose beginnings it inherits."""
    yield from map(os.fspath, format.subagents(source))
    if type(format).base is Format.base:
        return
    seen = {source}
    for _ in range(_PARENTS_MAX):
        if (base := format.base(next(iter(_head(source)[1]), {}))) is None:
            return
        near = disk.matching(os.path.join(glob.escape(os.path.dirname(source)), "*.jsonl*"))
        found = (path for path in (*near, *format.transcripts()) if key_of(path).endswith(base.id) and path not in seen)
        if not (source := next(found, "")):
            return
        seen.add(source)
        yield source


def _head(source: str) -> tuple[Format, list[Json]]:
    with open_source(source, None, None) as opened:
        return format_named(opened.origin.format), opened.first_records
