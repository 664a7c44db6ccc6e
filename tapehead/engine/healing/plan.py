"""Tries all that could restore a tape, on an overlay, and writes what turns out sound."""

from collections.abc import Iterator, Sequence

from tapehead._scan import ffi, lib
from tapehead.engine import disk, headers
from tapehead.engine.disk import Readable
from tapehead.engine.headers import HEADER_SIZE
from tapehead.engine.healing import copies, parity
from tapehead.engine.healing.overlay import Overlay, Sized, steps, xor
from tapehead.engine.healing.survey import Start, Survey, has, label_of, within
from tapehead.errors import TapeError
from tapehead.format import merge_ranges

# A round can bring back a repair or a parity chunk, which lets the next one do more.
_ROUNDS_MAX = 32
_CODEC_AND_START = 0x0F


class Plan:
    """What can be restored of a file's first `size` bytes: from `start` on, or else in all of them."""

    def __init__(
        self, file: Readable, salt: int, size: int, sources: Sequence[Sized] = (), start: Start | None = None
    ) -> None:
        self.unproven: list[range] = []
        """The frames that came from a copy, and that nothing in the tape confirms."""
        self.refused: dict[str, str] = {}
        """For each copy that could not be used in full, the reason."""
        self._file, self._salt, self._size, self._start = file, salt, size, start
        self._survey = Survey(Overlay(file, size), salt, start)
        useful = [source for source in sources if self._survey.faults or source.size() > size]
        self._copies = [copy for source in useful if (copy := self._survey_copy(source))]
        proven = self._survey
        # If the tape has lost a repair, parity would bring back the frames that it voided. So take that repair from
        # a copy first.
        was_voided = any(copies.voids_end(proven, copy) and self._take_unproven(copy) for copy in self._copies)
        self._restore_proven()
        proven = proven if was_voided else self._survey
        for _ in range(_ROUNDS_MAX):
            if not any(self._take_unproven(copy) for copy in self._copies):
                break
            self._restore_proven()
        if self._survey is not proven:
            self.unproven = merge_ranges(list(self._frames_beyond(proven)))

    def result(self) -> Overlay:
        """The file as `restore` would leave it.

        Only the label and chunks that are now whole are changed, so a checksum has confirmed every byte. Past the
        file's end, a copy's voids and damage come along, since they keep the chunks after them in their places.
        """
        survey, view = self._survey, Overlay(self._file, self._size)
        for patch in survey.view.patches:
            for part in within(survey.sound, patch.offset, min(patch.end, self._size)):
                view.put(*part, survey.view)
        if self._size < survey.end:
            view.put(self._size, survey.end, survey.view)
        return view

    def changes(self) -> Iterator[tuple[int, bytes, int]]:
        """In file order: an offset, the bytes that belong there, and how many of them the file lacks."""
        for patch in self.result().patches:
            for offset, size in steps(patch.offset, patch.end):
                data = patch.source.read(offset, size)
                if offset >= self._size:
                    yield offset, data, size
                elif (difference := xor(data, self._file.read(offset, size))).strip(b"\0"):
                    first, stop = size - len(difference.lstrip(b"\0")), len(difference.rstrip(b"\0"))
                    yield offset + first, data[first:stop], size - difference.count(0)

    def restore(self, locked: disk.File) -> int:
        """Write the changes to the file, whose lock the caller holds, and sync. Returns how many bytes changed."""
        if not any(self.changes()):
            return 0
        file, restored = disk.open_to_heal(locked.path), 0
        try:
            if not file.is_same(locked) or file.size() != self._size:
                raise TapeError("another program changed the file meanwhile", locked.path, hint="Try again.")
            for offset, data, count in self.changes():
                file.overwrite(offset, data)
                restored += count
            try:
                file.sync()
            except OSError:
                file.drop_cache(0)  # otherwise the next try would read good bytes that the disk still lacks
                raise
        finally:
            file.close()
        return restored

    def _survey_copy(self, source: Sized) -> Survey | None:
        label, size = label_of(source), source.size()
        if (label.salt if label else headers.infer_salt(source, size)) != self._salt:
            self.refused[source.path] = "is no copy of this tape"
            return None
        return Plan(source, self._salt, size)._survey

    def _restore_proven(self) -> None:
        for _ in range(_ROUNDS_MAX):
            survey, before = self._survey, self._survey.view.changes
            for each in parity.covering(survey):
                parity.restore_blocks(survey, each, [copy.view for copy in self._copies])
            for copy in self._copies:
                copies.take_proven(survey, copy)
            if survey.view.changes == before:
                parity.remake_ends(survey)
            if survey.view.changes == before:
                return
            self._survey = Survey(survey.view, self._salt, self._start)

    def _take_unproven(self, copy: Survey) -> bool:
        old = self._survey
        if copy.view.path in self.refused or (view := copies.with_unproven(old, copy)).changes == old.view.changes:
            return False
        if copies.agree(old, copy):
            new = Survey(view, self._salt, self._start)
            revives = any(any(within(new.sound, *void)) for void in copy.voids)
            if not revives and not _against_parity(old, new):
                self._survey = new
                return True
        self.refused[copy.view.path] = "has diverged from this tape"
        return False

    def _frames_beyond(self, proven: Survey) -> Iterator[range]:
        """The frames of chunks that `proven` had no header for, and of those that continue their zstd windows."""
        view, found, offset = self._survey.view, ffi.new("th_header *"), 0
        for fault in (*proven.faults, (proven.view.size(), view.size())):
            for start, end in within(self._survey.sound, *fault):
                first = next(headers.forwards(view, self._salt, max(offset, start), end + HEADER_SIZE - 1), None)
                offset, doubted = first.offset if first else offset, False
                while (offset < end or doubted) and has(self._survey.sound, offset):
                    lib.th_find_header(view.read(offset, HEADER_SIZE), HEADER_SIZE, offset, self._salt, found)
                    if found.count:
                        continues = doubted and found.flags & _CODEC_AND_START == lib.TH_ZSTD
                        if doubted := continues or headers.at(proven.view, self._salt, offset) is None:
                            yield range(found.first, found.first + found.count)
                    offset += found.stored + headers.CHUNK_OVERHEAD


def _against_parity(old: Survey, new: Survey) -> bool:
    """Whether a block that is sound in `new` fails its hash in the tape's own parity, so the copy has diverged."""
    for each in parity.covering(old):
        for start, block in each.blocks(new.view):
            places = each.places(start, len(block))
            if not each.confirms(start, block) and all([place] == list(within(new.sound, *place)) for place in places):
                return True
    return False
