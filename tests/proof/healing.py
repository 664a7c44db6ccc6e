"""Histories with parity every few hundred bytes, healing, and writers that know neither. To replay one:

python -m tests.proof.healing SEED
"""

import contextlib
from collections import Counter
from unittest import mock

import tapehead
from spec import reference_reader as reference
from tapehead.engine import recovery, writer
from tests.proof import misuse
from tests.proof.history import PATH, History, replay
from tests.proof.misuse import COPY
from tests.proof.reading import gather

ID = slice(18, 34)


class _NoTrace(BaseException):
    """A repair and all that followed it are destroyed, so its void cannot be told from a torn tail."""


def _frames(path):
    with contextlib.suppress(tapehead.DamagedTapeError, tapehead.NotATapeError), tapehead.open(path) as tape:
        return gather(tape.replay)[0]
    return {}


class HealingHistory(History):
    def __init__(self, seed, **options):
        super().__init__(seed, **options)
        self.rot_rate = self.random.choice([0.1, 0.25, 0.4])
        self.large, self.is_old, self.checked = False, False, 0
        self.disk.before_overwrite = self.check_overwrite
        self.endings = [
            heal_a_burst,
            heal_before_voiding,
            lose_a_repair,
            refuse_a_diverged_copy,
            *[heal_from_a_copy] * 2,
        ]
        self.endings += [misuse.change_under_a_writer, misuse.cut_and_rot, misuse.close_under_iterators]

    def run(self):
        interval = self.random.choice([200, 500, 1500])
        sizes = mock.patch.multiple(
            writer, PARITY_INTERVAL=interval, UNCOVERED_MAX=(100, self.random.choice([100, 600]))
        )
        try:
            with sizes:
                return super().run()
        except _NoTrace:
            return Counter({"voids without a trace": 1})

    def choose(self):
        return self.heal if self.ledger and self.random.random() < (0.03 if self.writer else 0.35) else super().choose()

    def options(self):
        return super().options() | {"parity": not self.is_old}

    def open(self, old_rate=0.25):
        """Like release 1, an old writer adds no parity, and voids what parity could have healed."""
        self.is_old = self.random.random() < old_rate
        with mock.patch.object(recovery, "heal_tail", lambda *_: 0) if self.is_old else contextlib.nullcontext():
            super().open()

    def heal(self):
        if self.writer is not None:
            self.disk.arm(None)
            assert tapehead.heal(PATH).status == "locked", "a tape was healed under its writer"
            return
        healed = tapehead.heal(PATH)
        assert not self.ledger.inode.overwritten, "healed bytes were left unsynced"
        self.counts[f"heal {healed.status}"] += 1

    def take_stock(self):
        known = self.ledger
        if ledger := super().take_stock():
            for chunk in ledger.chunks[self.checked if ledger is known else 0 :]:
                self.check_parity(chunk)
            self.checked = len(ledger.chunks)
        return ledger

    def check_parity(self, chunk):
        written = self.ledger.inode.written
        if chunk.header.type == reference.PARITY and len(written) >= chunk.header.offset:
            parity, written = reference.Parity(chunk.header, chunk.data[40:-1]), bytearray(written)
            for (
                each
            ) in self.ledger.chunks:  # a stale byte can stand in for a cut end byte, where a repair has its first
                if each.header.end <= len(written) and self.ledger.is_whole(each):
                    written[each.header.end - 1] = each.data[-1]
            with contextlib.suppress(ValueError):
                if not parity.restore(written):
                    self.counts["parity chunks"] += 1
                    self.counts["parity chunks with gaps"] += len(parity.ranges) > 1
                    return
            raise AssertionError("parity was computed from bytes that were not written")

    def voids(self):
        ledger = self.ledger
        pending = [chunk for chunk, _ in ledger.unsynced_repairs]
        repairs = [c for c in ledger.chunks if c.header.type == reference.REPAIR]
        found = []
        for c in reversed(repairs):
            # A torn repair counts too, once a later one has taken its header's word.
            is_torn = any(later.header.synced == c.header.offset for later in found)
            size = 40 if is_torn else len(c.data)
            is_there = ledger.inode.written[c.header.offset : c.header.offset + size] == c.data[:size]
            if is_there and (is_torn or c not in pending):
                found.insert(0, c)
        return found

    def check_overwrite(self, inode, offset, data):
        if inode is not self.ledger.inode:
            return
        for void in self.voids():
            if void.header.synced < offset + len(data) and offset < min(void.header.offset, len(inode.cache)):
                traces = (c for c in self.ledger.surviving() if c.header.offset >= void.header.offset)
                if not any(c.header.type == reference.REPAIR or c.header.epoch != void.header.epoch for c in traces):
                    raise _NoTrace
                raise AssertionError("healing wrote into a void")
        assert inode.written[offset : offset + len(data)] == data[: len(inode.written) - offset], "a wrong byte"
        self.counts["healing writes"] += 1


def _close_covered(history, old_rate=0):
    """Close the tape after a stretch of its own. Returns that stretch's parity chunk, if it has one and is sound."""
    history.step(lambda: history.open(old_rate), faulty=False)
    known = len(history.ledger.chunks)
    for action in (history.extend, history.append, history.extend, history.close):
        history.step(action, faulty=False)
    return next((c for c in reversed(history.ledger.chunks[known:]) if c.header.type == reference.PARITY), None)


def _burst(history, chunk):
    parity, inode = reference.Parity(chunk.header, chunk.data[40:-1]), history.ledger.inode
    offset, end = parity.ranges[-1]
    start = history.random.randrange(offset, end)
    history.disk.rot(inode, start, min(end, start + history.random.randint(1, parity.block)))
    history.log("burst", inode.rot[-1:])


