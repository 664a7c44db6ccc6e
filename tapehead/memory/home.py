"""What is in a store, and which session is asking."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import chain
from typing import TypeAlias

import msgspec

from tapehead.engine import INDEX_FOLDER, disk
from tapehead.engine import MEMORIES as MEMORIES
from tapehead.engine import purge as purge


def session_variables() -> Iterator[str]:
    yield "TAPEHEAD_SESSION"
    from tapehead.transcripts import REGISTERED  # slow to import, and a hook is given its session's id

    for format in REGISTERED.values():
        yield from format.session_variables


def session_id(given: str | None = None) -> str | None:
    values = chain([given], map(os.environ.get, session_variables()))
    return next((value.strip() for value in values if value and value.strip()), None)


def tapes(home: str, prefix: str = "") -> Iterator[tuple[str, disk.Status]]:
    """Every tape in the store, by its path from there."""
    with suppress(FileNotFoundError), disk.list_folder(os.path.join(home, prefix)) as entries:
        for entry in entries:
            name = prefix + entry.name
            if entry.name.startswith(".") or name == INDEX_FOLDER:
                continue
            if entry.is_dir(follow_symlinks=False):
                with suppress(PermissionError):  # such as lost+found
                    yield from tapes(home, name + "/")
            elif name.endswith(".tape") and entry.is_file():
                with suppress(FileNotFoundError):
                    yield name, entry.stat()


# Takes a title and a total, and gives a function that is told each amount done.
Progress: TypeAlias = Callable[[str, float], AbstractContextManager[Callable[[float], object]]]


def no_progress(title: str, total: float) -> AbstractContextManager[Callable[[float], object]]:
    return nullcontext(lambda amount: None)


class Home(msgspec.Struct):
    """A store's folder, and where work on it reports to."""

    root: str
    warn: Callable[[str], object]
    progress: Progress
    is_foreign: Callable[[str], bool] | None = None  # for a hook: whether a folder is another project's
    is_shared: bool = False  # whether this is release 1's one store for all folders outside git

    def is_elsewhere(self, folder: str | None) -> bool:
        """Whether a session that ran in this folder is another project's."""
        return bool(self.is_foreign and folder and self.is_foreign(folder))

    def exists(self) -> bool:
        return disk.exists(disk.real_path(self.root))
