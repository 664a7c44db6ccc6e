"""Finds the transcripts in the harnesses' own folders that a store has no tape for."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import tapehead
from tapehead import Store, TapeError
from tapehead.engine import disk
from tapehead.transcripts.finding import find_transcripts, look_at, usual_key
from tapehead.transcripts.origin import origin


def unkept(store: Store, tapes: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each such file, and the folder in which its session ran, if it says. `tapes` are the store's."""
    sources = set()
    for path in tapes:
        with suppress(TapeError, OSError), tapehead.open(path) as tape:
            sources.add((found := origin(tape)) and found.source)
    for path in find_transcripts():
        if disk.is_file(path) and disk.real_path(path) not in sources:
            with suppress(TapeError, OSError):
                format, session = look_at(path)
                # A file that has moved since its import still has the tape of its key.
                key = usual_key(path, format, session)
                if format.dialect and not (key and key in store):
                    yield path, session.folder
