"""Writers, pushers, a scrubber and a remover on one mirror, interleaved at every request by a seeded schedule.

The real code runs, each actor in a thread of its own, but only one thread at a time. A long run:
python -m tests.engine.mirror.simulation 20000
"""

import contextlib
import os
import random
import shutil
import sys
import tempfile
import threading
import warnings
from collections import Counter
from pathlib import Path
from unittest import mock

import tapehead
from tapehead.engine import LockedTape
from tapehead.engine.mirror import copy, layout, objects
from tapehead.format import lineage

NAME, MIRROR = "run.tape", tempfile.gettempdir()  # any folder that exists: the objects stay in memory


class Crash(BaseException):
    pass


class Actor(threading.Thread):
    def __init__(self, world, work):
        super().__init__(daemon=True)
        self.world, self.work, self.go = world, work, threading.Semaphore(0)
        self.crashed = self.done = False
        self.wakes = 0

    def run(self):
        self.go.acquire()
        try:
            self.work()
        except BaseException as error:
            self.world.failures.append(error)
        self.done = True
        self.world.back.release()


class Store:
    """A mirror in memory. Before each request others may run, and the actor may sleep or crash."""

    def __init__(self, world):
        self.world, self.root, self.held = world, MIRROR, world.held

    def create(self, key, data):
        world = self.world
        world.pause()
        if world.chance(0.05):  # it timed out, and lands at any later time
            world.start(lambda: self._put(key, data)).wakes = world.step + world.random.randrange(60)
            world.pause()
        created = self._put(key, data)
        if world.chance(0.1):  # it landed, the answer was lost, and it is repeated
            world.pause()
            created = self._put(key, data)
        return created

    create_each = objects.Remote.create_each

    def _put(self, key, data):
        if key in self.held:
            return False
        if key in self.world.freed:
            self.world.seen["a freed name was taken"] += 1
        self.held[key] = bytes(data)
        return True

    def read(self, key, size=None):
        self.world.pause()
        if key not in self.held:
            raise FileNotFoundError(key)
        return self.held[key][:size]

    def names(self, folder):
        return [key.removeprefix(f"{folder}/") for key in self.keys()]

    def keys(self):
        self.world.pause()
        return list(self.held)

    def delete(self, keys):
        for key in keys:
            self.world.pause()
            self.held.pop(key, None)
            self.world.freed.add(key)

    def require_atomic(self):
        pass


