"""How a writer notices that another program has changed its file. Programs such as cp ignore the lock."""

import errno

from tapehead.engine import disk

CHECK_INTERVAL = 1000
"""An append checks first if this many microseconds have passed since the last one. A sync always checks."""


class Watch:
    """The append path calls it with the last header that it wrote, and compares the size that it returns."""

    def __init__(self, file: disk.File, header: tuple[int, bytes]) -> None:
        self._file, self._earlier = file, header

    def __call__(self, offset: int, header: bytes, for_sync: bool) -> int:
        file = self._file
        if for_sync and not file.is_named():
            raise OSError(errno.ESTALE, "the file was removed or replaced", file.path)
        # Check the header from the previous call too. If a copy of the same size was written over the file since,
        # the newest chunk was appended to that copy and looks right.
        for at, written in {self._earlier, (offset, header)}:
            if file.read(at, len(written)) != written:
                raise OSError(errno.ESTALE, "another program has changed the file", file.path)
        self._earlier = offset, header
        return file.size()
