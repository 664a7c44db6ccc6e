"""Single flipped bits: each is reported, and costs at most one segment."""

import os
from collections import Counter
from itertools import islice
from random import Random

import tapehead
from tapehead.session import Session
from tests.proof.simdisk import Disk

MARK_SIZE = 41


class Original:
    """A closed tape before any harm."""

    def __init__(self, path):
        with tapehead.open(path) as tape:
            self.frames = [(f.seq, f.time, f.kind, f.data) for f in tape.replay(internal=True)]
            self.segments, self.size = list(tape.segments()), tape.size

    def check_salvage(self, path, new):
        """Returns the lost numbers, once every other frame is found under its own."""
        lost = [number for numbers in tapehead.salvage(path, new).lost for number in numbers]
        with tapehead.open(new) as copy:
            assert len(copy) == len(self.frames)
            assert [frame.seq for frame in copy.replay(kinds="tape.lost")] == lost
            assert all((f.seq, f.time, f.kind, f.data) == self.frames[f.seq] for f in copy)
        return lost

    def check_flip(self, path, new, offset):
        report = tapehead.verify(path)
        assert report.status == ("torn" if offset >= self.size - MARK_SIZE else "damaged"), f"flip at {offset}"
        assert any(found.offset <= offset < found.end for found in report.damage or [report.torn])
        lost = self.check_salvage(path, new)
        if lost:
            (hit,) = (segment for segment in self.segments if segment.offset <= offset < segment.end)
            assert hit.first <= lost[0] and lost[-1] < hit.stop, f"flip at {offset} cost {lost}"
        return report.status


def every_flip(compression):
    """Of a small tape with every sort of chunk but a repair, since nothing checks a void's bytes."""
    counts = Counter()
    with Disk(Random(0)).mounted() as disk:
        with tapehead.open("/a", "x", compression=compression, segment_size=150, meta={"a": 1}) as tape:
            for i in range(5):
                tape.append(b"frame %d of a small tape" % i, kind=("note", "event")[i % 2], time=i)
                if i == 0:
                    tape.sync()
            with tape.batch() as batch:
                batch.append(b"one", time=5)
                batch.append(b"two", time=6)
        original, data = Original("/a"), disk.names["/a"].cache
        assert len(original.segments) > 2
        for bit in range(8 * len(data)):
            data[bit // 8] ^= 1 << bit % 8
            counts[original.check_flip("/a", "/new", bit // 8)] += 1
            data[bit // 8] ^= 1 << bit % 8
            del disk.names["/new"], disk.inodes[1:]
    return counts


def write_real_tape(transcripts, path, lines_a_file):
    """Lines of real transcripts, appended one by one as an agent would."""
    with tapehead.open(path, "x") as tape:
        for source in sorted(transcripts.glob("*/*.jsonl")):
            with source.open("rb") as lines:
                for line in islice(lines, lines_a_file):
                    tape.append(line, kind=source.parent.name)
            tape.sync()


def random_flips(path, count):
    original, new, random, counts = Original(path), path.with_suffix(".new"), Random(0), Counter()
    with path.open("r+b") as file:
        for _ in range(count):
            offset = random.randrange(original.size)
            (byte,) = os.pread(file.fileno(), 1, offset)
            os.pwrite(file.fileno(), bytes([byte ^ 1 << random.randrange(8)]), offset)
            counts[original.check_flip(path, new, offset)] += 1
            os.pwrite(file.fileno(), bytes([byte]), offset)
            new.unlink()
    return {**counts, "bytes": original.size, "segments": len(original.segments)}


def write_session(path, size):
    """A closed session of at least `size` bytes, whose turns compress about as text does."""
    random = Random(0)
    with Session(path, dialect="anthropic") as session:
        while session.tape.size < size:
            for role in ("user", "assistant"):
                session.add({"role": role, "content": random.randbytes(random.randrange(20, 100)).hex()})
    return path.read_bytes()


def heal_each(original, harms):
    """Each harm is an offset and the bytes to leave there. Healing must give back the very same file."""
    count = 0
    with Disk(Random(0)).mounted() as disk:
        inode = disk.add("/a", original)
        for offset, data in harms:
            inode.cache[offset : offset + len(data)] = inode.platter[offset : offset + len(data)] = data
            assert tapehead.heal("/a").status == "done" and inode.platter == original, f"harm at {offset}"
            count += 1
    return {"healed": count, "bytes": len(original)}


def flipped(data, bits):
    return ((bit // 8, bytes([data[bit // 8] ^ 1 << bit % 8])) for bit in bits)


def zeroed_sectors(data, step=1):
    """Every sector that starts before the last 256 KiB."""
    return ((offset, bytes(4096)) for offset in range(0, len(data) - 256 * 1024, 4096 * step))


def write_long_tape(path, size, **options):
    random = Random(0)
    with tapehead.open(path, "x", **options) as tape:
        while path.stat().st_size < size:
            tape.append(random.randbytes(random.randrange(2000)).hex().encode())
    return path.read_bytes()
