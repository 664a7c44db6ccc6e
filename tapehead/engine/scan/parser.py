"""Gives a tape's chunks in file order, with each fault judged."""

from collections.abc import Iterator
from typing import Any

import msgspec

from tapehead._scan import ffi, lib
from tapehead.engine.disk import File, Readable
from tapehead.engine.findings import Damage, Voided
from tapehead.engine.headers import CHUNK_OVERHEAD, HEADER_SIZE
from tapehead.engine.scan import judge
from tapehead.engine.scan.ahead import STRETCH_SIZE, scan_ahead
from tapehead.engine.scan.buffers import RUN_SIZE, RUNS, Decoded, Scanned, allocate, read_block
from tapehead.engine.scan.sources import Sources
from tapehead.errors import UnsupportedVersionError
from tapehead.format import WINDOW_SIZE_MAX, Place

NUMBER_MAX = 2**63 - 1
ANY_EPOCH = -1  # take the first header's
# Raw bytes in a batch of zstd windows. The first is small, so that the first frame comes soon. Each is only a little
# larger than the last, so that the second thread has it ready by the time that the caller wants it.
BUDGET_FIRST = 128 * 1024
BUDGET_MAX = 1024 * 1024

_BLOCK_SIZE_FIRST = 320 * 1024
_BLOCK_SIZE_MAX = 1024 * 1024

Event = Scanned | Decoded | Damage | Voided


class Result(msgspec.Struct, frozen=True):
    """Where a parser stands, and what it has passed."""

    end: Place
    """The end of the last whole chunk."""
    torn: bool
    """Whether a torn tail starts there."""
    epoch: int
    synced: int
    """The highest offset that a whole chunk says was on the disk."""
    closed: bool
    """Whether the last chunk is a closing mark."""
    repairs: int
    seal: int
    """The offset of the last seal, or 0."""
    held: int
    """The offset of the last chunk with frames, or 0."""
    held_seal: int
    """`seal` as it was at that chunk."""


def result_at(at: Any, torn: bool) -> Result:
    end = Place(at.offset, at.number)
    return Result(end, torn, at.epoch, at.synced, bool(at.closed), at.repairs, at.seal, at.held, at.held_seal)


