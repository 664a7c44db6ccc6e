"""Reading by position: finds the batch that holds a frame, through the process's cache."""

from bisect import bisect, insort
from collections.abc import Iterable, Iterator

import xxhash

from tapehead.engine import cache
from tapehead.engine.disk import File, Source
from tapehead.engine.index import Extent, Index
from tapehead.engine.replay import Replay
from tapehead.engine.scan import Decoded, Event, Piece, Scanned, decode_one, merge_damage
from tapehead.engine.selection import Selection
from tapehead.format import Label, Place, Seal, decode_seal

_KNOWN_MAX = 4096
_SEAL_GROWTH = 20  # a decoded seal takes up to this many times its stored size in memory


class Lookup:
    """The batches that one Reader has found in its file since the file last changed. Threads may share it.

    A batch's key in the cache is a hash of the chunks that the parser has just checked, so other bytes cannot lead to
    it. This object remembers those keys, and so can skip the parser. The Reader drops it as soon as the file changes.
    """

    def __init__(self, file: Source, label: Label, stamp: object) -> None:
        self.stamp, self._file, self._salt = stamp, file, label.salt
        self._identity = file.identity if isinstance(file, File) else file.path
        self._index = Index(file, label, _cached_seal)
        self._known: list[tuple[int, int, bytes]] = []  # each batch's first, stop and key, in order
        self._uncached: Decoded | None = None

    def known(self, number: int) -> Decoded | None:
        """The batch with this frame, if it was met before and is still in memory."""
        known = self._known
        at = bisect(known, (number + 1,))
        for batch in (cache.shared.get(known[at - 1][2]) if at else None, self._uncached):
            if batch and batch.first <= number < batch.stop:
                return batch
        return None

    def read(self, number: int, extent: Extent) -> Iterator[Piece]:
        """The batches from the one with this frame on, and any fault that is met on the way."""
        events = Replay(self._file, self._salt, self._index, extent, Selection()).around(number)
        return merge_damage(piece for event in events for piece in self._decode(event))

    def _decode(self, event: Event) -> Iterable[Piece]:
        if not isinstance(event, Scanned):
            yield event
            return
        # A chunk's own bytes do not show whether the chunks that it refers to are still sound. So with references
        # the key includes the stamp, and any change to the file retires the entry.
        key = _key(event, self._identity, self.stamp if event.has_references else None)
        if batch := cache.shared.get(key):
            yield self._note(batch, key)
            return
        for piece in decode_one(event):
            yield self._keep(piece, event, key) if isinstance(piece, Decoded) else piece

    def _keep(self, batch: Decoded, event: Scanned, key: bytes) -> Decoded:
        size = len(batch.runs) + sum(map(len, batch.sources))
        if (batch.first, batch.stop) != (event.place.number, event.stop) or not cache.shared.has_room_for(size):
            self._uncached = batch
            return batch
        # A copy, since the buffers that a scan fills can be far larger than what they hold.
        batch = Decoded(batch.first, batch.stop, memoryview(bytes(batch.runs)), tuple(map(bytes, batch.sources)))
        cache.shared.put(key, batch, size)
        return self._note(batch, key)

    def _note(self, batch: Decoded, key: bytes) -> Decoded:
        known, entry = self._known, (batch.first, batch.stop, key)
        if len(known) >= _KNOWN_MAX:
            self._known = [entry]  # a new list, since another thread may be searching the old one
        elif not (at := bisect(known, entry)) or known[at - 1] != entry:
            insort(known, entry)
        return batch


def _key(event: Scanned, identity: object, stamp: object) -> bytes:
    """The chunks' bytes include their checksums, which cover their frames' numbers, their offsets and the salt."""
    digest = xxhash.xxh3_128(event.chunks)
    digest.update(ascii((identity, stamp)).encode())
    return digest.digest()


def _cached_seal(body: bytes, place: Place) -> Seal | None:
    seal: Seal | None = cache.shared.get((body, place))
    if seal is None and (seal := decode_seal(body, place)):
        cache.shared.put((body, place), seal, _SEAL_GROWTH * len(body))
    return seal