class World:
    def __init__(self, seed, folder):
        self.random, self.folder = random.Random(seed), Path(folder)
        self.held, self.freed, self.seen = {}, set(), Counter()
        self.actors, self.failures, self.step = [], [], 0
        self.back = threading.Semaphore(0)
        self.crash_rate = self.random.choice([0, 0.01, 0.04])
        self.acknowledged = {}  # (the first id of a tape and its replacements, a frame's number): payload
        self.heads = {}  # number: the part and the tape's bytes, as each became the head

    def chance(self, share):
        return isinstance(threading.current_thread(), Actor) and self.random.random() < share

    def pause(self):
        if not isinstance(actor := threading.current_thread(), Actor):
            return
        if self.chance(0.04):
            actor.wakes = self.step + self.random.randrange(150)
        if not actor.crashed:
            self.back.release()
            actor.go.acquire()
        if actor.crashed or self.chance(self.crash_rate):
            actor.crashed = True
            raise Crash

    def start(self, work):
        self.actors.append(actor := Actor(self, work))
        actor.start()
        return actor

    def run(self):
        while waiting := [actor for actor in self.actors if not actor.done]:
            self.step = max(self.step + 1, min(actor.wakes for actor in waiting))
            self.random.choice([actor for actor in waiting if actor.wakes <= self.step]).go.release()
            self.back.acquire()
            try:
                self.check_head()
            except AssertionError as error:
                self.failures.append(error)
        if self.failures:
            raise self.failures[0]

    def check_head(self):
        """After every request the head is whole, is the first with its number, and has all that its tape had."""
        number = layout.head_number(key.removeprefix(f"{NAME}/") for key in self.held)
        assert number >= max(self.heads, default=0), "the head went back"
        if not number:
            return
        part = layout.decode_part(self.held[f"{NAME}/{layout.part_name(number)}"].partition(b"\n")[0], number, NAME)
        data = b""
        for placed in part.placed():
            stretch = self.held.get(f"{NAME}/{placed.object}", b"")[-placed.stretch.size :]
            assert layout.checksum(stretch) == placed.stretch.checksum, "the head lacks a stretch"
            data += stretch
        assert self.heads.setdefault(number, (part, data)) == (part, data), "the head was overwritten"
        before, earlier = self.heads.get(number - 1, (layout.Part(), b""))
        if part.id == before.id:
            assert data.startswith(earlier), "bytes changed"
        elif part.id:
            assert part.id not in {old.id for at, (old, _) in self.heads.items() if at < number}, "old bytes came back"
            assert part.frames >= before.frames, "a replacement lost frames"

    # Actors

    def lives(self, count, machine, work):
        """Do the work again and again, each time on what the last crash left of the disk, or on an empty one."""
        (folder := self.folder / machine).mkdir(exist_ok=True)
        for _ in range(count):
            try:
                work(folder / NAME)
            except Crash:
                self.seen["a crash"] += 1
                if machine != "a" and self.random.random() < 0.5:
                    shutil.rmtree(folder)
                    folder.mkdir()
            threading.current_thread().crashed = False

    def write(self, path, *, alone=False, same_bytes=False):
        try:
            with tapehead.open(path, "a", mirror=MIRROR, compression=None) as tape:
                family = [tape.label.id, *lineage.replaced(tape.label)][-1]
                for _ in range(self.random.randrange(1, 7)):
                    payload = b"same" if same_bytes else self.random.randbytes(self.random.choice([4, 4, 40, 500]))
                    number = tape.append(payload, time=1)
                    tape.sync()
                    assert (family, number) not in self.acknowledged, "two writers synced one frame number"
                    self.acknowledged[family, number] = payload
                    if same_bytes:  # so that the rival finds nothing in the mirror but what it wrote too
                        threading.current_thread().wakes = self.step + self.random.randrange(20)
        except tapehead.TapeDivergedError:
            assert not alone, "a writer with no rival was told that it had diverged"
            self.seen["a writer diverged"] += 1

    def push(self, path):
        """It ships and merges a file that a writer on the same machine may be adding to."""
        self.pause()
        with contextlib.suppress(FileNotFoundError):
            (result,) = tapehead.push(path, MIRROR)
            assert result.status != "damaged", result
            self.seen[f"push {result.status}"] += 1

    def replace(self, path):
        path.unlink(missing_ok=True)
        if [result.status for result in tapehead.pull(MIRROR, path.parent)] == ["done"]:
            with LockedTape(path) as old, old.replacement() as new:
                for frame in old.replay(internal=True):
                    new.copy_frame(frame)
            self.seen[f"replace {tapehead.push(path, MIRROR, replace=True)[0].status}"] += 1

    def remove(self, path):
        threading.current_thread().wakes = self.step + self.random.randrange(120)
        self.seen[f"remove {tapehead.Store(path.parent, mirror=MIRROR).delete('run')}"] += 1

    def check_end(self):
        """Every synced frame is in the last state that its tape had, and one more push leaves nothing unneeded."""
        last = {}
        for number, (part, data) in sorted(self.heads.items()):
            if part.id:
                (path := self.folder / f"{number}.tape").write_bytes(data)
                with tapehead.open(path) as tape:
                    assert len(tape) == part.frames and not tape.torn
                    last[[part.id, *lineage.replaced(tape.label)][-1]] = [frame.data for frame in tape[:]]
        for (family, number), payload in self.acknowledged.items():
            assert last.get(family, [])[number : number + 1] == [payload], "a synced frame is lost"
        if self.heads and (head := self.heads[max(self.heads)])[0].id:
            tapehead.pull(MIRROR, self.folder / "last")
            assert (self.folder / "last" / NAME).read_bytes() == head[1]
            assert tapehead.push(self.folder / "last", MIRROR)[0].status == "unchanged"
            names = {key.removeprefix(f"{NAME}/") for key in self.held if not key.endswith(".receipt")}
            assert {name for name in names if layout.number_of(name) <= head[0].number} == head[0].needs()


def simulate(seed):
    """One history. It raises if a promise is broken, and returns counts of what happened."""
    with contextlib.ExitStack() as stack:
        world = World(seed, stack.enter_context(tempfile.TemporaryDirectory()))
        for owner, name, value in [
            (objects, "Folder", lambda root: Store(world)),
            (copy, "SMALL_STRETCHES_MAX", 2),
            (layout, "STRETCH_SIZE_MAX", 400),
            (os, "fdatasync", lambda file: None),
            (os, "fsync", lambda file: None),
            (os, "urandom", random.Random(seed).randbytes),
        ]:
            stack.enter_context(mock.patch.object(owner, name, value, create=True))
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        alone, same_bytes = seed % 5 == 0, seed % 5 == 1
        cast = [(3, "a", lambda path: world.write(path, alone=alone, same_bytes=same_bytes)), (4, "a", world.push)]
        if not alone:
            cast.append((3, "b", lambda path: world.write(path, same_bytes=same_bytes)))
        if seed % 5 in (2, 4):
            cast.append((3, "c", world.replace))
        if seed % 5 in (3, 4):
            cast.append((1, "d", world.remove))
        if same_bytes:
            tapehead.open(world.folder / NAME, "a", mirror=MIRROR).close()
            world.check_head()
        for role in cast:
            world.start(lambda role=role: world.lives(*role))
        world.run()
        world.check_end()
        return world.seen + Counter(steps=world.step, synced=len(world.acknowledged))


if __name__ == "__main__":
    total = Counter()
    for seed in range(int(sys.argv[1])):
        try:
            total += simulate(seed)
        except BaseException:
            print("seed", seed)
            raise
    print(dict(total))
