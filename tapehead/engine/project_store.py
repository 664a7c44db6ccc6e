"""A repository's store. It lies in git's own folder, out of reach of `git clean`, and `.tapehead` is a link to it."""

import os
from contextlib import suppress

from tapehead.engine import disk

PROJECT_STORE = ".tapehead"


def git_folder(worktree: str) -> str | None:
    """The folder that all of a repository's worktrees share, if this is one of them.

    It follows git's own files, since starting git would cost the prompt hook more than its search.
    """
    folder = os.path.join(worktree, ".git")
    with suppress(OSError, ValueError):  # .git is a folder, or this is a submodule
        folder = os.path.join(worktree, _read_line(folder).removeprefix("gitdir: "))
        folder = os.path.join(folder, _read_line(os.path.join(folder, "commondir")))
    return disk.real_path(folder) if disk.is_folder(folder) else None


def _read_line(path: str) -> str:
    with disk.open_file(path) as file:
        return os.fsdecode(file.readline(8192).rstrip(b"\r\n"))


def lasting_place(root: str) -> str | None:
    """Where the store of this `.tapehead` belongs. None if that is not at the root of a repository."""
    git = git_folder(os.path.dirname(root)) if os.path.basename(root) == PROJECT_STORE else None
    return os.path.join(git, "tapehead") if git and disk.exists(os.path.join(git, "HEAD")) else None


def link_store(root: str, place: str) -> None:
    """Make `root` lead to `place`, if that can be written. The link is relative, so the repository may move."""
    exclude = os.path.join(os.path.dirname(place), "info", "exclude")
    line = f"/{PROJECT_STORE}".encode()
    with suppress(OSError):
        disk.make_link(os.path.relpath(place, disk.real_path(os.path.dirname(root))), root)
        disk.make_folder(os.path.dirname(exclude), private=False)
        if not disk.exists(exclude) or line not in disk.read_file(exclude).splitlines():
            with disk.open_file(exclude, "ab") as file:
                file.write(b"\n" + line + b"\n")


def prepare_store(root: str) -> None:
    """Make a store for transcripts. They are private, so git and other users are kept out."""
    if not disk.exists(root) and (place := lasting_place(root)):
        with suppress(OSError):  # a sandbox may guard git's folder, and then a plain folder must do
            disk.make_folder(place)
            link_store(root, place)
    disk.make_folder(disk.real_path(root) if disk.is_link(root) else root)
    ignore = os.path.join(root, ".gitignore")
    if os.path.basename(root) == PROJECT_STORE and not disk.size_of(ignore):
        with disk.open_file(ignore, "wb") as file:
            file.write(b"*\n")
