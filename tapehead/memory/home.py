"""Where the store is, what is in it, and which session is asking."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import chain
from typing import TypeAlias

import msgspec

from tapehead.engine import INDEX_FOLDER, PROJECT_STORE, disk

MEMORIES = "memory/memories.tape"  # in a folder, where no key of a Store can name it


def session_variables() -> Iterator[str]:
    yield "TAPEHEAD_SESSION"
    from tapehead.transcripts import REGISTERED  # slow to import, and a hook is given its session's id

    for format in REGISTERED.values():
        yield from format.session_variables


def session_id(given: str | None = None) -> str | None:
    values = chain([given], map(os.environ.get, session_variables()))
    return next((value.strip() for value in values if value and value.strip()), None)


def find_home(cwd: str | None = None) -> str:
    if named := os.environ.get("TAPEHEAD_HOME"):
        return os.path.abspath(os.path.expanduser(named))
    if worktree := find_worktree(cwd or os.getcwd()):
        return os.path.join(_main_worktree(worktree), PROJECT_STORE)
    data = os.environ.get("XDG_DATA_HOME", "")
    if not os.path.isabs(data):
        usual = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/share"
        data = os.path.expanduser(usual)
    return os.path.join(data, "tapehead")


def find_worktree(folder: str) -> str | None:
    folder = disk.real_path(folder)
    while not disk.exists(os.path.join(folder, ".git")):
        if folder == (folder := os.path.dirname(folder)):
            return None
    return folder


def _main_worktree(worktree: str) -> str:
    """Follows git's own files, since starting git would cost the prompt hook more than its search."""
    try:
        private = os.path.join(worktree, _read_line(worktree, ".git").removeprefix("gitdir: "))
        common = disk.real_path(os.path.join(private, _read_line(private, "commondir")))
    except (OSError, ValueError):  # .git is a folder, or this is a submodule
        return worktree
    return os.path.dirname(common) if os.path.basename(common) == ".git" else common


def _read_line(folder: str, name: str) -> str:
    with disk.open_file(os.path.join(folder, name)) as file:
        return os.fsdecode(file.readline(8192).rstrip(b"\r\n"))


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

    def exists(self) -> bool:
        return disk.exists(disk.real_path(self.root))
