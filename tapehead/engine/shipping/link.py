"""Ties a writer to a mirror: it catches up on opening, and ships at each sync."""

import contextlib
import errno
import os
import threading
from collections.abc import Callable

from tapehead.engine import disk
from tapehead.engine.labels import read_label
from tapehead.engine.mirror import Copy, Part, open_objects
from tapehead.engine.shipping.catching_up import Local
from tapehead.engine.shipping.comparing import checked_end
from tapehead.errors import TapeDivergedError, TapeError
from tapehead.format import Label, Place, lineage

Claimed = tuple[disk.File, bool]


class Link:
    _file: disk.File
    _label: Label
    _head: Part
    """The head that the writer opened at, or else its last part that counted."""

    def __init__(self, path: str, mirror: disk.StrPath) -> None:
        objects = open_objects(mirror)
        objects.require_atomic()
        self._path = path
        self._copy = Copy(objects, os.path.basename(path), set())
        self._lock = threading.Lock()
        self._is_closed = False

    def claim(self, claim: Callable[[], Claimed], mode: str, lock_timeout: float) -> Claimed:
        """The local file, locked and with all that the mirror holds, and whether it is new.

        If neither the disk nor the mirror has the tape, `claim` is called to make it.
        """
        if mode == "x":
            disk.refuse_existing(self._path)
            if self._copy.load().id:
                raise disk.os_error(errno.EEXIST, self._copy.path)
        with contextlib.closing(Local(self._path, lock_timeout)) as local:
            is_new = self._catch_up(local, claim)
            assert local.file
            self._file, self._label, self._head = local.file, read_label(local.file), self._copy.head
            local.file = None
        return self._file, is_new

    def _catch_up(self, local: Local, claim: Callable[[], Claimed]) -> bool:
        disk.make_folder(os.path.dirname(disk.absolute(self._path)))  # the disk may be a new one
        local.lock()
        for _ in self._copy.attempts():
            self._copy.load()
            local.catch_up(self._copy, set_aside=True)
            if local.file and local.file.size():
                break
            local.close()
            local.file, is_new = claim()
            if is_new:  # if not, another process has just made it, and may have shipped
                return True
        return False

    def sync(self, *, closing: bool = False) -> None:
        """Sync the file, and ship its new frames. Chunks with no frame wait for the next frame, or for closing.

        It fails with an OSError, which is what ends a writer. Its cause may be a TapeDivergedError.
        """
        with self._lock:
            if self._is_closed:  # by another thread
                return
            self._is_closed, size = closing, self._file.size()
            self._sync_file()
            try:
                self._ship(size, closing)
            except TapeError as error:
                raise OSError(errno.EIO, error.problem, self._path) from error
            except OSError as error:
                if type(error) is TimeoutError and error.errno is None:  # it comes from a signal handler
                    raise
                problem = f"the mirror {self._copy.objects.root} failed: {error.strerror or error}"
                raise OSError(error.errno if error.errno != errno.ETIMEDOUT else errno.EIO, problem) from error

    def _sync_file(self) -> None:
        try:
            self._file.sync()
        except TimeoutError as error:
            if error.errno is None:  # it comes from a signal handler
                raise
            # The append path would take a TimeoutError from here for a signal handler's, and let the writer go on.
            raise OSError(errno.EIO, error.strerror, self._path) from error

    def _ship(self, size: int, closing: bool) -> None:
        head = self._head
        end, damage, torn = checked_end(self._file, self._label, head, max(size, head.size))
        if damage or torn:
            raise TapeError(f"byte {end.offset} of the file has changed, so it cannot be shipped until it is healed")
        if end.number > head.frames:
            self._put(end)
        elif closing and end.offset > head.size:
            with contextlib.suppress(TapeDivergedError):  # every frame is there, and a mark is no conflict
                self._put(end)

    def _put(self, end: Place) -> None:
        copy, label = self._copy, self._label
        for _ in copy.attempts():
            head = copy.head
            if head != self._head:  # another client has come between, or Ctrl-C cut the last sync short
                self._check(head)
            if head.id:
                counted = copy.append(self._file, *max(end, Place(head.size, head.frames)), as_writer=True)
            else:
                counted = copy.start(self._file, *end, label.id, lineage.replaced(label), as_writer=True)
            if counted:
                self._head = copy.head
                # Parts vanish if a volume is unmounted, for example. Another writer may then have the real mirror.
                if not copy.is_whole():
                    raise TapeError(f"the mirror {copy.objects.root} has lost this tape's earlier parts")
                return

    def _check(self, head: Part) -> None:
        """Raise unless the head has changed only by this writer's own parts, or by pushes of its own file."""
        if head.id != self._label.id:
            problem = "the mirror now holds another tape" if head.id else "the tape has been removed from the mirror"
        elif self._is_overtaken(head) or self._copy.differing(self._file):
            problem = "another writer has continued this tape in the mirror"
        else:
            return
        raise TapeDivergedError(problem, self._path, hint="Open the tape again to go on from the mirror.")

    def _is_overtaken(self, head: Part) -> bool:
        return head.turn != self._head.turn and not head.turn.startswith(self._copy.token)
