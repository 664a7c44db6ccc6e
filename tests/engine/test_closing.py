"""Iterators that outlive their Reader, and followers with nothing to do."""

import asyncio
import os
import shutil

import pytest

import tapehead
from tests.engine.helpers import count_reads, numbered

COUNT = 12_000


@pytest.fixture
def diverged(path):
    """Two plain tapes with one id and the same chunk boundaries, long enough for the read-ahead thread."""
    tapehead.open(path, "x").close()
    other = shutil.copyfile(path, path.with_name("other.tape"))
    for each, letter in ((path, b"a"), (other, b"b")):
        with tapehead.open(each, "a", compression=None) as tape:
            tape.extend([letter * 1000] * COUNT, time=0)
    return path, other


@pytest.mark.parametrize("taken", [1, 1000, 2500])
def test_a_closed_reader_gives_an_error_and_never_another_file(diverged, taken):
    tape = tapehead.open(diverged[0])
    frames = tape.payloads()
    seen = {next(frames) for _ in range(taken)}
    tape.close()
    with tapehead.open(diverged[1]), pytest.raises(ValueError, match="the tape is closed"):
        seen.update(frames)
    assert seen == {b"a" * 1000}


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads through /proc")
def test_closing_ends_the_read_ahead_thread(diverged):
    before = set(os.listdir("/proc/self/task"))
    with tapehead.open(diverged[0]) as tape:
        frames = tape.payloads()
        for _ in range(1000):
            next(frames)
        (thread,) = set(os.listdir("/proc/self/task")) - before
    for _ in range(100_000):  # a joined thread stays listed for an instant
        if not os.path.exists(f"/proc/self/task/{thread}"):
            return
    pytest.fail("the thread is still there")


@pytest.mark.parametrize("call, start", [("pread", -1), ("preadv", 0)])
def test_a_read_that_a_close_overtakes_is_an_error(diverged, monkeypatch, call, start):
    tape, pread, opened = tapehead.open(diverged[0]), getattr(os, call), []

    def overtaken(descriptor, size, offset):
        monkeypatch.undo()
        tape.close()
        opened.append(tapehead.open(diverged[1]))
        return pread(descriptor, size, offset)

    monkeypatch.setattr(os, call, overtaken)
    with pytest.raises(ValueError, match="the tape is closed"):
        next(tape.payloads(start))
    opened[0].close()


@pytest.mark.parametrize("compression", ["zstd", None])
def test_a_follower_with_a_backlog_ends_when_its_reader_closes(record, compression):
    path = record(numbered(5000, 1000), compression=compression)
    with tapehead.open(path) as tape:
        frames = tape.follow()
        next(frames)
    assert list(frames) == []

    async def follow():
        with tapehead.open(path) as tape:
            return [tape.close() async for _ in tape.afollow()]

    assert 0 < len(asyncio.run(follow())) < 5000


@pytest.mark.parametrize("cut", [0, 100], ids=["a huge last frame", "a huge torn tail"])
def test_an_idle_follower_reads_nothing(record, path, monkeypatch, cut):
    record([b"first", os.urandom(2_000_000)])
    os.truncate(path, path.stat().st_size - (cut and cut + 200))
    with tapehead.open(path) as tape:
        sizes = count_reads(monkeypatch)
        assert list(tape.follow(len(tape), idle_timeout=0.1)) == []
        assert sizes == []
