"""Makes a whole tape appear at once, under a new name or in place of another tape."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Unpack

from tapehead.engine import claim, disk
from tapehead.engine.options import WriterOptions
from tapehead.engine.reader import Reader
from tapehead.engine.writer import Writer
from tapehead.errors import TapeError
from tapehead.format import lineage


def building(path: disk.StrPath, **options: Unpack[WriterOptions]) -> contextlib.AbstractContextManager[Writer]:
    """A Writer whose tape takes the name `path` only if the block succeeds. The name must be free."""
    name = claim.local_name(path)
    disk.refuse_existing(name)
    return _building(name, disk.publish, options)


class LockedTape(Reader):
    """A Reader that keeps writers out until it is closed, so that the tape can be replaced."""

    def __init__(self, path: disk.StrPath, lock_timeout: float = 0) -> None:
        name = claim.local_name(path)
        self._locked = claim.existing(name, lock_timeout)
        try:
            self._stamp = self._locked.stamp()
            super().__init__(name)
        except BaseException:
            self._locked.close()
            raise

    def close(self) -> None:
        super().close()
        self._locked.close()

    @contextlib.contextmanager
    def replacement(self, **options: Unpack[WriterOptions]) -> Iterator[Writer]:
        """A Writer whose tape takes this one's name, owner and mode, if the block succeeds and no one changed it.

        Its label records this tape's id and length.
        """
        options["meta"] = lineage.meta_for_replacement(options.get("meta") or {}, self.label, len(self))
        with _building(self.path, self._swap, options) as writer:
            yield writer
            writer._file.take_access_of(self._locked)

    def _swap(self, temporary: str, target: str) -> None:
        if not self._locked.is_named() or self._locked.stamp() != self._stamp:  # the lock does not stop cp, mv or >>
            raise TapeError(
                "another program changed the file meanwhile", self.path, hint="It was left alone; try again."
            )
        disk.replace(temporary, target)


@contextlib.contextmanager
def _building(name: str, rename: Callable[[str, str], None], options: WriterOptions) -> Iterator[Writer]:
    options.setdefault("durability", "buffered")
    with claim.temporary_beside(name) as (temporary, target):
        with Writer(temporary, "x", **options) as writer:
            writer.path = name
            yield writer
        rename(temporary, target)
        disk.sync_name(target)
