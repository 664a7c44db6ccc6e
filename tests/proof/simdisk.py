"""A disk in memory that fails in every way that the format is meant to survive.

It stands in for the functions and `File` of tapehead.engine.disk, under the unchanged engine.
"""

import contextlib
import errno
import os
from unittest import mock

from tapehead._scan import ffi
from tapehead.engine import claim, disk, small, watch
from tapehead.engine.scan import ahead, parser

END_BYTE = 0xA5
FAULTS = ("kill", "power", "interrupt", "EIO", "ENOSPC")
CHANGING_CALLS = {"write", "overwrite", "sync", "publish", "sync_name", "drop_cache"}


class Killed(BaseException):
    """The process has died. Whatever it tries on the way out fails."""


class Inode:
    def __init__(self):
        self.written = bytearray()  # what the engine handed over
        self.cache = bytearray()  # what a read sees
        self.platter = bytearray()  # what the disk has; cached bytes past its end are dirty
        self.durable = 0  # the length that a power loss cannot shorten
        self.attempts = []  # (offset, bytes) of each write, however much of it landed
        self.rot = []  # (offset, end)
        self.overwritten = []  # (offset, bytes) that healing has written since the last sync
        self.locker = None

    def land_overwrites(self, lands, sector_size=512):
        for offset, data in self.overwritten:
            for at in range(0, min(len(data), len(self.platter) - offset), sector_size):
                if lands():
                    part = data[at : min(at + sector_size, len(self.platter) - offset)]
                    self.platter[offset + at : offset + at + len(part)] = part
        self.overwritten = []

    def cut(self, size):
        self.land_overwrites(lambda: True)
        self.platter += self.cache[len(self.platter) :]
        del self.written[size:], self.cache[size:], self.platter[size:]
        self.durable = size

    def fill(self, data):
        """Another program leaves these bytes in the file, and on the disk."""
        self.written[:] = self.cache[:] = self.platter[:] = data = bytes(data)
        self.durable, self.overwritten = len(data), []


class Descriptor:
    """As on a real system, a file takes the lowest number that is free."""

    def __init__(self, table, inode):
        self.table, self.number = table, next(n for n in range(len(table) + 1) if n not in table)
        self.threads = set()
        table[self.number] = inode

    def fileno(self):
        if self.number is None:
            raise ValueError("I/O operation on closed file")
        return self.number

    def close(self):
        assert not self.threads, "a read-ahead thread outlives its descriptor"
        self.table.pop(self.number, None)
        self.number = None


class File(disk.File):
    """The real one's closing and lending, over simulated calls."""

    def __init__(self, owner, path, inode):
        self.disk, self.path, self.inode, self.identity = owner, path, inode, id(inode)
        self._raw, self._borrowers = Descriptor(owner.descriptors, inode), []
        self.attempted = 0

    def __del__(self):
        """The collector must not decide which descriptors are free."""

    def name_as(self, path):
        self.path = path

    def read(self, offset, size):
        return self.disk.call("read", lambda: self._ask(self.disk.pread, offset, size))

    def read_into(self, offset, buffer):
        data = self.read(offset, len(buffer))
        buffer[: len(data)] = data
        return len(data)

    @contextlib.contextmanager
    def lend(self, take_back):
        def end_thread():
            take_back()
            self._raw.threads.discard(take_back)

        self._raw.threads.add(take_back)
        with super().lend(end_thread) as (_, descriptor):
            yield self.disk.read_for_thread, descriptor

    def take_access_of(self, other):
        self.disk.call("take_access_of", int)

    def size(self):
        return self.disk.call("size", lambda: len(self.inode.cache))

    def stamp(self):
        return self.disk.call("stamp", lambda: (len(self.inode.cache), len(self.inode.rot)))

    def is_named(self):
        return self.disk.call("is_named", lambda: self.disk.names.get(self.path) is self.inode)

    def write(self, data):
        data, inode, random = bytes(data), self.inode, self.disk.random
        start = max(len(inode.cache), self.attempted)  # past the rest of a short write
        if (new := data[start - len(inode.cache) :]) and not self.disk.dead:
            inode.attempts.append((start, new))
            self.attempted = len(inode.cache) + len(data)

        def put(size):
            inode.cache += data[:size]
            inode.written += data[:size]
            return size

        def some():
            return min(len(data), random.choice([1, 39, 40, len(data) - 1, random.randint(1, len(data))]) or 1)

        short = random.random() < self.disk.short_writes
        return self.disk.call("write", lambda: put(some() if short else len(data)), lambda: put(some()))

    def overwrite(self, offset, data):
        inode = self.inode

        def put(size):
            self.disk.before_overwrite(inode, offset, data)
            inode.cache[offset : offset + size] = data[:size]
            inode.written += data[len(inode.written) - offset : size] if offset + size > len(inode.written) else b""
            inode.overwritten.append((offset, data[:size]))

        self.disk.call("overwrite", lambda: put(len(data)), lambda: put(self.disk.random.randint(1, len(data))))

    def sync(self):
        inode = self.inode

        def succeed():
            inode.land_overwrites(lambda: True)
            inode.platter += inode.cache[len(inode.platter) :]
            inode.durable = len(inode.platter)

        self.disk.call("sync", succeed, failing=lambda: self.disk.lose_writeback(inode))

    def start_writeback(self):
        """A hint, which promises nothing."""

    def drop_cache(self, offset):
        with contextlib.suppress(OSError):
            self.disk.call("drop_cache", lambda: evict(self.inode, offset), failing=lambda: evict(self.inode, offset))

    def try_lock(self):
        def lock():
            self.inode.locker = self.inode.locker or self
            return self.inode.locker is self

        return self.disk.call("try_lock", lock)

    def is_locked(self):
        return self.inode.locker is not None

    def unlock(self):
        if self.inode.locker is self:
            self.inode.locker = None

    def close(self):
        self.unlock()
        super().close()


