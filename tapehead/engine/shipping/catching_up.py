"""Makes, extends and heals a local tape from its copy in a mirror."""

import contextlib
import os
import warnings
from collections.abc import Iterable, Iterator

from tapehead.engine import claim, disk
from tapehead.engine.mirror import Copy, OvertakenError, Placed, open_objects
from tapehead.engine.shipping.comparing import compare
from tapehead.errors import TapeError, TapeLockedError, TapeWarning

_BLOCK_SIZE = 1024 * 1024
_SET_ASIDE_MAX = 1000


class Local:
    """A local tape, whose file is locked if it exists. Catching up may replace that file with another locked one."""

    def __init__(self, path: str, lock_timeout: float) -> None:
        self.path, self._lock_timeout = path, lock_timeout
        self.file: disk.File | None = None
        self.fetched = 0

    def close(self) -> None:
        if self.file:
            self.file.close()
            self.file = None

    def lock(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.file = self.file or claim.existing(self.path, self._lock_timeout)

    def remove(self) -> None:
        if self.file:
            disk.remove(self.path)
            disk.sync_name(self.path)

    def catch_up(self, copy: Copy, *, set_aside: bool) -> None:
        """Have the file hold all that the head does. A conflict raises, unless it is to be set aside.

        Call `lock` before the head is read, since a writer may add to both while the lock is awaited.
        """
        for _ in copy.attempts():
            try:
                return self._catch_up(copy, set_aside)
            except (OvertakenError, FileExistsError):  # the second means that another process has just made the file
                self.lock()
                copy.load()
        return None

    def _catch_up(self, copy: Copy, set_aside: bool) -> None:
        if self.file and self.file.size():
            standing = compare(self.file, copy)
            if standing.state == "replaces" or (standing.state == "diverged" and not set_aside):
                raise standing.error(self.path)
            if standing.state == "diverged":
                self._set_aside(copy, standing.problem)
            elif standing.state in ("stray", "damaged"):
                self._swap(self._mended(self.file, copy, standing.keeps_end))
        if not copy.head.id:
            return
        if not self.file or not self.file.size():
            self._swap([self._fetch(copy, next(copy.head.placed()))])
        assert self.file
        if (size := self.file.size()) < copy.head.size:
            for placed in copy.head.placed():
                if placed.end > size:
                    claim.write_all(self.file, self._fetch(copy, placed, max(0, size - placed.offset)))
                    self.file.start_writeback()
            self.file.sync()

    def _fetch(self, copy: Copy, placed: Placed, skip: int = 0) -> memoryview:
        data = memoryview(copy.fetch(placed))[skip:]
        self.fetched += len(data)
        return data

    def _mended(self, old: disk.File, copy: Copy, keeps_end: bool) -> Iterator[bytes | memoryview]:
        differing = set(copy.differing(old))
        for placed in copy.head.placed():
            yield self._fetch(copy, placed) if placed in differing else old.read(placed.offset, placed.stretch.size)
        if keeps_end:
            yield from (old.read(offset, _BLOCK_SIZE) for offset in range(copy.head.size, old.size(), _BLOCK_SIZE))

    def _swap(self, blocks: Iterable[bytes | memoryview]) -> None:
        """Give the name to a new file, so that a crash or a damaged mirror leaves the old one as it was."""
        new = claim.appearing(self.path, blocks, self.file)
        self.close()
        self.file = new

    def _set_aside(self, copy: Copy, problem: str) -> None:
        for count in range(1, _SET_ASIDE_MAX):
            if not disk.exists(aside := _aside_name(self.path, copy.head.id, copy.head.frames, count)):
                break
        disk.publish(real := disk.resolve(self.path), aside)
        disk.sync_name(real)
        self.close()
        message = f"{self.path}: {problem}. The local file is now {aside}, and the tape goes on from the mirror."
        warnings.warn(message, TapeWarning, stacklevel=2)


def remove_both(path: str, mirror: str | None, lock_timeout: float) -> bool:
    """Remove a tape from its mirror, if any, and then from the disk, and say whether either had it."""
    with contextlib.closing(Local(path, lock_timeout)) as local:
        local.lock()
        found = bool(local.file)
        if mirror is not None:
            copy = Copy(open_objects(mirror), os.path.basename(path))
            found |= bool(copy.load().id)
            for _ in copy.attempts():
                if copy.remove():
                    break
        local.remove()
        return found


def was_set_aside(path: str, tape_id: str, frames: int) -> bool:
    """Whether a diverged file was set aside for this tape, and nothing has been added to the tape since.

    The name of the file that was set aside records this, so a crash just after the rename cannot lose it.
    """
    return disk.exists(_aside_name(path, tape_id, frames, 1))


def needs_catching_up(path: str, copy: Copy) -> bool:
    """Whether the local tape may lack what the mirror has. This takes no lock, and so disturbs no writer."""
    try:
        with contextlib.closing(disk.open_to_read(path)) as file:
            if copy.has_receipt(file):
                return False
            copy.load(listed=True)
            return compare(file, copy).state != "holds"
    except (FileNotFoundError, TapeError):  # under the lock it is judged again
        return bool(copy.load(listed=True).number)


def catch_up_to_read(path: str, mirror: disk.StrPath) -> None:
    """Catch up as a writer does on opening, unless the tape has a writer, which has done so already."""
    copy = Copy(open_objects(mirror), os.path.basename(path))
    if needs_catching_up(path, copy) and (copy.head.id or disk.exists(path)):
        disk.make_folder(os.path.dirname(disk.absolute(path)))
        with contextlib.closing(Local(path, 0)) as local, contextlib.suppress(TapeLockedError):
            local.lock()
            copy.load()  # a writer may have come and gone
            local.catch_up(copy, set_aside=True)


def _aside_name(path: str, tape_id: str, frames: int, count: int) -> str:
    stem = disk.resolve(path).removesuffix(".tape")
    return f"{stem}~diverged-{tape_id[:8] or 'removed'}-{frames}{f'-{count}' if count > 1 else ''}.tape"
