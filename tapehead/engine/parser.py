"""The one parser behind reading, following, recovery and verify: chunks in file order, with each fault judged."""

from collections.abc import Iterator
from typing import Any

from tapehead._scan import ffi, lib
from tapehead.engine import judge
from tapehead.engine.buffers import RUN_SIZE, RUNS, Decoded, Scanned, allocate, keep_heap_warm
from tapehead.engine.disk import File, Readable
from tapehead.engine.findings import Damage, Voided
from tapehead.engine.headers import CHUNK_OVERHEAD, HEADER_SIZE, Header
from tapehead.engine.judge import Verdict
from tapehead.engine.scan_ahead import STRETCH_SIZE, scan_ahead
from tapehead.errors import UnsupportedVersionError
from tapehead.format.limits import WINDOW_SIZE_MAX
from tapehead.format.seal import Place

NUMBER_MAX = 2**63 - 1
# Raw bytes in a batch of zstd windows. The first is small, so that the first frame comes soon.
BUDGET_FIRST = 128 * 1024
BUDGET_MAX = 1024 * 1024

_BLOCK_SIZE_FIRST = 320 * 1024
_BLOCK_SIZE_MAX = 1024 * 1024

Event = Scanned | Decoded | Damage | Voided


class Parser:
    """Walks from `place`, which no void covers, to `end`. Faults are judged by the first `size` bytes.

    Afterwards `cursor` stands at the end of the last whole chunk, and `torn` says whether a torn tail starts there.
    """

    def __init__(
        self,
        file: Readable,
        salt: int,
        place: Place,
        size: int,
        end: int | None = None,
        search: judge.Search | None = None,
    ) -> None:
        epoch = -1 if place.number else 0  # at the label's end; a caller that starts elsewhere resets it
        self.cursor = ffi.new("th_cursor *", (salt, place.offset, place.number, epoch))
        self.torn = False
        self._file, self._salt, self._size = file, salt, size
        self._end = size if end is None else end
        self._search = search
        self._base, self._block, self._block_size = 0, b"", _BLOCK_SIZE_FIRST
        self._ahead_from, self._ahead_gap = place.offset, STRETCH_SIZE

    def skim(self) -> list[Damage | Voided]:
        """Check the chunks and leave their frames alone."""
        return [event for event in self._walk(0, NUMBER_MAX, 0) if isinstance(event, Damage | Voided)]

    def scan(self, start: int = 0, stop: int = NUMBER_MAX, budget: int | None = None) -> Iterator[Event]:
        """The chunks that frames `start` to `stop` need, in batches of about `budget` raw bytes."""
        return self._walk(start, stop, budget)

    def _walk(self, start: int, stop: int, fixed_budget: int | None) -> Iterator[Event]:
        """With a budget of 0, no frame is wanted."""
        cursor = self.cursor
        budget, need, stalled_at = fixed_budget or BUDGET_FIRST, HEADER_SIZE, -1
        while cursor.offset < self._end and cursor.number < stop and not self.torn:
            base, block = cursor.offset, self._view(need)
            runs_max = min(len(block), WINDOW_SIZE_MAX) // CHUNK_OVERHEAD + 2
            runs = ffi.NULL if fixed_budget == 0 else allocate(RUNS, runs_max)
            batch = ffi.new("th_batch *", (self._end, start, stop, budget, runs, runs_max))
            status = lib.th_scan(cursor, ffi.from_buffer(block), len(block), batch)
            if batch.lost_end:
                yield Damage(batch.lost_offset, batch.lost_end, range(batch.lost_first, batch.lost_stop))
            if batch.run_count:
                if status != lib.TH_MORE and batch.run_count < runs_max // 8:
                    runs = _copy_of(runs, batch.run_count)  # reverse replay holds many batches of one block
                yield Scanned(batch.codec, runs, batch.run_count, block, base)
            del block
            need = HEADER_SIZE
            if status == lib.TH_BAD:
                yield from self._pass_fault()
            elif status == lib.TH_UNKNOWN:
                message = f"the chunk at byte {cursor.offset} is of a newer sort"
                raise UnsupportedVersionError(message, self._file.path, hint="Upgrade tapehead to read it.")
            elif status == lib.TH_MORE:
                # A window's length shows only chunk by chunk, so a second try at one asks for double.
                again = stalled_at == cursor.offset and batch.need <= WINDOW_SIZE_MAX
                need, stalled_at = batch.need * (2 if again else 1), cursor.offset
            if fixed_budget is None and batch.run_count and status != lib.TH_BAD:
                budget = min(budget * 2, BUDGET_MAX)
                if batch.codec == lib.TH_PLAIN:
                    budget = BUDGET_MAX
                    yield from self._scan_ahead(start, stop)
        self._block = b""  # it may be huge, and the parser outlives its walk

    def _view(self, need: int) -> memoryview:
        """The bytes from the cursor on: at least `need`, unless they end first."""
        offset: int = self.cursor.offset
        need = min(need, self._end - offset)
        if not self._base <= offset <= self._base + len(self._block) - need:
            if self._block:
                keep_heap_warm()
            self._block = b""  # let it go before the next is read
            size = min(max(need, self._block_size), self._end - offset)
            self._base, self._block = offset, self._file.read(offset, size)
            self._block_size = min(self._block_size * 2, _BLOCK_SIZE_MAX)
            if len(self._block) < size:
                self._size = self._end = offset + len(self._block)  # someone has cut the file
        return memoryview(self._block)[offset - self._base :]

    def _scan_ahead(self, start: int, stop: int) -> Iterator[Decoded]:
        cursor, file = self.cursor, self._file
        worthwhile = self._ahead_from <= cursor.offset < self._end - 2 * STRETCH_SIZE and cursor.number < stop
        if worthwhile and isinstance(file, File):
            keep_heap_warm()
            self._block, began = b"", cursor.offset
            yield from scan_ahead(file, cursor, self._end, start, stop)
            # Each try that is cut short wastes some reading, so the next comes later.
            short = cursor.offset - began < 8 * STRETCH_SIZE
            self._ahead_gap = self._ahead_gap * 2 if short else STRETCH_SIZE
            self._ahead_from = cursor.offset + self._ahead_gap

    def _searcher(self) -> judge.Search:
        if self._search is None:
            self._search = judge.Search(self._file, self._salt, self._size)
        return self._search

    def _pass_fault(self) -> Iterator[Damage | Voided]:
        cursor = self.cursor
        fault = Place(cursor.offset, cursor.number)
        evidence = self._searcher().evidence(fault.offset)
        verdict = judge.decide(fault, evidence)
        cursor.closed = False
        self.torn = evidence.clear is None
        if verdict is Verdict.TORN:
            return
        if header := evidence.clear or self._searcher().first_header(evidence.synced):
            cursor.epoch = header.epoch
            cursor.number = max(fault.number, header.first)  # no number is given out twice
        cursor.offset = evidence.clear.offset if evidence.clear else evidence.synced
        if verdict is Verdict.VOID:
            yield Voided(fault.offset, cursor.offset)
        else:
            yield Damage(fault.offset, cursor.offset, range(fault.number, cursor.number))
            if (repair := evidence.clear) and repair.is_repair and fault.offset <= repair.synced < repair.offset:
                yield Voided(repair.synced, repair.offset)  # the damage runs into a void, which may hold whole frames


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
        return int(self._counted + self.cursor.number - self._first)

    def _pass_fault(self) -> Iterator[Damage | Voided]:
        cursor = self.cursor
        header: Header | None = self._searcher().first_header(cursor.offset)
        if header and header.place == (cursor.offset, cursor.number) and header.epoch == cursor.epoch:
            header = self._searcher().first_header(cursor.offset + 1)  # its body is what failed
        if header is None:
            self.torn = True
        else:
            self._counted += cursor.number - self._first
            cursor.offset, cursor.number, cursor.epoch = header.offset, header.first, header.epoch
            self._first = header.first
        return iter(())
