"""Finds the transcripts in the harnesses' own folders that a store has no tape for."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import tapehead
from tapehead import Store, TapeError
from tapehead.engine import disk
from tapehead.transcripts.formats import REGISTERED, Format
from tapehead.transcripts.importing import open_source
from tapehead.transcripts.origin import first_origin, key_of


def unkept(store: Store, tapes: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each such file, and the folder in which its session ran, if it says. `tapes` are the store's."""
    sources = set()
    for path in tapes:
        with suppress(TapeError, OSError), tapehead.open(path) as tape:
            sources.add((found := first_origin(tape)) and found.source)
    for format in REGISTERED.values():
        for path in format.transcripts():
            if disk.is_file(path) and disk.real_path(path) not in sources:
                with suppress(TapeError, OSError):
                    if (ran_in := _folder_if_unkept(path, format, store)) is not None:
                        yield path, ran_in


def _folder_if_unkept(path: str, format: Format, store: Store) -> str | None:
    """A file that has moved since its import still has the tape of its name."""
    name = key_of(path)
    if name != format.file_name and name in store:
        return None
    with open_source(path, None, None) as source:
        if source.origin.format != format.name:
            return None
        told = [format.session(record, name) for record in source.first_records]
    if name == format.file_name and any(info.id and info.id in store for info in told):
        return None
    return next((info.folder for info in told if info.folder), "")
