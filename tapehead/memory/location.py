"""Which store a folder uses, whether it is safe there, and which stores the user has."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import xxhash
from msgspec.structs import replace

from tapehead.engine import PROJECT_STORE, disk, git_folder, lasting_place, link_store
from tapehead.memory.home import Home

# In the data folder: the stores of folders outside git, and a link to each other store. Release 1 kept one store for
# all such folders in the data folder itself, and a store ignores the names that start with a dot.
_PROJECTS = ".projects"


class Risk(NamedTuple):
    """What may befall a store, and how to make it safe."""

    problem: str
    hint: str


def find_home(cwd: str | None = None, *, starting: bool = False) -> str:
    """The store for work in a folder. Outside git, a folder in which a session is `starting` becomes a project."""
    if named := os.environ.get("TAPEHEAD_HOME"):
        return os.path.abspath(os.path.expanduser(named))
    return project_home(cwd, starting=starting)


def project_home(cwd: str | None, *, starting: bool = False) -> str:
    """As `find_home`, whatever the environment names. It is the same for all the folders of one project."""
    here = disk.real_path(cwd or os.getcwd())
    if worktree := find_worktree(here):
        return _of_repository(worktree)
    folders = _project_folders(here)
    for folder in folders:
        if disk.is_folder(root := os.path.join(folder, PROJECT_STORE)):
            return root
    if _has_shared_store():
        return _data_folder()
    if starting:
        with suppress(OSError):
            disk.make_folder(_in_data_folder(here))
    return next(filter(disk.is_folder, map(_in_data_folder, folders)), _in_data_folder(here))


def seen_from(home: Home, cwd: str | None) -> Home:
    """The store as a hook in the folder `cwd` sees it.

    Release 1 kept one store for all folders outside git. Where that is still in use, other projects' sessions are
    hidden.
    """
    if home.root != _data_folder():
        return home
    return replace(home, folders=_project_folders(disk.real_path(cwd or os.getcwd())))


def _project_folders(here: str) -> list[str]:
    """This folder and those above. The home folder and the root are not the project of every folder below."""
    above = (disk.real_path(os.path.expanduser("~")), os.sep)
    return [folder for folder in _upwards(here) if folder == here or folder not in above]


def find_worktree(folder: str) -> str | None:
    """The top folder of the git checkout that holds this folder, if any.

    Codex's sandbox mounts an empty, read-only .git in the folder where it works. So an empty .git counts only if
    there is no real one, and if it can be written.
    """
    found = [each for each in _upwards(disk.real_path(folder)) if disk.exists(os.path.join(each, ".git"))]
    marks = {each: os.path.join(each, ".git") for each in found}
    real = (each for each, git in marks.items() if disk.is_file(git) or disk.exists(os.path.join(git, "HEAD")))
    return next(real, None) or next((each for each, git in marks.items() if disk.can_write(git)), None)


def main_worktree(worktree: str) -> str:
    git = git_folder(worktree)
    if git is None or not _is_linked(worktree):
        return worktree
    return os.path.dirname(git) if os.path.basename(git) == ".git" else git


def _is_linked(worktree: str) -> bool:
    """Whether `git worktree add` made it. A submodule's .git is a file too, but leads elsewhere."""
    mark = os.path.join(worktree, ".git")
    return disk.is_file(mark) and os.path.dirname(disk.read_file(mark, 8192)).endswith(b"/worktrees")


def _of_repository(worktree: str) -> str:
    root = os.path.join(main_worktree(worktree), PROJECT_STORE)
    if not disk.exists(root) and (place := lasting_place(root)) and disk.is_folder(place):
        link_store(root, place)  # git clean took the link
        return root if disk.exists(root) else place
    return root


def _upwards(folder: str) -> Iterator[str]:
    yield folder
    while folder != (folder := os.path.dirname(folder)):
        yield folder


def _data_folder() -> str:
    data = os.environ.get("XDG_DATA_HOME", "")
    if not os.path.isabs(data):
        usual = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/share"
        data = os.path.expanduser(usual)
    return os.path.join(data, "tapehead")


def _has_shared_store() -> bool:
    data = _data_folder()
    return disk.is_folder(os.path.join(data, "memory")) or any(name.endswith(".tape") for name in disk.list_files(data))


def _in_data_folder(folder: str) -> str:
    """The path that stands for a folder among the user's projects: a store, or a link to one."""
    name = os.path.basename(folder).lstrip(".")[:40]
    return os.path.join(_data_folder(), _PROJECTS, f"{name}-{xxhash.xxh3_64_hexdigest(os.fsencode(folder))}")


def register_store(root: str) -> None:
    """Let `stores` find a project's store from anywhere."""
    if os.path.basename(root) != PROJECT_STORE:
        return
    real = disk.real_path(root)
    if disk.exists(real) and not disk.exists(link := _in_data_folder(real)):
        with suppress(OSError):  # a sandbox may forbid it, and a later hook will do it
            disk.make_folder(os.path.dirname(link))
            disk.make_link(real, link)


def stores() -> list[str]:
    """The folders of this user's stores: the one for this folder, and each that a hook or `remember` has used."""
    found = [find_home(), *([_data_folder()] if _has_shared_store() else [])]
    with suppress(FileNotFoundError), disk.list_folder(os.path.join(_data_folder(), _PROJECTS)) as entries:
        found += sorted(disk.real_path(entry.path) for entry in entries)
    by_place: dict[str, str] = {}
    for root in filter(disk.is_folder, found):
        by_place.setdefault(disk.real_path(root), root)
    return list(by_place.values())


def store_risk(root: str) -> Risk | None:
    """Why a store may be lost, or may mix up projects. None if it is safe."""
    from shlex import quote  # slow to import

    real = disk.real_path(root)
    if real == disk.real_path(_data_folder()):
        return Risk(
            "all folders outside git share this store, so each project recalls the others' sessions and memories.",
            f'Run "mkdir {PROJECT_STORE}" in a project to give it a store of its own. To give each one, move '
            f"{quote(real)}/memory and the tapes beside it to another folder, which TAPEHEAD_HOME can then name.",
        )
    worktree = find_worktree(os.path.dirname(real))
    if worktree is None or real.startswith(f"{git_folder(worktree)}{os.sep}"):
        return None
    problem = '"git clean -fdx" would delete this store.'
    if (place := lasting_place(real)) is None:
        return Risk(problem, "Move it out of the repository, and name its new place in TAPEHEAD_HOME.")
    if disk.exists(place):
        return Risk(f"{problem} It also hides the store in {place}.", "Move it away, or its tapes into that store.")
    return Risk(problem, f"While no session is running, run: mv {quote(real)} {quote(place)}")
