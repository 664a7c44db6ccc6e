"""Four times the faults cost four times the work, counted in bytes read, bytes hashed and calls into C."""

import random
from collections import Counter

import pytest

import tapehead
from tapehead._scan import lib
from tapehead.engine import disk, headers
from tapehead.engine.scan import parser
from tests.safety.forge import CHUNK_OVERHEAD, END, Forge

SMALL, LARGE = 100, 400


def region_of(fill):
    def build(tape, n):
        tape.plain(b"before")
        tape.bytes += fill(n * 20_000)
        tape.number += 1
        tape.plain(b"after")
        tape.close()

    return build


def many_faults(tape, n, **given):
    for _ in range(n):
        tape.plain(bytes(2000), checksum=0, **given)
        tape.plain(b"good", **given)
    tape.close()


def many_faults_vouched_for_at_the_end(tape, n):
    many_faults(tape, n, synced=0)


def many_faults_and_a_long_torn_tail(tape, n):
    many_faults(tape, n)
    del tape.bytes[-CHUNK_OVERHEAD:]
    tape.bytes += bytes(n * 5000)


def a_fault_in_each_segment_vouched_for_at_the_end(tape, n):
    for _ in range(n):
        tape.plain(bytes(2000), checksum=0, synced=0)
        tape.plain(b"good", synced=0)
        tape.seal(synced=0)
    tape.close()


def many_bad_seals(tape, n):
    for _ in range(n):
        tape.plain(bytes(2000))
        tape.seal()
        tape.bytes[-2] ^= 1
    tape.close()


def overlapping_claims(tape, n):
    """Each header claims up to one end byte, so only hashing or a look inside can show it bad."""
    end = len(tape) + n * 10_000
    for _ in range(n):
        tape.header(stored=end - len(tape) - CHUNK_OVERHEAD, count=1)
        tape.bytes += bytes(5000)
    tape.bytes += END.rjust(end - len(tape), b"\0")
    tape.close()


def overlapping_claims_in_a_torn_tail(tape, n):
    for _ in range(n):
        tape.header(stored=n * 5000, count=1, synced=0)
        tape.bytes += END * 5000
    tape.bytes += END * n * 5000


SHAPES = {
    "zeros": region_of(bytes),
    "noise": region_of(lambda size: random.Random(0).randbytes(size)),
    "end_bytes": region_of(lambda size: b"\x01\x00\xa5\xa5" * (size // 4)),
} | {
    build.__name__: build
    for build in (
        many_faults,
        many_faults_vouched_for_at_the_end,
        many_faults_and_a_long_torn_tail,
        a_fault_in_each_segment_vouched_for_at_the_end,
        many_bad_seals,
        overlapping_claims,
        overlapping_claims_in_a_torn_tail,
    )
}


def replay(path, **options):
    with tapehead.open(path) as tape:
        list(tape.replay(on_damage=lambda _: None, **options))


USES = {
    "replay": replay,
    "reverse": lambda path: replay(path, reverse=True),
    "verify": tapehead.verify,
    "salvage": lambda path: tapehead.salvage(path, path.with_suffix(".new"), voids=True),
    "append": lambda path: tapehead.open(path, "a").close(),
}


class CountingLib:
    def __init__(self, work):
        self._work = work

    def __getattr__(self, name):
        self._work["calls"] += name.startswith("th_")
        return getattr(lib, name)

    def th_scan(self, cursor, *arguments):
        self._work["calls"] += 1
        suspect = cursor.suspect
        status = lib.th_scan(cursor, *arguments)
        if cursor.suspect != suspect:  # only a body that was hashed in vain moves it
            self._work["hashed in vain"] += cursor.suspect - cursor.offset
        return status


@pytest.fixture
def work(monkeypatch):
    work, read, read_into = Counter(), disk.File.read, disk.File.read_into

    def counting_read(file, offset, size):
        data = read(file, offset, size)
        work["read"] += len(data)
        return data

    def counting_read_into(file, offset, buffer):
        work["read"] += (size := read_into(file, offset, buffer))
        return size

    monkeypatch.setattr(disk.File, "read", counting_read)
    monkeypatch.setattr(disk.File, "read_into", counting_read_into)
    for module in (headers, parser):
        monkeypatch.setattr(module, "lib", CountingLib(work))
    return work


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("shape", SHAPES)
def test_work_grows_no_faster_than_the_file(shape, use, work, tmp_path):
    spent = {}
    for n in (SMALL, LARGE):
        tape = Forge()
        SHAPES[shape](tape, n)
        path = tape.save(tmp_path / f"{n}.tape")
        work.clear()
        USES[use](path)
        path.unlink()
        spent[n] = work.copy()
    assert spent[SMALL]["read"] and spent[SMALL]["calls"]
    # Quadratic work would be 16 times as much. Reads grow in steps, which the slack is for.
    for measure, amount in spent[LARGE].items():
        assert amount <= 6 * spent[SMALL][measure], measure
    assert spent[LARGE]["read"] <= 20 * len(tape)
