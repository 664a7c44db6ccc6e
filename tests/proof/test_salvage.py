"""Salvage gets back everything outside the damaged windows."""

from random import Random

import pytest

import tapehead
from spec import reference_reader as reference
from tests.proof.flips import Original
from tests.proof.reading import gather

MIB = 2**20


class Victim(Original):
    def __init__(self, path, compression):
        random = Random(0)
        with tapehead.open(path, "x", compression=compression, sync_interval=None) as tape:
            for i in range(3000):  # long enough for the threads that read ahead
                tape.append(b"%d " % i + random.randbytes(random.randrange(4000)), time=i)
        super().__init__(path)
        self.data = path.read_bytes()
        _, self.origin, salt = reference.read_label(self.data)
        self.headers = list(reference.headers_after(self.data, 0, salt))

    def lost_to(self, holes):
        """The frames of each chunk that a hole touches, and of the rest of its window."""
        lost, broken = [], False
        for h in self.headers:
            if h.count and (h.flags & reference.STARTS_WINDOW or not h.flags & reference.CODEC):
                broken = False
            broken |= any(start < h.end and h.offset < stop for start, stop in holes)
            lost += range(h.first, h.first + h.count) if broken else ()
        return lost

    def harmed(self, folder, holes, fill):
        data = bytearray(self.data)
        for start, stop in holes:
            data[start:stop] = fill(stop - start)
        (folder / "a.tape").write_bytes(data)
        return folder / "a.tape"


@pytest.fixture(scope="module", params=["zstd", None])
def victim(request, tmp_path_factory):
    return Victim(tmp_path_factory.mktemp("victim") / "a.tape", request.param)


HOLES = {
    "the label": lambda v: [(0, v.origin)],
    "the first page": lambda v: [(0, 4096)],
    "every seal": lambda v: [(h.offset, h.end) for h in v.headers if h.type == reference.SEAL],
    "the label and every seal": lambda v: HOLES["the label"](v) + HOLES["every seal"](v),
    "1 MiB in the middle": lambda v: [(3 * MIB + 123, 4 * MIB + 123)],
    "the first 1 MiB": lambda v: [(0, MIB)],
    "a page in every 700 KB": lambda v: [(at, at + 4096) for at in range(50_000, v.size - 9000, 700_000)],
}


@pytest.mark.parametrize("fill", [bytes, Random(1).randbytes], ids=["zeros", "noise"])
@pytest.mark.parametrize("destroyed", HOLES)
def test_only_the_damaged_windows_are_lost(victim, destroyed, fill, tmp_path):
    holes = HOLES[destroyed](victim)
    path, expected = victim.harmed(tmp_path, holes, fill), victim.lost_to(holes)
    assert bool(expected) == ("label" not in destroyed and "seal" not in destroyed)
    assert victim.check_salvage(path, tmp_path / "new.tape") == expected
    assert tapehead.verify(path).status == "damaged"
    if holes[0][0] > 0:
        with tapehead.open(path) as tape:
            for reverse in (False, True):
                frames, lost = gather(tape.replay, reverse=reverse)
                assert sorted(lost) == expected and len(frames) + len(lost) == len(victim.frames)
    for file in tmp_path.iterdir():
        file.unlink()
