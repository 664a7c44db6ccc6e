"""One tape's life on the simulated disk, drawn from a seed. To replay one and see its steps:

python -m tests.proof.history SEED
"""

import contextlib
import errno
import functools
import sys
import warnings
from collections import Counter
from random import Random

import tapehead
from spec import reference_reader as reference
from tapehead.engine.create import building
from tests.proof import misuse
from tests.proof.bookmarks import Bookmarks
from tests.proof.ledger import Ledger
from tests.proof.reading import check_lookup, check_tape, gather
from tests.proof.simdisk import FAULTS, Disk, Killed, evict

PATH = "/simulated/run.tape"
KINDS = ("event", "message", "é" * 20)


@functools.cache
def _foreign_tape():
    """Another tape, full of headers that vouch for everything before them."""
    with Disk(Random(0)).mounted() as disk, tapehead.open(PATH, "x", durability="sync") as tape:
        for _ in range(300):
            tape.append(b"foreign", time=0)
    return bytes(disk.names[PATH].cache)


def _drop(writer):
    with contextlib.suppress(tapehead.WriterFailedError):
        writer.close()


class History:
    def __init__(self, seed, with_reference=True, log=None):
        self.path, self.random = PATH, (random := Random(seed))
        self.disk = Disk(random, _foreign_tape(), checks_appends=seed % 3 == 2)
        self.with_reference, self.log = with_reference, log or (lambda *_: None)
        self.fault_rate = random.choice([0.1, 0.25, 0.5])
        self.rot_rate = random.choice([0, 0, 0.08, 0.25])
        self.large = random.random() < 0.03  # seals list entries only every 16 KiB
        self.writer = self.ledger = self.follower = None
        self.built, self.serial = [], 0
        self.counts = Counter()
        self.starts_empty = seed % 10 == 7
        # What only looks on draws from here, so that a change to it leaves each seed's writes and faults alone.
        self.onlooker = Random(f"onlooker {seed}")
        self.bookmarks, self.endings = Bookmarks(self), misuse.ENDINGS

    def run(self):
        """Raises if any promise is broken. Returns counts of what happened."""
        with self.disk.mounted():
            try:
                if self.starts_empty:
                    self.disk.add(PATH, b"")
                elif self.random.random() < 0.1:
                    self.step(self.build)
                for _ in range(self.random.randint(4, 30)):
                    self.step(self.choose())
                    self.meanwhile()
                self.finish()
                self.onlooker.choice(self.endings)(self)
            finally:
                self.die()
        self.counts["stretches read ahead"] = self.disk.stretches
        self.counts["windows unpacked ahead"] = self.disk.unpacked
        return self.counts

    def choose(self):
        if self.writer is None:
            return self.open
        steps = [self.append, self.extend, self.batch, self.flush, self.sync, self.close, self.intrude]
        return self.random.choices(steps, [12, 2, 2, 1, 2, 1, 0.1])[0]

    def finish(self):
        self.crash(self.random.choice(["kill", "power"]))
        self.check()
        if self.random.random() < 0.5:
            for action in (self.open, self.append, self.close):
                self.step(action, faulty=False)
            self.crash("kill")
            report = self.check()
            assert report.closed and not report.torn, "a tape that was just closed reads as torn"

    # A step is one call of the engine, and perhaps a fault within it.

    def step(self, action, faulty=True):
        random, disk, known = self.random, self.disk, len(self.ledger.chunks) if self.ledger else 0
        if faulty and random.random() < self.fault_rate * (1.5 if self.writer is None else 1):
            changing = random.random() < 0.8
            calls = (6 if changing else 25) if self.writer is None else (1.5 if changing else 3)
            disk.arm(random.choices(FAULTS, [2, 4, 1, 2, 1])[0], int(random.random() * calls), changing)
        disk.lost_writeback = False
        try:
            action()
            assert not disk.fired or disk.fired[1] == "drop_cache", f"{disk.fired} went unreported"
        except (Killed, KeyboardInterrupt, OSError, tapehead.TapeError) as error:
            if getattr(error.__cause__, "errno", None) == errno.ESTALE:
                self.take_rotten_header()
            elif disk.fired:
                self.take_error(error)
            else:
                raise
        fault, call = disk.fired or (None, None)
        disk.arm(None)
        self.log(action.__name__, fault, call)
        if self.take_stock():
            self.ledger.check_seals(self.ledger.chunks[known:])
            if disk.lost_writeback:
                self.ledger.flushed = self.ledger.safe
        if fault:
            self.counts[f"{fault} in {'opening' if action in (self.open, self.build) else 'writing'}"] += 1
            self.counts["failed syncs"] += disk.lost_writeback
        if disk.dead:
            self.crash(fault)

    def take_error(self, error):
        fault, writer = self.disk.fired[0], self.writer
        if fault == "interrupt":
            assert isinstance(error, KeyboardInterrupt)
            if writer is not None:
                assert writer.writing, "Ctrl-C ended the writer"
                self.ledger.cut(len(writer))
        elif fault in ("EIO", "ENOSPC") and writer is not None:
            assert isinstance(error, tapehead.WriterFailedError) and isinstance(error.__cause__, OSError)
            self.bury()

    def take_rotten_header(self):
        """A writer cannot tell rot in a header that it checks from another program's write."""
        rot = self.ledger.inode.rot[self.rot_at_opening :]
        offsets = [chunk.header.offset for chunk in self.ledger.chunks if chunk.header.type != reference.MARK]
        assert any(start < at + 40 and at < stop for start, stop in rot for at in offsets), "failed for no cause"
        self.counts["rot noticed by a writer"] += 1
        self.bury()

    def bury(self):
        writer, size = self.writer, len(self.ledger.inode.cache)
        for call in () if writer.closed else (lambda: writer.append(b"late"), writer.sync, writer.close):
            with contextlib.suppress(tapehead.WriterFailedError):
                call()
                raise AssertionError("a failed writer took more work")
        assert len(self.ledger.inode.cache) == size
        self.writer = None

    def take_stock(self):
        """Keep a ledger for the file that has the tape's name, if any has."""
        inode = self.disk.names.get(PATH)
        if self.starts_empty:
            assert inode, "the empty file has lost its name"
            assert not inode.cache or inode.cache.startswith(inode.attempts[0][1]), "it is neither empty nor whole"
            self.counts["empty files left empty"] += not inode.cache
            inode = inode if inode.cache else None
        if self.ledger and self.ledger.inode is not inode:
            assert not self.ledger.flushed, "the tape has lost its name"
            self.ledger = self.follower = None
        if inode and not self.ledger:
            self.ledger = Ledger(inode, self.built)
        self.built = []
        if self.ledger:
            self.ledger.catch_up()
        return self.ledger

    def die(self):
        self.disk.dead = True
        if self.writer is not None:
            _drop(self.writer)
        self.writer = None

    def crash(self, fault):
        self.die()
        self.disk.restart()
        if fault == "power":
            self.disk.lose_power()
            self.follower = None
            if self.ledger:
                self.ledger.flushed = self.ledger.safe
        self.log(fault, "leaves", self.take_stock() and len(self.ledger.inode.cache))

    # The writer's calls.

    def options(self):
        random = self.random
        self.durability = random.choice(["buffered", "flush", "flush", "sync"])
        return {
            "durability": self.durability,
            "compression": random.choice(["zstd", None]),
            "segment_size": 60_000 if self.large else random.choice([1, 150, 400, 1000, 100_000]),
            "sync_interval": random.choice([None, None, None, 0]),  # any other would depend on the real clock
            "parity": False,  # healing.py has the histories with it
        }

    def new_frames(self, count, alike=False):
        random, frames = self.random, []
        for _ in range(count):
            if not (alike and frames):
                time, kind = 1_800_000_000_000_000 + random.randint(-(10**7), 10**7), random.choice(KINDS)
            own = bytes(self.ledger.inode.cache[-100:]) if self.ledger else b""
            filling = random.choice([b"", b"\xa5" * 45, b"the same words again " * 4, random.randbytes(30), own])
            self.serial += 1
            frames.append((time, kind, b"%d:" % self.serial + filling + bytes(9000 * self.large)))
        return frames

    def build(self):
        frames = self.built = self.new_frames(3)
        with contextlib.ExitStack() as leftovers, building(PATH, **self.options()) as writer:
            leftovers.callback(_drop, writer)  # one that is interrupted while closing stays open
            for time, kind, data in frames:
                writer.append(data, kind=kind, time=time / 1e6)
        self.take_stock().promise(3, 3)

    def open(self):

        with warnings.catch_warnings(action="ignore", category=tapehead.VoidedFramesWarning):
            self.writer = tapehead.open(PATH, "a", **self.options())
        self.take_stock().reopened(len(self.writer), self.writer.synced)
        self.rot_at_opening = len(self.ledger.inode.rot)
        self.counts["repairs"] += self.writer.repaired

    def intrude(self):
        self.disk.arm(None)
        with contextlib.suppress(tapehead.TapeLockedError), tapehead.open(PATH, "a") as second:
            second.append(b"intruder", time=0)

    def expect(self, frames):
        self.ledger.frames += frames
        return range(len(self.ledger.frames) - len(frames), len(self.ledger.frames))

    def acknowledge(self, durability):
        count = len(self.ledger.frames)
        assert len(self.writer) == count
        self.ledger.promise(count * (durability != "buffered"), count if durability == "sync" else self.writer.synced)

    def append(self):
        ((time, kind, data),) = frames = self.new_frames(1)
        assert self.expect(frames)[0] == self.writer.append(data, kind=kind, time=time / 1e6)
        self.acknowledge(self.durability)

    def extend(self):
        frames = self.new_frames(self.random.randint(1, 5), alike=True)
        time, kind, _ = frames[0]
        assert self.expect(frames) == self.writer.extend([f[2] for f in frames], kind=kind, time=time / 1e6)
        self.acknowledge(self.durability)

    def batch(self):
        frames = self.new_frames(self.random.randint(2, 4))
        self.ledger.batches.append(numbers := self.expect(frames))
        with self.writer.batch() as batch:
            for time, kind, data in frames:
                batch.append(data, kind=kind, time=time / 1e6)
        assert batch.seqs == numbers
        self.acknowledge(self.durability)

    def flush(self):
        self.writer.flush()
        self.acknowledge("flush")

    def sync(self):
        self.writer.sync()
        self.acknowledge("sync")

    def close(self):
        self.writer.close()
        self.acknowledge("sync")
        self.writer = None

    # What happens between the writer's calls.

    def meanwhile(self):
        random = self.random
        if self.writer is not None and random.random() < self.fault_rate / 3:
            self.counts[(fault := random.choice(["kill", "power", "power"])) + " between calls"] += 1
            self.crash(fault)
        if not self.ledger:
            return
        if random.random() < self.rot_rate and self.ledger.chunks:
            self.rot()
        if random.random() < 0.05:
            start = random.randint(0, len(self.ledger.inode.cache))
            evict(self.ledger.inode, start, start + random.choice([64, 10**6]))
        if random.random() < (0.15 if self.follower else 0.05):
            self.follow()
        if random.random() < 0.01:
            self.check()
        if self.onlooker.random() < 0.08:
            self.bookmarks.check_and_add(self.ledger.inode)

    def rot(self):
        random, inode = self.random, self.ledger.inode
        chunks = [c.header for c in self.ledger.surviving() if c.header.offset < inode.durable]
        repairs = [h for h in chunks if h.type == reference.REPAIR]
        if not chunks:
            return
        h = random.choice(random.choice([chunks, chunks[-4:], repairs or chunks]))
        offset, end = random.choice(
            [(h.offset, h.offset + 40), (h.offset + 40, h.end), (h.offset, h.end + random.randint(0, 150))]
        )
        self.disk.rot(inode, offset, end)
        self.counts["rot"] += 1
        self.log("rot", inode.rot[-1:])

    def follow(self):
        """A reader that outlives writers, and must never be left holding a frame that is gone."""
        reader, given = self.follower = self.follower or (tapehead.open(PATH), {})
        if given:
            check_lookup(reader, max(given))
        try:
            frames, lost = gather(reader.follow, max(given, default=-1) + 1, idle_timeout=0)
        except tapehead.TapeRewoundError:
            assert self.counts["failed syncs"] or self.ledger.inode.rot, "rewound for no cause"
            self.counts["rewound readers"] += 1
            self.follower = None
            return
        self.log("follow", list(frames), lost)
        assert not lost or self.counts["failed syncs"] or self.ledger.inode.rot
        given.update(frames)
        if given:
            check_lookup(reader, max(given))  # which also fills the cache for the next time
        for number, frame in given.items():
            assert self.ledger.allows(number, frame), f"a follower holds frame {number}, which is wrong or voided"

    def reading_ahead(self):
        size = len(self.ledger.inode.cache)
        stretch_size = self.onlooker.choice([8192, 32768] if self.large else [96, 160, 300])
        return self.disk.reading_ahead(stretch_size, bad_byte=self.onlooker.randrange(4 * size))

    def check(self):
        if not self.ledger:
            return None
        with self.reading_ahead() if self.onlooker.random() < 0.15 else contextlib.nullcontext():
            report = check_tape(PATH, self.ledger, self.random, self.with_reference)
        self.bookmarks.check(self.ledger.inode)
        self.counts[f"found {report.status}"] += 1
        self.log(report)
        return report


def run(seeds, sort=History, **options):
    counts = Counter()
    for seed in seeds:
        try:
            counts += sort(seed, **options).run()
        except Exception as error:
            error.add_note(f"Replay it with: python -m {sort.__module__} {seed}")
            raise
    return counts


def replay(sort):
    history = sort(int(sys.argv[1]), log=print)
    try:
        history.run()
    finally:
        for chunk in history.ledger.chunks if history.ledger else ():
            print(chunk.header[:-1], "" if chunk in history.ledger.surviving() else "gone")


if __name__ == "__main__":
    replay(History)
