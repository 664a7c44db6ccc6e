"""Real writers, killed with SIGKILL at random moments while other processes follow the tape.

It forks, so it runs in a process of its own: python -m tests.proof.kills COUNT
"""

import json
import multiprocessing
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from random import Random

import xxhash

import tapehead

KILLS_A_TAPE, FOLLOWERS = 20, 2
_NOISE = Random(0).randbytes(3_000_000)
_processes = multiprocessing.get_context("fork")


def payload(life, seq, left):
    """A frame's bytes say which writer made it, its number, and how many more its batch has."""
    chance = xxhash.xxh3_64_intdigest(b"%d %d" % (life, seq))
    # A kill cuts short only a write of many pages.
    size = chance % len(_NOISE) if life % 2 and chance % 5 == 0 else chance % 300
    return b"%d %d %d " % (life, seq, left) + _NOISE[:size]


def checked(frame):
    life, _, left = map(int, frame.data[:60].split(b" ")[:3])
    assert frame.data == payload(life, frame.seq, left), f"frame {frame.seq} is wrong"
    return life, left


def write_until_killed(path, life, acknowledged, started):
    random = Random(life)
    durability = random.choice(["buffered", "flush", "flush", "sync"])
    options = {
        "compression": random.choice(["zstd", None]),
        "segment_size": random.choice([1000, 20_000, 256 * 1024]),
        "sync_interval": random.choice([None, 0.002, 5]),
    }
    started.set()
    tape = tapehead.open(path, "a", durability=durability, **options)
    while True:
        seq, choice = len(tape), random.random()
        if choice < 0.8:
            tape.append(payload(life, seq, 0))
        elif choice < 0.9:
            tape.extend(payload(life, seq + i, 0) for i in range(5))
        else:
            with tape.batch() as batch:
                for i in range(4):
                    batch.append(payload(life, seq + i, 3 - i))
        if durability != "buffered":
            acknowledged.value = len(tape)
        elif random.random() < 0.1:
            tape.flush()
            acknowledged.value = len(tape)


def digest(frames):
    """Of the frames up to the one that ends the tape, which must come with no gap."""
    state = xxhash.xxh3_64()
    for expected, frame in enumerate(frames):
        assert frame.seq == expected
        state.update(f"{frame.kind} {frame.time}".encode() + frame.data)
        if frame.kind == "end":
            return state.intdigest()
    raise AssertionError("the last frame never came")


def follow(path, result):
    with tapehead.open(path) as tape:
        result.value = digest(tape.follow(internal=True, idle_timeout=300))


def kill_one(path, life):
    """Returns how many frames the tape had when an append last returned."""
    random = Random(-life)
    acknowledged, started = _processes.RawValue("Q"), _processes.Event()
    writer = _processes.Process(target=write_until_killed, args=(path, life, acknowledged, started))
    writer.start()
    try:
        started.wait()
        patience = random.random() < 0.8  # the rest die while opening, or soon after
        while patience and not acknowledged.value and writer.is_alive():
            time.sleep(0.0005)
        time.sleep(random.random() * 0.01)
    finally:
        writer.kill()
        writer.join()
    assert writer.exitcode == -9, "the writer failed by itself"
    return acknowledged.value


def one_tape(path, lives, counts):
    tapehead.open(path, "x").close()
    results = [_processes.RawValue("Q") for _ in range(FOLLOWERS)]
    followers = [_processes.Process(target=follow, args=(path, result), daemon=True) for result in results]
    for follower in followers:
        follower.start()
    before, known = b"", 0
    for life in lives:
        acknowledged = kill_one(path, life)
        now = path.read_bytes()
        assert now.startswith(before), "bytes of the file have changed"
        with tapehead.open(path) as tape:
            assert len(tape) >= max(acknowledged, known) and not tape.writing
            made = [checked(frame) for frame in tape.replay(known)]
            assert all(maker == life for maker, _ in made), "a frame of an earlier writer has come back"
            assert not made or made[-1][1] == 0, "a batch is there in part"
            counts.update(kills=1, frames=len(made), torn=tape.torn is not None)
            before, known = now, len(tape)
    with tapehead.open(path, "a") as tape:
        tape.append(b"", kind="end")
        for frame in tape.replay(kinds="event"):
            checked(frame)
        expected = digest(tape.replay(internal=True))
    assert tapehead.verify(path).status == "intact"
    for follower, result in zip(followers, results, strict=True):
        follower.join()
        assert (follower.exitcode, result.value) == (0, expected), "a follower saw other frames"


def run(count):
    counts = Counter()
    for first in range(0, count, KILLS_A_TAPE):
        with tempfile.TemporaryDirectory() as folder:
            one_tape(Path(folder, "run.tape"), range(first, min(first + KILLS_A_TAPE, count)), counts)
    return counts


if __name__ == "__main__":
    print(json.dumps(run(int(sys.argv[1]))))
