"""Real processes, signals, limits and threads."""

import errno
import fcntl
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tapehead
from tests.engine.helpers import numbered, payloads


def test_a_file_size_limit_ends_the_writer_and_reopening_recovers(path, run):
    code = """
        import resource
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (65536, limits[1]))
        tape, acknowledged = tapehead.open(sys.argv[1], "x"), []
        for _ in range(2):
            try:
                while True:
                    tape.append(data := os.urandom(4096))
                    acknowledged.append(data)
            except tapehead.WriterFailedError as error:
                print(error, repr(error.__cause__))
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        with tapehead.open(sys.argv[1], "a") as again:
            again.append(b"new")
            assert len(acknowledged) == 15 and list(again.payloads()) == [*acknowledged, b"new"]
    """
    lines = run(code, path).splitlines()
    assert len(lines) == 2
    assert all("run.tape: writing failed: File too large" in line and "OSError(27" in line for line in lines)
    assert tapehead.verify(path).status == "intact"


def test_a_failed_sync_ends_the_writer_and_nothing_vouches_for_it(path, monkeypatch):
    tape = tapehead.open(path, "x", durability="sync")
    tape.append(b"acknowledged")

    def fail(*_):
        monkeypatch.undo()
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(*((os, "fdatasync") if hasattr(os, "fdatasync") else (fcntl, "fcntl")), fail)
    with pytest.raises(tapehead.WriterFailedError) as caught:
        tape.append(b"unsure")
    assert caught.value.__cause__.errno == errno.EIO
    before = path.read_bytes()
    for call in (lambda: tape.append(b"x"), lambda: tape.extend([b"x"]), tape.flush, tape.sync, tape.close):
        with pytest.raises(tapehead.WriterFailedError, match="Input/output error"):
            call()
    assert (path.read_bytes(), tape.synced, tape.closed) == (before, 1, True)
    with tapehead.open(path, "a") as again:
        assert again[0].data == b"acknowledged"


@pytest.mark.parametrize("replaced", [False, True])
def test_a_sync_fails_once_the_path_names_no_longer_this_file(path, replaced):
    with pytest.raises(tapehead.WriterFailedError, match="removed or replaced"), tapehead.open(path, "x") as tape:
        path.unlink()
        if replaced:
            path.write_bytes(b"other")
        tape.sync()
    assert tape.closed


def test_a_second_writer_is_refused_or_queues(path, spawn):
    code = """
        with tapehead.open(sys.argv[1], "x") as tape:
            print("open", flush=True)
            input()
            tape.extend([b"a", b"b"])
    """
    first = spawn(code, path)
    first.stdout.readline()
    before = path.read_bytes()
    with pytest.raises(tapehead.TapeLockedError, match=r"run\.tape: locked"):
        tapehead.open(path, "a")
    assert path.read_bytes() == before
    threading.Timer(0.1, lambda: print(file=first.stdin, flush=True)).start()
    with tapehead.open(path, "a", lock_timeout=60) as tape:
        assert tape.append(b"c") == 2
    assert payloads(path) == [b"a", b"b", b"c"]


@pytest.mark.parametrize("child", ["subprocess.Popen(['cat'], close_fds=False)", "os.fork() or os._exit(not input())"])
def test_a_killed_writer_holds_nothing_though_its_child_lives(path, spawn, child):
    code = f"import subprocess; tape = tapehead.open(sys.argv[1], 'x'); tape.append(b'a'); {child}\n"
    writer = spawn(code + "import time; time.sleep(0.2); print(flush=True); time.sleep(600)", path)
    writer.stdout.readline()
    writer.kill()
    writer.wait()
    with tapehead.open(path, "a") as tape:
        assert tape.append(b"b") == 1


