import array
import asyncio
import os
import pickle
import threading
from collections import Counter
from datetime import UTC, datetime
from itertools import pairwise

import pytest

import tapehead
from tests.engine.helpers import count_reads, flip, numbered, payloads

CODECS = pytest.mark.parametrize("compression", ["zstd", None])


def test_indexing_is_a_list_s(record):
    data = numbered(30)
    with tapehead.open(record(data, segment_size=300)) as tape:
        for where in (slice(-10, None), slice(3, 20, 4), slice(None, None, -1), slice(40, 50), slice(5, 2)):
            assert [frame.data for frame in tape[where]] == data[where]
        assert (tape[-1].seq, tape[-30].seq) == (29, 0)
        assert [frame.data for frame in reversed(tape)] == data[::-1]
        for position in (30, -31):
            with pytest.raises(IndexError, match="the tape has 30"):
                tape[position]
        with pytest.raises(TypeError):
            tape["1"]


def test_a_frame_is_a_value(record):
    with tapehead.open(record([b'"a"'])) as tape:
        frame = tape[0]
    assert pickle.loads(pickle.dumps(frame)) == frame
    assert len({frame, tapehead.Frame(0, frame.time, "event", b'"a"'), tapehead.Frame(0, 0, "event", b"")}) == 2
    with pytest.raises(AttributeError):
        frame.data = b""


def test_time_filters_are_half_open_to_the_microsecond(path):
    times = [1700000000.000001 + i * 1e-6 for i in range(200)]
    with tapehead.open(path, "x", segment_size=200) as tape:
        for time in times:
            tape.append(b"", time=time)
        for frame, after in pairwise(tape[:]):
            assert list(tape.replay(since=frame.time, until=after.time)) == [frame]
        assert len(list(tape.replay(since=datetime.fromtimestamp(1700000000.0001, UTC)))) == 101
        with pytest.raises(ValueError, match="time zone"):
            tape.replay(since=datetime(2020, 1, 1))


def test_more_kinds_than_a_seal_lists(path):
    with tapehead.open(path, "x", durability="buffered", segment_size=2000) as tape:
        for i in range(1000):
            tape.append(b"%d" % i, kind=f"k{i % 100}")
        assert [frame.seq for frame in tape.replay(kinds="k99")] == list(range(99, 1000, 100))
        assert [frame.kind for frame in tape] == [f"k{i % 100}" for i in range(1000)]


def test_seals_count_what_earlier_writers_left_in_the_segment(path):
    for i in range(40):
        with tapehead.open(path, "a", segment_size=700) as tape:
            tape.append(b"x" * 50, kind="ab"[i % 3 == 0], time=100 - i)
    with tapehead.open(path) as tape:
        sealed = [segment for segment in tape.segments() if segment.kinds]
        assert len(sealed) > 3
        for segment in sealed:
            frames = tape[segment.first : segment.stop]
            assert segment.kinds == Counter(frame.kind for frame in frames)
            assert (segment.time_min, segment.time_max) == (frames[-1].time, frames[0].time)


@CODECS
def test_a_lookup_and_a_filter_read_little(path, compression, monkeypatch):
    with tapehead.open(path, "x", durability="buffered", compression=compression, segment_size=16384) as tape:
        tape.extend(data := numbered(8000, 1000), time=1)
        tape.append(b"rare", kind="rare", time=2)
        tape.extend(data, time=3)
    reads = count_reads(monkeypatch)
    with tapehead.open(path) as tape:
        assert tape[4321].data == data[4321]
        assert len(reads) < 25 and sum(reads) < 150_000
        for filters in ({"kinds": "rare"}, {"since": 2, "until": 3}):
            reads.clear()
            assert list(tape.payloads(**filters)) == [b"rare"]
            assert sum(reads) < path.stat().st_size / 6


def test_columns_hold_what_replay_gives(path):
    with tapehead.open(path, "x") as tape:
        for i, data in enumerate(numbered(9)):
            tape.append(data, kind="é" * (i % 3 + 1), time=i)
        (columns,) = tape.columns(2, kinds=["é", "éé"])
        frames = list(tape.replay(2, kinds=["é", "éé"]))
    assert list(array.array("q", columns.seqs)) == [3, 4, 6, 7]
    assert list(array.array("q", columns.times)) == [3_000_000, 4_000_000, 6_000_000, 7_000_000]
    assert (columns.data, list(array.array("q", columns.data_offsets))) == (b"3:4:6:7:", [0, 2, 4, 6, 8])
    assert columns.kinds.decode() == "".join(frame.kind for frame in frames)


def test_a_tape_inside_a_payload_is_only_a_payload(record, path):
    inner = record(numbered(20), compression=None, segment_size=100).read_bytes()
    path.unlink()
    record([b"a", inner], compression=None)
    os.truncate(path, path.stat().st_size - 100)
    report = tapehead.verify(path)
    assert (report.status, report.frames, report.torn.frames) == ("torn", 1, 0)


def threads():
    return len(os.listdir("/proc/self/task")) if os.path.isdir("/proc") else threading.active_count()


