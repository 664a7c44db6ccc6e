"""Histories whose frames repeat each other, with the sizes shrunk so that references are common. To replay one:

python -m tests.proof.references SEED
"""

import contextlib
from types import SimpleNamespace
from unittest import mock

from spec import reference_reader as reference
from tapehead.engine import dedup
from tapehead.engine.scan import StrayParser
from tests.proof import history
from tests.proof.healing import HealingHistory
from tests.proof.ledger import Ledger

_pieces = dedup._pieces


def small_sizes():
    return mock.patch.multiple(dedup, LARGE_SIZE=60, GAIN_MIN=24, PIECE_SIZE_MIN=4)


def _colliding(data, at):
    return ((at, size, key % 64) for at, size, key in _pieces(data, at))


def sources_of(chunk):
    """The offsets of each other source's window and chunk."""
    if chunk.header.type != reference.DATA or chunk.header.flags & reference.CODEC != reference.REFERENCES:
        return set()
    _, references, _ = reference.split_references(chunk.header, chunk.data[40:-1])
    return {(offset - back, offset) for _, _, offset, back, _ in references if offset}


class ReferenceLedger(Ledger):
    def _add(self, h, data):
        super()._add(h, data)
        for _, offset in sources_of(self.chunks[-1]):
            source = self._source(offset)
            live = self.homes[source.first].header == source and not self._is_voided(source)
            assert live, f"the chunk at {h.offset} refers into a void"

    def _source(self, offset):
        return next(chunk.header for chunk in reversed(self.chunks) if chunk.header.offset == offset)

    def _is_voided(self, h):
        repairs = (c.header for c in self.surviving() if c.header.type == reference.REPAIR)
        return any(repair.synced <= h.offset and h.end <= repair.offset for repair in repairs)

    def _has_rotten_source(self, number):
        return any(self.is_rotten(window, self._source(at).end) for window, at in sources_of(self.homes[number]))

    def must_read(self, number):
        return super().must_read(number) and not self._has_rotten_source(number)

    def explains(self, damage):
        return super().explains(damage) or any(map(self._has_rotten_source, damage.lost[:1]))


class ReferenceHistory(history.History):
    def __init__(self, seed, **options):
        super().__init__(seed, **options)
        self.large, self.collides = False, seed % 4 == 3
        self.images = [self.random.randbytes(self.random.randint(60, 150)) for _ in range(4)]

    def run(self):
        with (
            small_sizes(),
            mock.patch.object(history, "Ledger", ReferenceLedger),
            mock.patch.object(dedup, "_pieces", _colliding) if self.collides else contextlib.nullcontext(),
        ):
            counts = super().run()
        counts["chunks with other sources"] = sum(map(bool, map(sources_of, self.ledger.chunks if self.ledger else ())))
        return counts

    def options(self):
        return super().options() | {"dedup": self.random.random() < 0.9}

    def new_frames(self, count, alike=False):
        random = self.random
        if random.random() < 0.2:
            self.images[random.randrange(4)] = random.randbytes(random.randint(60, 150))
        return [
            (time, kind, data + b",".join(random.choices(self.images, k=random.choice([0, 1, 1, 2, 3]))))
            for time, kind, data in super().new_frames(count, alike)
        ]

    def build(self):
        super().build()
        self._pass_unreadable_source()

    def acknowledge(self, durability):
        self._pass_unreadable_source()
        super().acknowledge(durability)

    def _pass_unreadable_source(self):
        if self.disk.fired in (("EIO", "read"), ("ENOSPC", "read")):  # the bytes were stored again
            self.disk.fired = None
            self.counts["unreadable sources"] += 1


class _HealingToo(ReferenceHistory, HealingHistory):
    pass


def either(seed, **options):
    """Every third history has parity and healing too."""
    return (_HealingToo if seed % 3 == 1 else ReferenceHistory)(seed, **options)


def run(seeds, **options):
    return history.run(seeds, either, **options)


def _believing_the_hash():
    real = dedup.lib
    names = {name: getattr(real, name) for name in dir(real)}
    return mock.patch.object(dedup, "lib", SimpleNamespace(**names | {"th_same_after": lambda a, b, size: size}))


def _learning_voids():
    return mock.patch.object(
        dedup, "Parser", lambda file, salt, start, size, end, **_: StrayParser(file, salt, start.offset, size)
    )


def _raising_what_it_cannot_read():
    return mock.patch.object(dedup, "_unless_unreadable", contextlib.nullcontext)


MUTANTS = {
    "bytes are compared before they are referred to": _believing_the_hash,
    "nothing in a void is a source": _learning_voids,
    "an unreadable source does not stop an append": _raising_what_it_cannot_read,
}

if __name__ == "__main__":
    history.replay(either)