def test_where_locking_fails_so_does_opening(record, path, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    record([b"a"])
    monkeypatch.setattr(fcntl, "flock", fail)
    for name in (path, path.with_name("new.tape")):
        with pytest.raises(tapehead.TapeError, match=r"cannot be locked \(No locks available\)"):
            tapehead.open(name, "a")
    assert os.listdir(path.parent) == [path.name]
    assert tapehead.verify(path).status == "intact"


def test_a_forked_child_may_not_write_and_leaves_the_parent_s_writer_alone(path, run):
    code = """
        with tapehead.open(sys.argv[1], "x", durability="buffered") as tape:
            tape.append(b"before")
            if os.fork() == 0:
                try:
                    tape.append(b"child")
                except tapehead.WriterFailedError as error:
                    print(error)
                sys.exit()
            os.wait()
            assert tapehead.verify(sys.argv[1]).writing
            tape.append(b"after")
    """
    assert "belongs to the parent process" in run(code, path)
    assert payloads(path) == [b"before", b"after"]


@pytest.mark.parametrize("durability", ["buffered", "flush", "sync"])
def test_ctrl_c_at_any_moment_leaves_the_writer_usable(path, run, durability):
    code = """
        import signal
        armed = False
        def interrupt(*_):
            global armed
            if armed:
                armed = False
                raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, interrupt)
        tape = tapehead.open(sys.argv[1], "x", durability=sys.argv[2], segment_size=2000)
        acknowledged, interrupts, i = {}, 0, 0
        while interrupts < 300 or not acknowledged:
            try:
                armed = True
                # Now and then long enough for a slow disk to acknowledge something.
                signal.setitimer(signal.ITIMER_REAL, 0.0003 if interrupts % 100 else 0.1)
                while True:
                    i += 1
                    data = b"%d " % i * 20
                    if i % 7 == 0:
                        tape.extend([data] * 3)
                    elif i % 101 == 0:
                        tape.sync()
                    else:
                        acknowledged[tape.append(data)] = data
            except KeyboardInterrupt:
                interrupts += 1
        signal.setitimer(signal.ITIMER_REAL, 0)
        tape.close()
        frames = list(tapehead.open(sys.argv[1]).payloads())
        assert all(frames[seq] == data for seq, data in acknowledged.items())
    """
    run(code, path, durability)
    report = tapehead.verify(path)
    assert (report.status, report.repairs) == ("intact", 0)


@pytest.mark.parametrize("durability", ["buffered", "flush", "sync"])
def test_threads_share_a_writer_and_a_reader(path, durability):
    def write(thread):
        written = {}
        for data in numbered(60, 100):
            data = b"%d/" % thread + data
            seq = writer.append(data)
            assert durability != "sync" or writer.synced > seq
            assert writer[seq].data == data
            with writer.batch() as batch:
                batch.append(data + b"1")
                batch.append(data + b"2")
            written |= {seq: data, batch.seqs[0]: data + b"1", batch.seqs[1]: data + b"2"}
            written |= dict.fromkeys(writer.extend([data] * 2), data)
            if thread == 0:
                writer.sync()
        return written

    def follow():
        return [frame.data for _, frame in zip(range(1800), reader.follow(idle_timeout=60), strict=False)]

    with (
        tapehead.open(path, "x", durability=durability, segment_size=5000) as writer,
        tapehead.open(path) as reader,
        ThreadPoolExecutor(8) as pool,
    ):
        followers = [pool.submit(follow) for _ in range(2)]
        written = {seq: data for part in pool.map(write, range(6)) for seq, data in part.items()}
        writer.flush()
        expected = [written[seq] for seq in range(1800)]
        assert [follower.result() for follower in followers] == [expected, expected]
    assert tapehead.verify(path).status == "intact"


def test_closing_under_appending_threads_loses_nothing_acknowledged(path):
    def write(_):
        seqs = []
        with pytest.raises(ValueError, match="closed"):
            while True:
                seqs.append(tape.append(b"x"))
                if len(seqs) == 20:
                    tape.close()
        return seqs

    tape = tapehead.open(path, "x", durability="sync")
    with ThreadPoolExecutor(6) as pool:
        seqs = sorted(seq for part in pool.map(write, range(6)) for seq in part)
    assert seqs == list(range(len(payloads(path))))


def test_500_writers_in_one_process(tmp_path, run):
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (520, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        tapes = [tapehead.open(f"{sys.argv[1]}/{i}.tape", "x") for i in range(500)]
        for turn in range(3):
            for i, tape in enumerate(tapes):
                tape.append(b"%d %d" % (i, turn))
        for tape in tapes:
            tape.close()
    """
    run(code, tmp_path)
    for i in range(500):
        assert payloads(tmp_path / f"{i}.tape") == [b"%d %d" % (i, turn) for turn in range(3)]
