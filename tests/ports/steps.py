"""What check_crossing.py has each machine do. It runs as a program, with a pickled call in and the answer out."""

import os
import pickle
import platform
import random
import sys

import tapehead
from tapehead.engine import disk


def machine():
    return platform.machine()


def write(path, frames, options):
    """Each frame is (time, kind, data). The first few share a batch."""
    with tapehead.open(path, "a", sync_interval=None, **options) as tape:
        with tape.batch() as batch:
            for time, kind, data in frames[:5]:
                batch.append(data, kind=kind, time=time)
        for time, kind, data in frames[5:]:
            tape.append(data, kind=kind, time=time)
        return tape.repaired


def read(path):
    """The tape's status and its frames, once every way of reading has given the same."""
    with tapehead.open(path) as tape:
        frames = list(tape)
        assert list(tape.replay(reverse=True)) == frames[::-1]
        assert list(tape.payloads()) == [frame.data for frame in frames]
        assert b"".join(batch.data for batch in tape.columns()) == b"".join(frame.data for frame in frames)
        assert all(tape[frame.seq] == frame for frame in frames[::97])
        assert list(tape.replay(kinds=frames[1].kind)) == [frame for frame in frames if frame.kind == frames[1].kind]
    return status(path), [(frame.time, frame.kind, frame.data) for frame in frames]


def status(path):
    return tapehead.verify(path).status


def recover(path):
    return tapehead.recover(path).repaired


def heal(path, copies=()):
    return tapehead.heal(path, copies=copies).status


def pack(path):
    return tapehead.pack(path).status


def push(path, mirror):
    return [result.status for result in tapehead.push(path, mirror)]


def pull(mirror, folder):
    return [result.status for result in tapehead.pull(mirror, folder)]


if __name__ == "__main__":
    folder, seed, name, arguments = pickle.load(sys.stdin.buffer)
    os.chdir(folder)
    # With the clock and the random ids fixed, a writer's bytes depend on its frames alone.
    disk.now, disk.random_bytes = lambda: 1_800_000_000.25, random.Random(seed).randbytes
    pickle.dump(globals()[name](*arguments), sys.stdout.buffer)
