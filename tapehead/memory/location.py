"""Which store a folder uses, whether it is safe there, and which stores the user has."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

import xxhash
from msgspec.structs import replace

from tapehead.engine import PROJECT_STORE, disk, git_folder, lasting_place, link_store
from tapehead.memory.home import Home

# In the data folder: the stores of folders outside git, and a link to each other store. Release 1 kept one store for
# all such folders in the data folder itself, and a store ignores the names that start with a dot.
_PROJECTS = ".projects"
_UNKNOWN = "unknown"  # among those: the store of the sessions that do not say where they ran


class Risk(NamedTuple):
    """What may befall a store, and how to make it safe."""

    problem: str
    hint: str


class Place(NamedTuple):
    """The store for a past session."""

    root: str
    lost: str | None = None  # if no project uses the store: the folder that is gone, or "" for an unknown one


def named_home() -> str | None:
    named = os.environ.get("TAPEHEAD_HOME")
    return os.path.abspath(os.path.expanduser(named)) if named else None


def find_home(cwd: str | None = None, *, starting: bool = False) -> str:
    """The store for work in a folder. Outside git, a folder in which a session is `starting` becomes a project."""
    return named_home() or project_home(cwd, starting=starting)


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


def is_absolute(folder: str) -> bool:
    """Whether the folder that a transcript names is the same place from wherever it is read."""
    return "\0" not in folder and os.path.isabs(folder)


def place_for(folder: str) -> Place:
    """As `project_home`, for the folder that a transcript names. It may be gone, or be no path at all."""
    if not is_absolute(folder):
        return Place(os.path.join(_data_folder(), _PROJECTS, _UNKNOWN), "")
    root = project_home(folder)
    # A folder that is gone was part of the project around it only if that has clear bounds, as a repository has.
    is_inside = os.path.basename(root) == PROJECT_STORE and os.path.dirname(root) in _project_folders(root)
    if is_inside or disk.is_folder(folder):
        return Place(root)
    return Place(_in_data_folder(real := disk.real_path(folder)), real)


def is_project_store(root: str) -> bool:
    """Whether a folder is where a project's hook keeps its sessions, and not one that the user chose."""
    real, data = disk.real_path(root), disk.real_path(_data_folder())
    if (named := named_home()) and real == disk.real_path(named):
        return False
    in_data = os.path.dirname(real) == os.path.join(data, _PROJECTS) or (real == data and _has_shared_store())
    return in_data or _is_in_project(root)


def _is_in_project(root: str) -> bool:
    """Whether it is a `.tapehead`, or the folder in .git that one leads to."""
    folder, name = os.path.split(os.path.abspath(root))
    return name == PROJECT_STORE or (name == "tapehead" and disk.is_file(os.path.join(folder, "HEAD")))


def seen_from(home: Home, cwd: str | None) -> Home:
    """The store as a hook in the folder `cwd` sees it, which tells other projects' sessions from its own."""
    here = disk.real_path(cwd or os.getcwd())
    if home.root == _data_folder():
        ours = _project_folders(here)
        return replace(home, is_shared=True, is_foreign=lambda folder: disk.real_path(folder) not in ours)
    if home.root == named_home():  # whoever names one store for several folders wants them to share it
        return home
    return replace(home, is_foreign=cache(partial(_is_foreign, home.root, here)))


def _is_foreign(root: str, here: str, folder: str) -> bool:
    """A folder that is gone is not another project's: this project may have moved, or have had a worktree there."""
    if not (is_absolute(folder) and disk.is_folder(folder)):
        return False
    if disk.real_path(project_home(folder)) in map(disk.real_path, (root, project_home(here))):
        return False
    folder = disk.real_path(folder)
    return bool(find_worktree(folder)) or not (folder in _project_folders(here) or here in _project_folders(folder))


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
    if not _is_in_project(root):
        return
    real = disk.real_path(root)
    if disk.exists(real) and not disk.exists(link := _in_data_folder(real)):
        with suppress(OSError):  # a sandbox may forbid it, and a later hook will do it
            disk.make_folder(os.path.dirname(link))
            disk.make_link(real, link)


def stores() -> list[str]:
    """The folders of this user's stores: the one for this folder, and each project's that has been written to."""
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