def heal_a_burst(history):
    """Only where reading reaches the burst: damage before it may hide its chunks."""
    if (chunk := _close_covered(history)) and tapehead.heal(PATH).status != "damaged":
        before = bytes(history.ledger.inode.cache)
        _burst(history, chunk)
        assert tapehead.heal(PATH).status != "damaged", "a burst was not healed"
        assert history.ledger.inode.cache == before
        history.counts["bursts healed"] += 1


def heal_before_voiding(history):
    if (chunk := _close_covered(history)) and tapehead.heal(PATH).status != "damaged":
        inode = history.ledger.inode
        inode.cut(chunk.header.end)
        before, first = _frames(PATH), max(c.header.synced for c in history.ledger.surviving())
        parity = reference.Parity(chunk.header, chunk.data[40:-1])
        offset = history.random.randrange(
            min(max(first, parity.ranges[-1][0]), chunk.header.offset - 1), chunk.header.offset
        )
        history.disk.rot(inode, offset, offset + 1)
        if tapehead.verify(PATH).status == "torn":
            tapehead.open(PATH, "a").close()
            assert _frames(PATH) == before, "recovery voided frames that parity could heal"
            history.counts["torn tails healed"] += 1


def lose_a_repair(history):
    """An old writer voids frames that parity and an older copy could restore, and then its repair rots."""
    if not (chunk := _close_covered(history)):
        return
    ledger, inode = history.ledger, history.ledger.inode
    inode.cut(chunk.header.end)
    history.disk.add(COPY, inode.cache)
    history.disk.rot(inode, chunk.header.offset - 5, chunk.header.offset)
    _close_covered(history, old_rate=1)
    for void in history.voids()[-1:]:
        history.disk.rot(inode, void.header.offset, void.header.offset + 40)
        tapehead.heal(PATH, copies=[COPY] * history.random.randint(0, 1))
        assert all(ledger.allows(*each) for each in _frames(PATH).items()), "a voided frame has returned"
        history.counts["lost repairs"] += 1


def heal_from_a_copy(history):
    """Both lose bytes, and the tape perhaps its end. What either has left comes back."""
    _close_covered(history, old_rate=0.5)
    random, inode = history.random, history.ledger.inode
    history.disk.open_to_read(PATH).sync()
    tapehead.heal(PATH)
    whole, copy = _frames(PATH), history.disk.add(COPY, inode.cache)
    for each in (inode, copy):
        for _ in range(random.randint(0, 2)):
            start = random.randrange(len(each.cache))
            history.disk.rot(each, start, start + random.choice([1, 40, 400]))
    written = inode.written[:]
    if random.random() < 0.5:
        inode.cut(random.randrange(history.ledger.origin + 100, len(inode.cache) + 1))
    held = _frames(PATH) | _frames(COPY)
    with contextlib.suppress(tapehead.NotATapeError):
        healed = tapehead.heal(PATH, copies=[COPY])
        history.log(healed, inode.rot, copy.rot)
        if "no chunk is left" in healed.problem and not history.ledger.surviving() and inode.cache[ID] != written[ID]:
            history.counts["tapes with nothing to know them by"] += 1
            return
        assert "diverged" not in healed.problem, "a true copy was refused"
        history.counts["healed from a copy"] += healed.bytes > 0
        history.counts["with unproven frames"] += bool(healed.unproven)
        found = _frames(PATH)
        if cut_off := _cut_off(history, held.keys() - found.keys()):
            history.counts["whole chunks that only a header in a void leads to"] += 1
            held = {number: frame for number, frame in held.items() if number not in cut_off}
        assert found.items() >= held.items(), f"frames {held.keys() - found.keys()} were held whole, and are lost"
        for number, frame in found.items():
            assert whole.get(number) == frame or history.ledger.allows(number, frame), f"frame {number} is wrong"
    assert len(inode.cache) <= len(written)


def _cut_off(history, numbers):
    """Frames that are whole, but before a torn repair whose header has rotted. That lies in a void, and stays."""
    ledger = history.ledger
    repairs = [c for c in ledger.chunks if c.header.type == reference.REPAIR]
    starts = {c.header.synced for c in repairs}
    gone = [c.header for c in repairs if c.header.offset in starts and c not in ledger.surviving()]
    homes = {number: ledger.homes[number] for number in numbers}
    return {n for n, home in homes.items() if ledger.is_whole(home) and any(home.header.end <= h.synced for h in gone)}


def refuse_a_diverged_copy(history):
    """Its chunks lie in the same places. None may come in unannounced, or at all while the two are seen to differ."""
    _close_covered(history)
    random, inode, start = history.random, history.ledger.inode, len(history.ledger.inode.cache)
    history.is_old = random.random() < 0.5
    *_, own = misuse.write_twins(history)
    history.writer.close()
    history.disk.open_to_read(PATH).sync()
    history.disk.before_overwrite = lambda *_: None
    offset = random.randrange(start, len(inode.cache))
    history.disk.rot(inode, offset, offset + random.choice([1, 100, 300]))
    if random.random() < 0.5:
        inode.cut(random.randrange(start, len(inode.cache)))
    differ = own.keys() & _frames(PATH).keys()
    healed = tapehead.heal(PATH, copies=[COPY])
    assert not (differ and healed.unproven), "a copy was believed, though the two differ"
    for number, frame in _frames(PATH).items():
        if number >= min(own) and own.get(number) != frame:
            assert any(number in part for part in healed.unproven), f"frame {number} is the copy's, unannounced"
    history.counts["diverged copies"] += 1


if __name__ == "__main__":
    replay(HealingHistory)
