"""One tape's copy in a mirror, and the one step by which it changes.

A copy is a series of numbered parts. The highest is the head, and lists the stretches of bytes that make up the tape.
Every change creates the next part, which only one client can do. spec/mirror.md has the protocol.
"""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from tapehead.engine import disk
from tapehead.engine.disk import Readable
from tapehead.engine.mirror import layout
from tapehead.engine.mirror.layout import Part, Placed, Stretch, checksum
from tapehead.engine.mirror.objects import Objects
from tapehead.errors import DamagedTapeError, TapeError

SMALL_STRETCHES_MAX = 24
"""Once the stretches that could be merged are this many, the next part merges some."""
# Each further attempt means that another client has changed the tape meanwhile.
_ATTEMPTS_MAX = 100
_HEADER_SIZE_USUAL = 16 * 1024
_BLOCK_SIZE = 1024 * 1024


class OvertakenError(TapeError):
    """Another client has merged, replaced or removed what was being read. The head is now the new one."""


class Copy:
    """A tape in a mirror, for one thread at a time. `head` and `names`, its folder's objects, are as last seen."""

    def __init__(self, objects: Objects, name: str, names: set[str] | None = None) -> None:
        self.objects, self.name, self.path = objects, name, f"{objects.root}/{name}"
        self.token = disk.random_bytes(8).hex()
        self.head = Part()
        self.names = self._list() if names is None else names
        self.sent = 0
        """How many of the tape's bytes this object has put."""

    def attempts(self) -> Iterator[int]:
        """Bounds a loop that starts again whenever another client has come between."""
        yield from range(_ATTEMPTS_MAX)
        raise TapeError("the mirror keeps changing", self.path, hint="Try again.")

    # Reading

    def load(self, *, listed: bool = False) -> Part:
        """Read the head. With `listed`, the last listing is recent enough to start from."""
        for attempt in self.attempts():
            if attempt or not listed:
                self.names = self._list()
            number = layout.head_number(self.names)
            try:
                part = self._header(number) if number else Part()
            except FileNotFoundError:
                continue
            # List again. A merge may have deleted that part since, and a slow client may have created another under
            # its name, which is no head.
            if number:
                self.names = self._list()
            if layout.head_number(self.names) == number:
                self.head = part
                break
        return self.head

    def fetch(self, placed: Placed, *, as_found: bool = False) -> bytes:
        """A stretch's bytes. If they are damaged it raises, or with `as_found` gives what there is."""
        try:
            data = self.objects.read(f"{self.name}/{placed.object}")[-placed.stretch.size :]
        except FileNotFoundError:
            data = b""
        if checksum(data) == placed.stretch.checksum:
            return data
        if placed not in self.load().placed():
            raise OvertakenError("the tape changed while it was being read", self.path, hint="Try again.")
        if as_found:
            return data.rjust(placed.stretch.size, b"\0")
        raise DamagedTapeError(
            f"{placed.object} is {'damaged' if data else 'missing'}",
            self.path,
            offset=placed.offset,
            hint='Run "tapehead salvage" on this path to copy the rest.',
        )

    def differing(self, file: Readable) -> list[Placed]:
        """The head's stretches that the file does not hold, whole and unchanged."""
        return [each for each in self.head.placed() if not _holds(file, each)]

    def has_receipt(self, file: disk.File) -> bool:
        """Whether the listing alone shows that the mirror has exactly this file, and nothing to delete."""
        receipts = {name for name in self.names if name.endswith(".receipt")}
        return bool(receipts) and receipts == {layout.receipt_name(_blocks(file, file.size()), self.names - receipts)}

    def is_live(self) -> bool:
        """Whether the listing shows a tape that has not been removed."""
        return layout.is_live(self.names)

    def is_whole(self) -> bool:
        return not self.head.number or self.head.needs() <= self.names

    # Changing. `append`, `start` and `remove` say whether their part became the head, and update `head` either way.

    def append(self, file: Readable, end: int, frames: int, *, as_writer: bool = False) -> bool:
        """Add the file's bytes up to `end`. It must hold all that the head does."""
        placed = list(self.head.placed())
        lost = next((index for index, each in enumerate(placed) if each.object not in self.names), len(placed))
        kept = min(lost, _merge_from(self.head.stretches, end - self.head.size))
        if not all(_holds(file, each) for each in placed[kept:]):
            if lost < len(placed):
                raise DamagedTapeError(f"{placed[lost].object} is missing, and the local tape is damaged", self.path)
            kept = len(placed)  # a merge would put damage in place of good bytes
        # Keep all of a part's stretches or none. Readers look for the last one with a number in the part itself, so
        # a piece must not become the last.
        while 0 < kept < len(placed) and placed[kept - 1].stretch.number == placed[kept].stretch.number:
            kept -= 1
        part = replace(self.head, frames=frames, stretches=self.head.stretches[:kept])
        return self._step(part, file, end, as_writer)

    def start(
        self, file: Readable, end: int, frames: int, tape_id: str, replaced: Iterable[str], *, as_writer: bool = False
    ) -> bool:
        """Put a tape in place of whatever the head holds."""
        part = Part(turn=self.head.turn, id=tape_id, frames=frames, retired=self._retiring(*replaced))
        return self._step(part, file, end, as_writer)

    def remove(self) -> bool:
        if self.head.id:
            self._commit(replace(self._next(Part(turn=self.head.turn)), retired=self._retiring()), b"")
        if self.head.id:
            return False
        self.sweep()
        if self.head.number and (note := layout.removed_name(self.head.number)) not in self.names:
            self.objects.create(f"{self.name}/{note}", b"")
        return True

    def sweep(self) -> None:
        """Delete what the head does not need. A later head cannot need it either."""
        head, needed = self.head, self.head.needs() | {layout.removed_name(self.head.number)}
        needed |= {name for name in self.names if name.endswith(".receipt") and layout.number_of(name) == head.number}
        if unneeded := {name for name in self.names - needed if layout.number_of(name) <= head.number}:
            self.objects.delete([f"{self.name}/{name}" for name in sorted(unneeded)])
            self.names -= unneeded

    def leave_receipt(self, file: Readable) -> None:
        """Let a later push or pull see from a listing that it has no work. The file must hold all the head's bytes."""
        if (name := layout.receipt_name(_blocks(file, self.head.size), self.head.needs())) not in self.names:
            self.objects.create(f"{self.name}/{name}", b"")

    def _step(self, part: Part, file: Readable, end: int, as_writer: bool) -> bool:
        part = self._next(part)
        stretches, offsets = list(part.stretches), range(part.size, end, layout.STRETCH_SIZE_MAX)

        def read(offset: int) -> bytes:
            size = min(layout.STRETCH_SIZE_MAX, end - offset)
            if len(data := file.read(offset, size)) < size:
                raise TapeError("another program cut the file while it was being shipped", file.path)
            stretches.append(Stretch(part.number, size, checksum(data)))
            return data

        def pieces() -> Iterator[tuple[str, bytes]]:
            for data in map(read, offsets[:-1]):
                if (piece := layout.piece_name(stretches[-1])) not in self.names:
                    self.sent += len(data)
                    yield f"{self.name}/{piece}", data
                del data  # before the next is read

        self.objects.create_each(pieces())
        data = read(offsets[-1]) if offsets else b""
        turn = f"{self.token}-{part.number}" if as_writer else part.turn
        self.sent += len(data)
        return self._commit(replace(part, turn=turn, stretches=tuple(stretches)), data)

    def _commit(self, part: Part, data: bytes) -> bool:
        created = self.objects.create(f"{self.name}/{layout.part_name(part.number)}", part.encode() + data)
        self.names = self._list()
        if created and layout.head_number(self.names) == part.number:
            self.head = part
        else:
            self.load(listed=True)
        self.sweep()
        return self.head == part

    def _next(self, part: Part) -> Part:
        return replace(part, number=self.head.number + 1, token=self.token)

    def _retiring(self, *more: str) -> tuple[str, ...]:
        return tuple(filter(None, dict.fromkeys([self.head.id, *more, *self.head.retired])))[: layout.RETIRED_MAX]

    def _list(self) -> set[str]:
        return set(filter(layout.is_object, self.objects.names(self.name)))

    def _header(self, number: int) -> Part:
        key = f"{self.name}/{layout.part_name(number)}"
        start = self.objects.read(key, _HEADER_SIZE_USUAL)
        if b"\n" not in start:
            start = self.objects.read(key, layout.HEADER_SIZE_MAX)
        return layout.decode_part(start.partition(b"\n")[0], number, self.path)


def list_copies(objects: Objects) -> dict[str, Copy]:
    """Every tape in a mirror, removed ones too, by name and from one listing. No head has been read yet."""
    found = sorted(layout.by_tape(objects.keys()).items())
    return {name: Copy(objects, name, names) for name, names in found if layout.is_safe(name)}


def _merge_from(stretches: tuple[Stretch, ...], new_size: int) -> int:
    """How many stretches to keep. The rest are merged into the new part.

    A stretch is merged only into one at least twice its size, so a byte is put again only a few times.
    """
    kept, total, small = len(stretches), new_size, 0
    for index in reversed(range(len(stretches))):
        size = stretches[index].size
        if size > layout.STRETCH_SIZE_MAX // 2:
            break
        if size <= total:
            kept = index
        total, small = total + size, small + 1
    return kept if small >= SMALL_STRETCHES_MAX else len(stretches)


def _holds(file: Readable, placed: Placed) -> bool:
    return checksum(file.read(placed.offset, placed.stretch.size)) == placed.stretch.checksum


def _blocks(file: Readable, end: int) -> Iterator[bytes]:
    return (file.read(offset, min(_BLOCK_SIZE, end - offset)) for offset in range(0, end, _BLOCK_SIZE))