class Parser:
    """Walks from `place`, which no void covers, to `end`. Faults are judged by the first `size` bytes.

    `epoch` and `seal` are those in force at `place`. Without an `epoch`, it is 0 if no frame comes before `place`,
    and otherwise that of the first header.
    """

    def __init__(
        self,
        file: Readable,
        salt: int,
        place: Place,
        size: int,
        end: int | None = None,
        *,
        search: judge.Search | None = None,
        sources: Sources | None = None,
        epoch: int | None = None,
        seal: int = 0,
    ) -> None:
        if epoch is None:
            epoch = ANY_EPOCH if place.number else 0
        self._cursor = ffi.new("th_cursor *", (salt, place.offset, place.number, epoch))
        self._cursor.seal, self._torn = seal, False
        self._file, self._salt, self._size = file, salt, size
        self._end = size if end is None else end
        self._search, self._sources = search, sources or Sources(file, salt)
        self._base, self._block_size = 0, _BLOCK_SIZE_FIRST
        self._block: bytes | memoryview = b""
        self._ahead_from, self._ahead_gap = place.offset, STRETCH_SIZE

    def result(self) -> Result:
        return result_at(self._cursor, self._torn)

    def skim(self) -> list[Damage | Voided]:
        """Check the chunks and leave their frames alone."""
        return [event for event in self._walk(0, NUMBER_MAX, 0) if isinstance(event, Damage | Voided)]

    def scan(self, start: int = 0, stop: int = NUMBER_MAX, budget: int | None = None) -> Iterator[Event]:
        """The chunks that frames `start` to `stop` need, in batches of about `budget` raw bytes."""
        return self._walk(start, stop, budget)

    def _walk(self, start: int, stop: int, fixed_budget: int | None) -> Iterator[Event]:
        """Scan block by block. With a budget of 0, chunks are only checked, and only faults are given."""
        cursor = self._cursor
        budget, need, stalled_at = fixed_budget or BUDGET_FIRST, HEADER_SIZE, -1
        while cursor.offset < self._end and cursor.number < stop and not self._torn:
            base, block = cursor.offset, self._view(need)
            runs_max = min(len(block), WINDOW_SIZE_MAX) // CHUNK_OVERHEAD + 2
            runs = ffi.NULL if fixed_budget == 0 else allocate(RUNS, runs_max)
            batch = ffi.new("th_batch *", (self._end, start, stop, budget, runs, runs_max))
            status = lib.th_scan(cursor, ffi.from_buffer(block), len(block), batch)
            if batch.lost_end:
                yield Damage(batch.lost_offset, batch.lost_end, range(batch.lost_first, batch.lost_stop))
            if batch.run_count:
                if status != lib.TH_MORE and batch.run_count < runs_max // 8:
                    runs = _copy_of(runs, batch.run_count)  # a smaller array, since reverse replay holds many of them
                yield Scanned(batch.codec, runs, batch.run_count, block, base, self._sources.expand)
            del block
            need = HEADER_SIZE
            if status == lib.TH_BAD:
                yield from self._pass_fault()
            elif status == lib.TH_UNKNOWN:
                message = f"the chunk at byte {cursor.offset} is of a newer sort"
                raise UnsupportedVersionError(message, self._file.path, hint="Upgrade tapehead to read it.")
            elif status == lib.TH_MORE:
                # A window's length is not known until its last chunk, so ask for double if it stalls again.
                again = stalled_at == cursor.offset and batch.need <= WINDOW_SIZE_MAX
                need, stalled_at = batch.need * (2 if again else 1), cursor.offset
            if fixed_budget is None and batch.run_count and status != lib.TH_BAD:
                budget = min(budget + budget // 4 + 1, BUDGET_MAX)
                if batch.codec == lib.TH_PLAIN:
                    budget = BUDGET_MAX
                    yield from self._scan_ahead(start, stop)
        self._block = b""  # it may be huge, and the parser outlives its walk

    def _view(self, need: int) -> memoryview:
        """The bytes from the cursor on: at least `need`, unless they end first."""
        offset: int = self._cursor.offset
        need = min(need, self._end - offset)
        if not self._base <= offset <= self._base + len(self._block) - need:
            self._block = b""  # let it go before the next is read
            size = min(max(need, self._block_size), self._end - offset)
            self._base, self._block = offset, read_block(self._file, offset, size)
            self._block_size = min(self._block_size * 2, _BLOCK_SIZE_MAX)
            if len(self._block) < size:
                self._size = self._end = offset + len(self._block)  # someone has cut the file
        return memoryview(self._block)[offset - self._base :]

    def _scan_ahead(self, start: int, stop: int) -> Iterator[Decoded]:
        cursor, file = self._cursor, self._file
        worthwhile = self._ahead_from <= cursor.offset < self._end - 2 * STRETCH_SIZE and cursor.number < stop
        if worthwhile and isinstance(file, File):
            self._block, began = b"", cursor.offset
            yield from scan_ahead(file, cursor, self._end, start, stop)
            # A read-ahead that stops early has read in vain, so wait longer before starting the next.
            short = cursor.offset - began < 8 * STRETCH_SIZE
            self._ahead_gap = self._ahead_gap * 2 if short else STRETCH_SIZE
            self._ahead_from = cursor.offset + self._ahead_gap

    def _searcher(self) -> judge.Search:
        if self._search is None:
            self._search = judge.Search(self._file, self._salt, self._size)
        return self._search

    def _pass_fault(self) -> list[Damage | Voided]:
        cursor = self._cursor
        after = self._judge(Place(cursor.offset, cursor.number), cursor.epoch)
        cursor.offset, cursor.number = after.place
        cursor.epoch, cursor.closed, self._torn = after.epoch, False, after.torn
        return after.findings

    def _judge(self, fault: Place, epoch: int) -> judge.Outcome:
        return judge.pass_fault(self._searcher(), fault, epoch)


def _copy_of(runs: Any, count: int) -> Any:
    copy = allocate(RUNS, count)
    ffi.memmove(copy, runs, count * RUN_SIZE)
    return copy


class StrayParser(Parser):
    """Walks every whole chunk in a void or a torn tail, whatever their numbers."""

    def __init__(self, file: Readable, salt: int, offset: int, end: int) -> None:
        super().__init__(file, salt, Place(offset, NUMBER_MAX - 1), end)
        self._counted, self._first = 0, NUMBER_MAX - 1

    def count_frames(self) -> int:
        self.skim()
        return int(self._counted + self._cursor.number - self._first)

    def _judge(self, fault: Place, epoch: int) -> judge.Outcome:
        header = self._searcher().first_header(fault.offset)
        if header and header.place == fault and header.epoch == epoch:
            header = self._searcher().first_header(fault.offset + 1)  # its body is what failed
        if header is None:
            return judge.Outcome(fault, epoch, True, [])
        self._counted += fault.number - self._first
        self._first = header.first
        return judge.Outcome(header.place, header.epoch, False, [])