class TestLongReads:
    """Past a few MiB a second thread reads ahead, which must change no answer."""

    DATA = numbered(6000, 2000)

    @pytest.fixture(params=[("zstd", "buffered"), (None, "buffered"), (None, "flush")], ids=str)
    def long(self, request, record):
        return record(self.DATA, compression=request.param[0], durability=request.param[1])

    def test_every_range(self, long):
        for start, stop in ((0, None), (1234, 5678), (5999, None)):
            assert payloads(long, start=start, stop=stop) == self.DATA[start:stop]

    def test_damage_comes_after_the_frames_before_it(self, long):
        flip(long, long.stat().st_size * 2 // 3)
        seen = []
        with tapehead.open(long) as tape, pytest.raises(tapehead.DamagedTapeError) as caught:
            seen.extend(tape.payloads())
        lost = caught.value.lost
        assert seen == self.DATA[: lost.start]
        assert payloads(long, on_damage=lambda _: None) == seen + self.DATA[lost.stop :]
        assert [damage.lost for damage in tapehead.verify(long).damage] == [lost]

    def test_voids_huge_chunks_and_other_codecs_on_the_way(self, long, record):
        os.truncate(long, long.stat().st_size - 300)
        kept = payloads(long)
        huge = [os.urandom(1_500_000), b"a", os.urandom(5_000_000)]
        record(huge + self.DATA[:2000], compression=None)
        record(self.DATA[:2000])
        record(self.DATA[:3000], compression=None, durability="buffered")
        assert payloads(long) == kept + huge + self.DATA[:2000] * 2 + self.DATA[:3000]
        report = tapehead.verify(long)
        assert (report.status, report.repairs, report.closed) == ("intact", 1, True)

    def test_the_thread_ends_with_the_iterator(self, long):
        before = threads()
        with tapehead.open(long) as tape:
            frames = tape.replay()
            for _ in range(2000):
                next(frames)
            assert threads() == before + 1 or not os.path.isdir("/proc")
            del frames
        assert eventually(lambda: threads() <= before)

    def test_a_forked_child_can_finish_the_iterator(self, long, run):
        code = """
            frames = tapehead.open(sys.argv[1]).payloads()
            count = sum(1 for _ in zip(range(2000), frames))
            child = os.fork()
            os.write(1, b"%d " % (count + sum(1 for _ in frames)))
            if child: os.wait()
        """
        assert run(code, long).split() == ["6000", "6000"]


def eventually(holds):
    pause = threading.Event()
    return any(holds() or pause.wait(0.01) for _ in range(1000))


def test_a_reader_keeps_its_view_until_refreshed(path):
    with tapehead.open(path, "x") as writer, tapehead.open(path) as reader:
        writer.append(b"a")
        assert (len(reader), list(reader), reader.writing) == (0, [], True)
        assert (reader.refresh(), reader[0].data) == (1, b"a")
        writer.close()
        assert not reader.writing


@CODECS
def test_follow_gives_each_frame_as_it_comes(path, compression):
    with tapehead.open(path, "x", compression=compression, segment_size=300) as writer:
        writer.extend([b"old", b"last"])
        with tapehead.open(path) as reader:
            frames = reader.follow(-1, idle_timeout=0.05)
            assert next(frames).data == b"last"
            for data in numbered(30):
                writer.append(data)
                assert next(frames).data == data
            assert list(frames) == []


def test_follow_goes_on_across_a_crash_and_its_repair(record, path):
    record([b"a"])
    with open(path, "ab") as file:
        file.write(b"half a chunk")
    with tapehead.open(path) as reader:
        frames = reader.follow(idle_timeout=0)
        assert next(frames).data == b"a"
        record([b"b"])
        assert [(frame.seq, frame.data) for frame in frames] == [(2, b"b")]


def test_follow_ends_when_its_tape_is_closed(record):
    reader = tapehead.open(record([b"a"]))
    frames = reader.follow()
    next(frames)
    reader.close()
    assert list(frames) == []


def test_afollow_leaves_the_loop_free_for_the_writer(path):
    async def main():
        async def write():
            for data in numbered(20):
                writer.append(data)
                await asyncio.sleep(0)

        task, seen = asyncio.create_task(write()), []
        async for frame in reader.afollow():
            seen.append(frame.data)
            if len(seen) == 20:
                break
        await task
        return seen

    with tapehead.open(path, "x") as writer, tapehead.open(path) as reader:
        assert asyncio.run(main()) == numbered(20)


def test_afollow_raises_damage_after_the_frames_before_it(record, path):
    record([b"a", b"bad one", b"c"], compression=None)
    flip(path, path.read_bytes().index(b"bad one"))
    seen = []

    async def main():
        with tapehead.open(path) as tape:
            async for frame in tape.afollow(idle_timeout=0):
                seen.append(frame.data)

    with pytest.raises(tapehead.DamagedTapeError):
        asyncio.run(main())
    assert seen == [b"a"]


@pytest.mark.parametrize("cut", [45, 70, 120])
@pytest.mark.parametrize("regrown", [False, True])
def test_a_reader_whose_frames_are_voided_is_told(record, path, cut, regrown):
    record(numbered(5))
    with tapehead.open(path) as reader:
        os.truncate(path, path.stat().st_size - cut)
        if regrown:
            record(numbered(9))
        with pytest.raises(tapehead.TapeRewoundError):
            reader.refresh()
        with pytest.raises(tapehead.TapeRewoundError):
            list(reader)


def test_a_reader_that_loses_only_a_mark_is_not(record, path):
    record([b"a"])
    with tapehead.open(path) as reader:
        os.truncate(path, path.stat().st_size - 5)
        record([b"b"])
        assert reader.refresh() == 3


def test_a_reader_whose_file_is_replaced_is_told(record, path):
    with tapehead.open(record([b"a"])) as reader:
        path.unlink()
        record([b"b", b"c"])
        with pytest.raises(tapehead.TapeRewoundError, match="replaced"):
            reader.refresh()
