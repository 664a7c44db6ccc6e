"""Writing a tape. The append path itself is C: `Appender`, in cext/python."""

import atexit
import contextlib
import errno
import os
import threading
import warnings
import weakref
from typing import TYPE_CHECKING, Literal, Unpack

from tapehead._native import Appender, Frame, Frames
from tapehead.engine import claim, disk, headers, healing, recovery, selection, voids, watch
from tapehead.engine.batch import Batch
from tapehead.engine.findings import Damage
from tapehead.engine.headers import HEADER_SIZE, Header
from tapehead.engine.index import Extent, read_seal
from tapehead.engine.labels import read_label
from tapehead.engine.options import DURABILITIES, Options, WriterOptions, checked
from tapehead.engine.reader import Reader
from tapehead.engine.scan import Decoded, Parser, decode
from tapehead.engine.selection import Selection, Time
from tapehead.engine.tail import Tail
from tapehead.errors import (
    DamagedTapeError,
    FrameTooLargeError,
    TapeDivergedError,
    VoidedFramesWarning,
    WriterFailedError,
)
from tapehead.format import FLUSH_MODE, FRAME_SIZE_MAX, Place, jsontext, kinds, window_starter

if TYPE_CHECKING:
    from tapehead.engine.shipping import Link

# Half of the highest frame number that a header can hold. Only a forged header claims so many.
_NUMBER_SANE_MAX = 2**47

PARITY_INTERVAL = 256 * 1024
# How many bytes a writer may leave without parity when it closes. The first limit is for a tape that had no frames at
# opening, and keeps small tapes small. The second is for any other, so that a program which opens the tape for each
# frame adds parity only now and then.
UNCOVERED_MAX = 4 * 1024 - 1, 8 * 1024