def evict(inode, offset, end=None):
    end = len(inode.platter) if end is None else min(end, len(inode.platter))
    inode.land_overwrites(lambda: True)  # dirty pages are written before they go
    inode.cache[offset:end] = inode.platter[offset:end]


class Disk:
    def __init__(self, random, foreign=b"", checks_appends=False):
        """`foreign` is another file, whose bytes a lost sector may show."""
        self.random, self.foreign = random, foreign
        self.sector_size = random.choice([16, 64, 64, 512])
        self.short_writes = random.choice([0, 0, 0.3])
        self.check_interval = 0 if checks_appends else 2**62  # any other would depend on the real clock
        self.names, self.durable_names, self.inodes = {}, {}, []
        self.descriptors, self.stretches, self.unpacked = {}, 0, 0
        self.dead, self.clock = False, 1_800_000_000
        self.fired = None  # (fault, call) since the last `arm`
        self.lost_writeback = False
        self.before_overwrite = lambda inode, offset, data: None
        self._fault = None

    def arm(self, fault, calls_before=0, only_changing=False):
        """Have a coming call meet one of FAULTS, or none."""
        self._fault, self._calls_before, self._only_changing = fault, calls_before, only_changing
        self.fired = None

    def call(self, name, effect, partial=None, failing=None):
        """Run one system call. A fault may come before its effect, after it, or after a `partial` one."""
        if self.dead:
            raise OSError(errno.EIO, "the process is dead")
        if self._fault is None or (self._only_changing and name not in CHANGING_CALLS):
            return effect()
        if self._calls_before:
            self._calls_before -= 1
            return effect()
        fault, self._fault = self._fault, None
        self.fired = fault, name
        if fault in ("EIO", "ENOSPC"):
            self.random.choice([failing] if failing else [partial or int, int])()
            raise OSError(getattr(errno, fault), os.strerror(getattr(errno, fault)))
        with contextlib.suppress(OSError):
            self.random.choice([int, effect, partial or effect, partial or int])()
        if fault == "interrupt":
            raise KeyboardInterrupt
        self.dead = True
        raise Killed

    def restart(self):
        self.dead = False
        for inode in self.inodes:
            inode.locker = None

    def lose_writeback(self, inode):
        """Dirty sectors land in any order or not at all, and all of them count as clean."""
        self.lost_writeback = True
        luck = self.random.choice([0, 0.5, 0.8, 0.95, 1])
        inode.land_overwrites(lambda: self.random.random() < luck, self.sector_size)
        while (start := len(inode.platter)) < len(inode.cache):
            end = min(start - start % self.sector_size + self.sector_size, len(inode.cache))
            landed = self.random.random() < luck
            inode.platter += inode.cache[start:end] if landed else self._lost_sector(inode, start, end)

    def _lost_sector(self, inode, start, end):
        elsewhere = self.random.randint(0, start // self.sector_size) * self.sector_size
        stale = [
            b"",
            inode.cache[start : self.random.randint(start, end)],  # written back before it was full
            self.foreign[start:end],
            inode.platter[elsewhere : elsewhere + end - start],
        ]
        return bytes(self.random.choice(stale)).ljust(end - start, b"\0")

    def lose_power(self):
        for inode in self.inodes:
            self.lose_writeback(inode)
            full = len(inode.platter)
            size = self.random.choice([full, full, full - 1, self.random.randint(inode.durable, full)])
            inode.durable = max(size, inode.durable)
            del inode.platter[inode.durable :], inode.written[inode.durable :]
            inode.cache[:] = inode.platter
        self.names = dict(self.random.choice([self.names, self.durable_names]))
        self.durable_names = dict(self.names)

    def rot(self, inode, offset, end):
        """Change synced bytes: one bit, or all of them to zeros or noise."""
        end = min(end, inode.durable)
        if offset >= end:
            return
        manner = self.random.choice(["bit", "bit", "zeros", "noise"])
        if manner == "bit":
            offset = self.random.randrange(offset, end)
            new = [inode.platter[offset] ^ 1 << self.random.randrange(8)]
        else:
            new = bytes(end - offset) if manner == "zeros" else self.random.randbytes(end - offset)
        # Rot that happens to mend a torn chunk would be no accident that a checksum can see.
        changes = [(at, b) for at, b in enumerate(new, offset) if b not in (inode.written[at], END_BYTE)]
        for at, byte in changes:
            inode.platter[at] = inode.cache[at] = byte
        if changes:
            inode.rot.append((changes[0][0], changes[-1][0] + 1))

    def pread(self, descriptor, offset, size):
        return bytes(self.descriptors[descriptor].cache[offset : offset + size])

    @contextlib.contextmanager
    def reading_ahead(self, stretch_size, bad_byte=-1):
        """Shrink the parser's batches, so that small tapes reach its threads. Arm no fault meanwhile.

        The order of the thread's reads is up to the scheduler, so they draw no lots: those that cover `bad_byte` fail.
        """

        def read(descriptor, buffer, size, offset):
            if offset <= bad_byte < offset + size:
                return -1
            data = self.pread(descriptor, offset, size)
            ffi.memmove(buffer, data, len(data))
            return len(data)

        def counted(*arguments):
            for stretch in ahead.scan_ahead(*arguments):
                self.stretches += 1
                yield stretch

        def take(*arguments, real=ahead.Unpacker.take):
            decoded = real(*arguments)
            self.unpacked += decoded is not None
            return decoded

        self.read_for_thread = ffi.callback("th_read", read, error=-1)
        sizes = {"STRETCH_SIZE": stretch_size, "BUDGET_FIRST": 1, "BUDGET_MAX": stretch_size}
        with (
            mock.patch.multiple(parser, scan_ahead=counted, **sizes),
            mock.patch.object(ahead, "STRETCH_SIZE", stretch_size),
            mock.patch.object(ahead.Unpacker, "take", take),
            mock.patch.object(small, "SIZE_MAX", 0),
        ):
            yield

    # What the engine calls.

    def open_to_read(self, path):
        if path not in self.names:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        return self.call("open", lambda: File(self, path, self.names[path]))

    open_to_append = open_to_heal = open_to_read

    def create(self, path):
        def make():
            self.names[path] = Inode()
            self.inodes.append(self.names[path])
            return File(self, path, self.names[path])

        return self.call("create", make)

    def publish(self, temporary, path):
        def link():
            if path in self.names:
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path)
            self.names[path] = self.names.pop(temporary)

        self.call("publish", link)

    def replace(self, temporary, path):
        assert not self.names[path].cache, "the engine replaced a file that held something"
        self.call("publish", lambda: self.names.update({path: self.names.pop(temporary)}))

    def remove(self, path):
        assert path.endswith(".tmp"), "the engine removed a tape"
        self.call("remove", lambda: self.names.pop(path, None))

    def exists(self, path):
        return self.call("exists", lambda: path in self.names)

    def refuse_existing(self, path):
        if self.exists(path):
            raise disk.os_error(errno.EEXIST, path)

    def resolve(self, path):
        return path

    def sync_name(self, path):
        self.call("sync_name", lambda: setattr(self, "durable_names", dict(self.names)))

    def random_bytes(self, size):
        return self.random.randbytes(size)

    def now(self):
        self.clock += 1
        return float(self.clock)

    @contextlib.contextmanager
    def mounted(self):
        real = {name: getattr(disk, name) for name in _SWAPPED}
        vars(disk).update({name: getattr(self, name) for name in _SWAPPED})
        try:
            with (
                mock.patch.object(claim, "_LOCK_WAIT_MIN", 0),
                mock.patch.object(watch, "CHECK_INTERVAL", self.check_interval),
            ):
                yield self
        finally:
            vars(disk).update(real)

    def add(self, path, data):
        """Put a file on the disk."""
        inode = self.names[path] = self.durable_names[path] = Inode()
        self.inodes.append(inode)
        inode.fill(data)
        return inode


_SWAPPED = [name for name in vars(Disk) if not name.startswith("_") and callable(getattr(disk, name, None))]
