import array
import gc
import mmap
import os
import stat
from datetime import UTC, datetime

import pytest

import tapehead
from tapehead.format.limits import FRAME_SIZE_MAX
from tests.engine.helpers import numbered, payloads


def test_a_frame_keeps_its_number_time_kind_and_payload(path):
    with tapehead.open(path, "x", meta={"run": 7}) as tape:
        assert tape.append(b"") == 0
        assert tape.append(data=b"x", kind="ü", time=1700000000.123456) == 1
        assert tape.append_json({"a": [1]}, time=datetime(2020, 1, 1, tzinfo=UTC)) == 2
    with tapehead.open(path) as tape:
        assert (tape[0].kind, tape[0].data, tape.label.meta) == ("event", b"", {"run": 7})
        assert abs(tape[0].time - tape.label.created) < 60
        assert tape[1] == tapehead.Frame(1, 1700000000.123456, "ü", b"x")
        assert (tape[2].json(), tape[2].time) == ({"a": [1]}, 1577836800)


def test_any_buffer_is_a_payload(path):
    with tapehead.open(path, "x") as tape:
        tape.extend([bytearray(b"ab"), memoryview(b"abcd")[::2], array.array("H", [1])])
    assert payloads(path) == [b"ab", b"ac", b"\1\0"]


def test_creation_is_private_and_leaves_no_other_file(path):
    tapehead.open(path, "a").close()
    assert os.listdir(path.parent) == [path.name]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with pytest.raises(FileExistsError) as caught:
        tapehead.open(path, "x")
    assert caught.value.filename == str(path)
    assert os.listdir(path.parent) == [path.name]


def test_creation_where_the_file_system_has_no_hard_links(path, monkeypatch):
    def refuse(*_):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    with tapehead.open(path, "x") as tape:
        tape.append(b"a")
    with pytest.raises(FileExistsError):
        tapehead.open(path, "x")
    assert payloads(path) == [b"a"]


def test_a_dangling_symlink_gets_its_target_made(path):
    link = path.with_name("link.tape")
    link.symlink_to(path)
    with tapehead.open(link, "a") as tape:
        tape.append(b"a")
    assert payloads(path) == [b"a"]