class Writer(Appender, Reader):
    """The one writer of a tape, and a Reader of it that sees its own appends.

    Threads may share a Writer. A forked child may not use its parent's.
    """

    closed = True
    repaired = False
    """Whether opening found a torn tail, and closed it with a repair."""
    _file: disk.File
    _forked = False
    _link: "Link | None" = None

    def __init__(
        self, path: disk.StrPath, mode: Literal["a", "x", "r+"] = "a", **options: Unpack[WriterOptions]
    ) -> None:
        """Mode "a" makes the tape if it is absent or empty, "x" only if absent, and "r+" never."""
        if mode not in ("a", "x", "r+"):
            raise ValueError(f'a writer\'s mode is "a", "x" or "r+", not {mode!r}')
        settings = checked(options)
        name = claim.local_name(path)
        self._closers: set[int] = set()  # the threads that are in the last step of close()
        if settings.mirror is None:
            file, is_new = _claim(name, mode, settings)
        else:
            from tapehead.engine.shipping import Link

            self._link = Link(name, settings.mirror)
            file, is_new = self._link.claim(lambda: _claim(name, mode, settings), mode, settings.lock_timeout)
        try:
            self._attach(file, read_label(file))
            _open_writers.add(self)
            origin = self._index.origin
            self._tail = Tail(Extent(origin, 0, origin.offset)) if is_new else self._settle()
            self._resume(settings)
            if not is_new:
                self._ship()  # what an earlier writer left unshipped
        except BaseException:
            self._release(file)
            raise

    def append_json(self, value: object, *, kind: str = "event", time: Time | None = None) -> int:
        """Append a value as JSON. What JSON cannot hold raises TypeError or ValueError, and nothing is written."""
        return self.append(jsontext.dumps(value), kind=kind, time=time)

    def copy_frame(self, frame: Frame) -> int:
        """Append another tape's frame with its kind and time, reserved kinds too, so that numbers can be kept."""
        return self._append_reserved(frame.data, frame.kind, frame.time)

    def batch(self) -> Batch:
        return Batch(self)

    def refresh(self) -> int:
        return self._extent().end.number

    def close(self) -> None:
        """Sync, write the closing mark and unlock. A writer that has failed is closed too, and raises."""
        # A signal handler that interrupts its own thread's close() would wait for the mirror's lock for ever.
        if self.closed or threading.get_ident() in self._closers:
            return
        try:
            self._finish()
            self._closers.add(threading.get_ident())
            self._ship(closing=True)
        finally:
            if not self._is_open:  # after Ctrl-C it is still open, and can be closed again
                self._release(self._file)

    def __exit__(self, failure: object = None, *_: object) -> None:
        if failure is not None and not self._is_open:
            self._release(self._file)  # an exception is already being raised, so do not raise a second
        self.close()

    def __del__(self) -> None:
        if self.closed:
            return
        try:
            if self._is_open:
                self.flush()
        finally:
            self._release(self._file)
        warnings.warn(f"{self.path}: the writer was never closed", ResourceWarning, stacklevel=1, source=self)

    def __len__(self) -> int:
        return self._count

    @property
    def writing(self) -> bool:
        return self._is_open

    def _extent(self) -> Extent:
        offset, number, seal, _ = self._flush_to_end()
        return Extent(Place(offset, number), seal, offset)

    def _held(self) -> tuple[Extent, Header | None]:
        offset, number, seal, (held, header) = self._flush_to_end()
        return Extent(Place(offset, number), seal, offset), headers.parse(header, self._salt, held)

    def _check_rewound(self, size: int) -> None:
        """Nothing can void a frame while this writer holds the lock."""

    def _ship(self, closing: bool = False) -> None:
        try:
            if self._link:
                self._link.sync(closing=closing)
        except TimeoutError:
            raise  # it comes from a signal handler, not from the mirror
        except OSError as error:
            raise self._refusal(error) from error

    def _settle(self) -> Tail:
        try:
            return recovery.settle(self._file, self.label)
        except TimeoutError:
            raise  # it comes from a signal handler, not from the disk
        except OSError as error:
            raise self._refusal(error) from error

    def _resume(self, settings: Options) -> None:
        file, (end, seal_offset, size) = self._file, self._tail.extent
        if end.number >= _NUMBER_SANE_MAX:
            message = f"a header claims {end.number:,} frames, which leaves no room for more"
            raise DamagedTapeError(message, self.path, offset=end.offset, hint="Start a new tape.")
        seal = read_seal(file, self._salt, seal_offset) if seal_offset else None
        interval = settings.sync_interval
        last = self._tail.held.offset if self._tail.held else 0  # the label stands in on a tape without frames
        last_header = last, file.read(last, HEADER_SIZE)
        self._start(
            write=file.write,
            sync=self._link.sync if self._link else file.sync,
            check=watch.Watch(file, last_header),
            size=file.size,
            start_writeback=file.start_writeback,
            start_window=window_starter(settings.level, settings.segment_size) if settings.compression else None,
            flush_mode=FLUSH_MODE,
            durability=DURABILITIES.index(settings.durability),
            segment_size=settings.segment_size,
            sync_interval=-1 if interval is None else round(min(interval, 1e12) * 1e6),
            salt=self._salt,
            end=(size, end.number),
            epoch=self._tail.epoch,
            closed=self._tail.closed,
            ordinal=seal.ordinal if seal else 0,
            seal=seal.place if seal else (0, 0),
            links=seal.links if seal else (),
            last_header=last_header,
            check_interval=watch.CHECK_INTERVAL,
        )
        if settings.compression if settings.dedup is None else settings.dedup:
            from tapehead.engine import dedup  # a process that only reads does without it

            find = dedup.Dedup(file, self._salt, self._index, self._tail.extent, settings)
            self._start_references(find, dedup.LARGE_SIZE)
        self._note_segment(seal.place if seal else self._index.origin)
        if settings.parity:
            data, ranges = healing.uncovered(file, self._salt, end.offset, self._tail.epoch, size)
            self._start_parity(data, ranges, PARITY_INTERVAL, UNCOVERED_MAX[end.number > 0])
        if end.offset < size:
            self._repair(end.offset, size)

    def _repair(self, offset: int, end: int) -> None:
        void = voids.examine(self._file, self._salt, offset, end)
        self._append_repair((voids.repair_payload(self._file, self._salt, void), kinds.REPAIR, disk.now()), offset)
        self.sync()
        self.repaired = True
        if held := voids.describe([void]):
            message = f'{self.path}: closing a torn tail has voided {held}. Run "tapehead salvage --voids" for a copy.'
            warnings.warn(message, VoidedFramesWarning, stacklevel=5)

    def _note_segment(self, start: Place) -> None:
        """Tell the append path what earlier writers left in the open segment, since the next seal describes it too."""
        end, _, size = self._tail.extent
        for piece in decode(Parser(self._file, self._salt, start, size, end.offset).scan()):
            if isinstance(piece, Decoded):
                self._note(Frames(piece.runs, piece.sources, Selection(), False))
            elif isinstance(piece, Damage) and piece.lost:
                self._note(None)
        # Count a void toward the segment's size. That writes a seal sooner, so the next open does not scan it again.
        self._note_extent(max(0, end.offset - start.offset - 1024) + size - end.offset)

    def _release(self, file: disk.File) -> None:
        self._abandon(self._forked)
        self.closed, self._recent = True, None
        _open_writers.discard(self)
        if not self._forked:
            file.unlock()  # closing would not do it while a child still has the descriptor
        file.close()

    # The append path calls these three.

    _seconds = staticmethod(selection.seconds)

    def _too_large(self, what: str, size: int) -> FrameTooLargeError:
        return FrameTooLargeError(
            f"a {what} of {size:,} bytes is over the limit of {FRAME_SIZE_MAX >> 20} MiB", self.path, hint="Split it."
        )

    def _refusal(self, cause: OSError | None) -> Exception:
        if self._forked:
            return WriterFailedError(
                "this writer belongs to the parent process", self.path, hint="Open the tape again."
            )
        if cause is None:
            return disk.closed_error(self.path)
        self._file.unlock()
        if isinstance(diverged := cause.__cause__, TapeDivergedError):
            return TapeDivergedError(diverged.problem, self.path, hint=diverged.hint)
        full = cause.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        error = WriterFailedError(
            f"writing failed: {cause.strerror or cause}",
            self.path,
            hint=f"{'Make room' if full else 'Fix the cause'}, then open the tape again to recover it.",
        )
        error.__cause__ = cause
        return error


def _claim(path: str, mode: str, settings: Options) -> tuple[disk.File, bool]:
    if mode == "x":
        return claim.new(path, settings.meta), True
    if mode == "r+":
        return claim.existing(path, settings.lock_timeout), False
    return claim.existing_or_new(path, settings.lock_timeout, settings.meta)


_open_writers: weakref.WeakSet[Writer] = weakref.WeakSet()


def _forget_in_child() -> None:
    for writer in list(_open_writers):
        writer._forked = True
        writer._release(writer._file)


def _flush_at_exit() -> None:
    with contextlib.ExitStack() as flushes:  # it runs them all, even if one of them raises
        for writer in list(_open_writers):
            flushes.callback(_flush_unless_extending, writer)


def _flush_unless_extending(writer: Writer) -> None:
    if writer._is_open and not writer._extending:  # a daemon thread inside extend() may never let go of the writer
        writer.flush()


os.register_at_fork(after_in_child=_forget_in_child)
atexit.register(_flush_at_exit)
