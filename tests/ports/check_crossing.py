"""Tapes cross between this machine and another, and both write the same bytes. .ci/arm64-check runs this file.

OTHER_PYTHON is the other machine's interpreter, and OTHER_TREE a copy of the source that was built for it.
"""

import itertools
import json
import os
import pickle
import random
import subprocess
import sys
from pathlib import Path

import pytest
import xxhash

from spec import reference_reader as reference
from tests.engine.helpers import flip

MACHINES = [(sys.executable, Path(__file__).parents[2]), (os.environ["OTHER_PYTHON"], os.environ["OTHER_TREE"])]
TAPE = "run.tape"

either_compression = pytest.mark.parametrize("compression", ["zstd", None])


def call(machine, folder, seed, name, *arguments):
    python, tree = machine
    request = pickle.dumps((folder, seed, name, arguments))
    return pickle.loads(subprocess.check_output([python, "-m", "tests.ports.steps"], input=request, cwd=tree))


class Crossing:
    """Two folders, one for each machine. They change hands when a step writes, so each works on the other's bytes."""

    def __init__(self, top):
        self.folders, self._seeds = [top / "one", top / "two"], itertools.count()
        for folder in self.folders:
            folder.mkdir()

    def do(self, name, *arguments):
        seed, before = next(self._seeds), digests(self.folders[0])
        here, there = (call(*pair, seed, name, *arguments) for pair in zip(MACHINES, self.folders, strict=True))
        assert here == there
        after, theirs = map(digests, self.folders)
        assert after == theirs
        if after != before:
            self.folders.reverse()
        return here

    def paths(self, name=TAPE):
        return [folder / name for folder in self.folders]

    def data(self, name=TAPE):
        return self.paths(name)[0].read_bytes()


def digests(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return {path.relative_to(folder): xxhash.xxh3_128_hexdigest(path.read_bytes()) for path in files}


@pytest.fixture
def both(tmp_path):
    return Crossing(tmp_path)


def some_frames(seed, count):
    """JSON and noise of every class of length that the checksum has, with high bytes, and one repeated large part."""
    rng, image = random.Random(seed), random.Random(0).randbytes(300_000)
    frames = []
    for n in range(count):
        noise = rng.randbytes(rng.randrange(1 << rng.randrange(15)))
        data = json.dumps({"n": n, "text": "é中😀" + noise.hex()}, ensure_ascii=False).encode() if n % 3 else noise
        time = rng.randrange(-(10**15), 2 * 10**15) / 1e6
        frames.append((time, rng.choice(["event", "résumé", "工具"]), data + image if n % 400 == 50 else data))
    return frames


def chunks(data):
    _, offset, salt = reference.read_label(data)
    while offset < len(data):
        yield (header := reference.header_at(data, offset, salt))
        offset = header.end


def test_the_machines_differ(tmp_path):
    here, there = (call(machine, tmp_path, 0, "machine") for machine in MACHINES)
    assert here != there


@either_compression
def test_a_tape_is_read_and_appended_to(both, compression):
    options = {"compression": compression, "dedup": True, "meta": {"name": "é"}}
    first, second = some_frames(1, 2500), some_frames(2, 100)
    both.do("write", TAPE, first, options)
    found = list(chunks(both.data()))
    assert {header.type for header in found} == {reference.DATA, reference.SEAL, reference.MARK, reference.PARITY}
    codecs = {header.flags & reference.CODEC for header in found if header.type == reference.DATA}
    assert codecs >= {reference.ZSTD if compression else reference.PLAIN, reference.REFERENCES}
    assert found[-1].end > 3 << 20, "too short for a read to start its second thread"
    assert both.do("read", TAPE) == ("intact", first)
    both.do("write", TAPE, second, options)
    assert both.do("read", TAPE) == ("intact", first + second)


def test_a_tape_is_packed(both):
    frames = some_frames(8, 600)
    both.do("write", TAPE, frames, {"compression": None})
    assert both.do("pack", TAPE) == "done"
    assert both.do("read", TAPE) == ("intact", frames)


@either_compression
@pytest.mark.parametrize("by_appending", [False, True])
def test_a_torn_tail_is_recovered(both, compression, by_appending):
    options, first, second = {"compression": compression}, some_frames(3, 200), some_frames(4, 10)
    both.do("write", TAPE, first, options)
    last = [header for header in chunks(both.data()) if header.type == reference.DATA][-1]
    for path in both.paths():
        os.truncate(path, last.end - 2)
    assert both.do("write", TAPE, second, options) if by_appending else both.do("recover", TAPE)
    assert both.do("read", TAPE) == ("intact", first[: last.first] + (second if by_appending else []))


@either_compression
def test_changed_bytes_are_healed_from_parity(both, compression):
    both.do("write", TAPE, some_frames(5, 600), {"compression": compression, "dedup": True})
    whole = both.data()
    for path in both.paths():
        for offset in range(1000, len(whole), 400_000):
            flip(path, offset)
    assert both.do("status", TAPE) == "damaged"
    assert both.do("heal", TAPE) == "done"
    assert both.data() == whole


@either_compression
def test_a_mirror_is_continued_pulled_and_healed_from(both, compression):
    options, first, second = {"compression": compression, "mirror": "mirror"}, some_frames(6, 100), some_frames(7, 100)
    both.do("write", TAPE, first, options)
    both.do("write", f"elsewhere/{TAPE}", second, options)
    assert both.do("pull", "mirror", ".") == ["done"]
    whole = both.data(f"elsewhere/{TAPE}")
    assert both.data() == whole
    assert both.do("push", TAPE, "second mirror") == ["done"]
    assert both.do("read", f"second mirror/{TAPE}") == ("intact", first + second)
    for path in both.paths():
        path.write_bytes(whole[:1000] + bytes(100_000) + whole[101_000:])  # more than parity restores
    assert both.do("heal", TAPE, ["second mirror"]) == "done"
    assert both.data() == whole