def test_a_writer_outlives_a_change_of_folder(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    with tapehead.open(path.name, "a", durability="sync") as tape:
        monkeypatch.chdir("/")
        tape.append(b"a")
    assert payloads(path) == [b"a"]


@pytest.mark.parametrize("content", [b"\n", b'{"a":1}\n' * 50, bytes(5000)])
@pytest.mark.parametrize("mode", ["r", "a"])
def test_another_file_is_refused_and_left_alone(path, content, mode):
    path.write_bytes(content)
    with pytest.raises(tapehead.NotATapeError, match=r"run\.tape: not a tape"):
        tapehead.open(path, mode)
    assert path.read_bytes() == content


@pytest.mark.parametrize("mode", ["r", "a"])
def test_what_is_no_file_is_named(tmp_path, mode):
    with pytest.raises(IsADirectoryError):
        tapehead.open(tmp_path, mode)
    with pytest.raises(FileNotFoundError) as caught:
        tapehead.open(tmp_path / "no" / "a.tape", mode)
    assert caught.value.filename == str(tmp_path / "no" / "a.tape")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(tapehead.NotATapeError, match="not a regular file"):
        tapehead.open(tmp_path / "pipe", mode)


@pytest.mark.parametrize(
    ("mode", "options", "error", "says"),
    [
        ("w", {}, ValueError, "never overwritten"),
        ("r", {"durability": "sync"}, TypeError, "no option for reading"),
        ("a", {"durability": "fsync"}, ValueError, "durability"),
        ("a", {"durabilty": "sync"}, TypeError, "unknown option"),
        ("a", {"compression": "gzip"}, ValueError, "compression"),
        ("a", {"level": 99}, ValueError, "level"),
        ("a", {"segment_size": 0}, ValueError, "segment_size"),
        ("a", {"segment_size": "big"}, TypeError, "segment_size"),
        ("a", {"sync_interval": -1}, ValueError, "sync_interval"),
        ("a", {"lock_timeout": float("nan")}, ValueError, "lock_timeout"),
        ("a", {"meta": [1]}, TypeError, "meta"),
        ("a", {"meta": {"a": "x" * 70_000}}, ValueError, "limit"),
    ],
)
def test_a_bad_option_makes_no_file(path, mode, options, error, says):
    with pytest.raises(error, match=says):
        tapehead.open(path, mode, **options)
    assert not os.listdir(path.parent)


@pytest.mark.parametrize(
    ("data", "keywords", "error"),
    [
        ("text", {}, TypeError),
        (None, {}, TypeError),
        (b"", {"kind": ""}, ValueError),
        (b"", {"kind": "é" * 128}, ValueError),
        (b"", {"kind": "\ud800"}, ValueError),
        (b"", {"kind": b"a"}, TypeError),
        (b"", {"kind": "tape.repair"}, ValueError),
        (b"", {"time": float("nan")}, ValueError),
        (b"", {"time": 1.7e12}, ValueError),
        (b"", {"time": 10**400}, ValueError),
        (b"", {"time": "now"}, TypeError),
        (b"", {"time": datetime(2020, 1, 1)}, ValueError),
        (b"", {"knd": "a"}, TypeError),
    ],
)
def test_a_bad_frame_writes_nothing(path, data, keywords, error):
    with tapehead.open(path, "x") as tape:
        with pytest.raises(error):
            tape.append(data, **keywords)
        with pytest.raises(error):
            tape.extend([data], **keywords)
        with tape.batch() as batch, pytest.raises(error):
            batch.append(data, **keywords)
        assert tape.append(b"good") == 0
    assert payloads(path) == [b"good"]


def test_the_size_limit_holds_for_frames_and_batches(path):
    with tapehead.open(path, "x") as tape, mmap.mmap(-1, FRAME_SIZE_MAX + 1) as huge:
        with pytest.raises(tapehead.FrameTooLargeError, match=r"run\.tape: a frame of 268,435,457 bytes"):
            tape.append(huge)
        half = bytes(FRAME_SIZE_MAX // 2 + 1)
        with pytest.raises(tapehead.FrameTooLargeError, match="a batch of"), tape.batch() as batch:
            batch.append(half)
            batch.append(half)
        assert len(tape) == 0


def test_the_largest_frame_comes_back(path):
    with tapehead.open(path, "x", durability="buffered") as tape:
        tape.extend([b"before", bytes(FRAME_SIZE_MAX), b"after"])
        assert [len(data) for data in tape.payloads()] == [6, FRAME_SIZE_MAX, 5]


def test_a_segment_larger_than_a_window_may_be_holds_several(path):
    data = [os.urandom(1 << 20) for _ in range(3)] * 7
    with tapehead.open(path, "x", segment_size=64 << 20) as tape:
        for item in data:
            tape.append(item)
    assert payloads(path) == data


def test_extend_keeps_the_frames_before_an_error(path):
    def source():
        yield from (b"a", b"b")
        raise KeyError

    with tapehead.open(path, "x") as tape:
        with pytest.raises(KeyError):
            tape.extend(source())
        assert payloads(path) == [b"a", b"b"]
        assert tape.extend(tape.payloads()) == range(2, 4)
        with pytest.raises(RuntimeError, match="reentrant"):
            tape.extend(b"%d" % tape.append(b"inner") for _ in range(1))
    assert payloads(path) == [b"a", b"b"] * 2


def test_a_batch_that_raises_leaves_nothing(path):
    with tapehead.open(path, "x") as tape:
        with pytest.raises(KeyError), tape.batch() as batch:
            batch.append(b"a")
            raise KeyError
        with pytest.raises(ValueError, match="inside its with block"):
            batch.append(b"late")
        with tape.batch() as batch:
            batch.append(changing := bytearray(b"b"))
            changing[0] = 0
            batch.append_json([1])
            tape.append(b"first")
        assert batch.seqs == range(1, 3)
    assert payloads(path) == [b"first", b"b", b"[1]"]


@pytest.mark.parametrize(("durability", "seen", "synced"), [("buffered", 0, 0), ("flush", 1, 0), ("sync", 1, 1)])
def test_what_each_durability_has_done_when_append_returns(path, durability, seen, synced):
    with tapehead.open(path, "x", durability=durability) as tape:
        tape.append(b"a")
        assert (len(payloads(path)), tape.synced, len(tape)) == (seen, synced, 1)
        tape.sync()
        assert (len(payloads(path)), tape.synced) == (1, 1)
        size = path.stat().st_size
        tape.sync()
        assert path.stat().st_size == size == tape.synced_bytes + 41


@pytest.mark.parametrize(("sync_interval", "synced"), [(0, 2), (None, 0), (3600, 0)])
def test_an_append_syncs_first_once_the_interval_has_passed(path, sync_interval, synced):
    with tapehead.open(path, "x", sync_interval=sync_interval) as tape:
        for data in numbered(3):
            tape.append(data)
        assert tape.synced == synced


@pytest.mark.parametrize(("parity", "synced"), [(False, 64), (True, 63)])
def test_an_append_syncs_first_once_64_mib_are_unsynced(path, parity, synced):
    with tapehead.open(path, "x", compression=None, sync_interval=None, parity=parity) as tape:
        tape.extend([bytes(1 << 20)] * 66)
        assert tape.synced == synced


def test_reopening_costs_few_bytes_and_none_without_an_append(record, path):
    size = record(numbered(50)).stat().st_size
    assert record([]).stat().st_size == size
    assert record([b"x" * 10]).stat().st_size - size - 10 <= 200


def test_a_dropped_writer_flushes_warns_and_unlocks(path):
    tape = tapehead.open(path, "x", durability="buffered")
    tape.append(b"a")
    with pytest.warns(ResourceWarning, match="never closed"):
        del tape
        gc.collect()
    with tapehead.open(path, "a") as tape:
        assert list(tape.payloads()) == [b"a"]


def test_a_writer_left_open_at_exit_flushes(path, run):
    run("t = tapehead.open(sys.argv[1], 'x', durability='buffered'); t.me = t; t.append(b'a')", path)
    assert payloads(path) == [b"a"]


def test_writers_that_fail_at_exit_do_not_cost_the_others_their_frames(tmp_path, spawn):
    code = """
        import resource, threading
        tapes = [tapehead.open(f"{sys.argv[1]}/{n}.tape", "x", durability="buffered") for n in range(40)]
        for n, tape in enumerate(tapes):
            tape.append(os.urandom(9000) if n % 2 else b"small")
        # A daemon thread keeps them, so no finalizer flushes them later.
        threading.Thread(target=lambda kept: threading.Event().wait(), args=[tapes], daemon=True).start()
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    """
    assert "File too large" in spawn(code, tmp_path).communicate(timeout=120)[1]
    assert [payloads(tmp_path / f"{n}.tape") for n in range(0, 40, 2)] == [[b"small"]] * 20


def test_a_closed_tape_says_so(path):
    tape = tapehead.open(path, "x")
    tape.close()
    tape.close()
    reader = tapehead.open(path)
    reader.close()
    for call in (lambda: tape.append(b""), tape.flush, tape.sync, tape.replay, reader.replay, reader.refresh):
        with pytest.raises(ValueError, match="closed"):
            call()


def test_importing_loads_the_engine_and_nothing_above(run):
    loaded = set(run("print(*sys.modules)").split())
    above = {
        "tapehead.session",
        "tapehead.messages",
        "tapehead.transcripts",
        "tapehead.memory",
        "tapehead.cli",
        "click",
        "rich",
        "asyncio",
    }
    assert "tapehead.engine.writer" in loaded and not loaded & above


@pytest.mark.parametrize("options", [{}, {"level": -5, "segment_size": 3000}, {"level": 7}], ids=str)
def test_zstandard_without_cffi_compresses_to_the_same_size(tmp_path, monkeypatch, options):
    frames = [*numbered(50, 300), b"", os.urandom(300_000), *numbered(50, 300)]

    def size_of(name):
        with tapehead.open(tmp_path / name, "x", **options) as tape:
            for frame in frames:
                tape.append(frame, time=1)
        assert payloads(tmp_path / name) == frames
        return (tmp_path / name).stat().st_size

    direct = size_of("direct.tape")
    monkeypatch.setattr("tapehead.format.codec._binding", lambda: None)
    assert size_of("methods.tape") == direct
