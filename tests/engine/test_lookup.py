"""Reading by position goes through a cache, which must never give what the file does not hold."""

import os
import random
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import tapehead
from tapehead.engine import cache, lookup
from tests.engine.helpers import count_reads, flip, numbered
from tests.engine.test_references import chunks, compactions

CODECS = pytest.mark.parametrize("compression", ["zstd", None])


@pytest.fixture
def decodes(monkeypatch):
    """A list that gets the first frame's number of each batch that a lookup decodes."""
    firsts, real = [], lookup.decode_one
    monkeypatch.setattr(lookup, "decode_one", lambda event: firsts.append(event.place.number) or real(event))
    return firsts


def by_position(path):
    with tapehead.open(path) as tape:
        return [tape[number].data for number in range(len(tape))]


def diverge(path, twin, **options):
    """Two tapes with one id, whose chunks have the same places and different frames."""
    with tapehead.open(path, "x", **options) as tape:
        tape.append(b"shared", time=0)
    shutil.copy(path, twin)
    for each, data in ((path, b"ours"), (twin, b"twin")):
        with tapehead.open(each, "a", **options) as tape:
            tape.append(data, time=0)
    assert [h.offset for h in chunks(path)] == [h.offset for h in chunks(twin)]


@CODECS
def test_a_batch_is_decoded_once_for_the_process_and_read_once_for_a_reader(record, compression, decodes, monkeypatch):
    path = record(data := numbered(300, 500), compression=compression, segment_size=40_000)
    order = random.Random(0).sample(range(300), 300)
    for _ in range(2):
        with tapehead.open(path) as tape:
            assert [tape[number].data for number in order] == [data[number] for number in order]
            reads = count_reads(monkeypatch)
            assert [tape[number].data for number in range(300)] == data
            assert reads == []
    assert 3 < len(decodes) == len(set(decodes)) < 20


@CODECS
def test_a_diverged_copy_gives_its_own_frames(path, tmp_path, compression):
    diverge(path, twin := tmp_path / "twin.tape", compression=compression)
    assert (by_position(path), by_position(twin)) == ([b"shared", b"ours"], [b"shared", b"twin"])


@CODECS
def test_a_file_that_is_written_over_gives_its_new_frames(path, tmp_path, compression):
    diverge(path, twin := tmp_path / "twin.tape", compression=compression)
    os.utime(path, (0, 0))  # so that the change shows, however coarse the clock
    with tapehead.open(path) as old:
        assert old[1].data == b"ours"
        shutil.copyfile(twin, path)  # the same inode, and the same size
        assert by_position(path) == [frame.data for frame in old] == [old[0].data, old[1].data] == [b"shared", b"twin"]


def test_a_replaced_file_stays_with_the_reader_that_has_it_open(path, tmp_path):
    diverge(path, twin := tmp_path / "twin.tape")
    with tapehead.open(path) as old:
        assert old[1].data == b"ours"
        twin.replace(path)
        assert (by_position(path)[1], old[1].data) == (b"twin", b"ours")


@CODECS
def test_a_voided_frame_is_gone(record, path, compression):
    record([b"kept", b"voided", b"last"], compression=compression, parity=False)
    with tapehead.open(path) as old:
        assert old[1].data == b"voided"
        os.truncate(path, chunks(path)[1].end - 1)
        record([b"new"], compression=compression)
        with pytest.raises(tapehead.TapeRewoundError):
            old[1]
    with tapehead.open(path) as tape:
        assert (tape[0].data, tape[1].kind, tape[2].data) == (b"kept", "tape.repair", b"new")


@pytest.mark.parametrize("number", [1, 5])  # an image, and a frame that refers to it
def test_damage_is_reported_whatever_the_cache_holds(record, number):
    path = record(frames := compactions(2))
    os.utime(path, (0, 0))
    with tapehead.open(path) as old:
        assert old[number].data == frames[number]
        flip(path, chunks(path)[1].offset + 100)
        with tapehead.open(path) as new:
            for tape in (old, new):
                with pytest.raises(tapehead.DamagedTapeError):
                    tape[number]


def test_a_writer_reads_its_growing_window(path):
    with tapehead.open(path, "x", durability="buffered") as tape:
        for data in numbered(20):
            assert (tape[tape.append(data)].data, tape[0].data) == (data, b"0:")


def test_verify_and_replay_leave_the_cache_alone(record, monkeypatch):
    path = record(numbered(100, 100), segment_size=1000)
    monkeypatch.setattr(cache, "shared", None)
    assert tapehead.verify(path).status == tapehead.recover(path).status == "intact"
    with tapehead.open(path) as tape:
        assert len(list(tape.replay(5, kinds="event"))) == 95


def test_the_cache_keeps_its_bound_and_what_was_used_last():
    small = cache.Cache(100_000)
    for number in range(100):
        small.put(number, "value", 9000)
        assert small.get(0) == "value"
    assert [number for number in range(100) if small.get(number)] == [0, *range(92, 100)]


def test_a_batch_too_large_for_the_cache_is_still_decoded_once(path, decodes, monkeypatch):
    monkeypatch.setattr(cache, "shared", cache.Cache(10_000))
    with tapehead.open(path, "x") as tape:
        tape.extend(data := numbered(50, 200))
    assert (by_position(path), decodes, len(cache.shared._entries)) == (data, [0], 0)


def test_threads_share_readers_while_the_cache_turns_over(record, monkeypatch):
    path = record(data := numbered(400, 200), segment_size=2000)
    monkeypatch.setattr(cache, "shared", small := cache.Cache(40_000))
    monkeypatch.setattr(lookup, "_KNOWN_MAX", 8)

    def is_right(seed):
        return all(readers[seed % 2][n].data == data[n] for n in random.Random(seed).choices(range(400), k=300))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with tapehead.open(path) as one, tapehead.open(path) as other, ThreadPoolExecutor(4) as pool:
            readers = one, other
            assert all(pool.map(is_right, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert 0 < sum(size for _, size in small._entries.values()) == small._size <= 40_000


def test_a_fork_while_another_thread_fills_the_cache_reads_on(record, run):
    code = """
        import signal, threading
        from tapehead.engine import cache
        tape = tapehead.open(sys.argv[1])
        tape[0]
        holder = threading.Thread(target=cache.shared._lock.acquire)
        holder.start(), holder.join()
        if not os.fork():
            signal.alarm(20)
            print(tape[0].data[:2], tape[99].data[:3])
        else:
            os.wait()
    """
    assert run(code, record(numbered(100, 100), segment_size=1000)).split() == ["b'0:'", "b'99:'"]
