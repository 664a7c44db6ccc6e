"""Opening to write, on paths and volumes as people have them."""

import errno
import fcntl
import os
import stat
import sys

import pytest

import tapehead
from tapehead._scan import lib
from tapehead.engine import disk
from tests.engine.helpers import payloads


def refusing(code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    return refuse


@pytest.mark.parametrize("name", ["logs/../run.tape", "logs/../new.tape", "link.tape"])
def test_a_missing_folder_is_missing_even_before_two_dots(record, path, run, name):
    record([b"kept"])
    path.with_name("link.tape").symlink_to("logs/../run.tape")
    code = """
        import signal
        signal.alarm(20)
        os.chdir(sys.argv[1])
        try:
            tapehead.open(sys.argv[2], "a")
        except FileNotFoundError as error:
            print(error.filename)
    """
    assert run(code, path.parent, name) == name + "\n"
    assert sorted(os.listdir(path.parent)) == ["link.tape", "run.tape"]


def test_a_file_that_is_always_being_replaced_is_given_up(record, monkeypatch):
    path = record([])
    monkeypatch.setattr(disk.File, "is_named", lambda self: False)
    with pytest.raises(tapehead.TapeError, match="keeps being replaced"):
        tapehead.open(path, "a")


def test_an_empty_file_becomes_a_tape_and_keeps_its_mode(path):
    path.touch()
    path.chmod(0o640)
    link = path.with_name("link.tape")
    link.symlink_to(path)
    with tapehead.open(link, "a", meta={"a": 1}) as tape:
        tape.append(b"first")
        assert tape.label.meta == {"a": 1}
        with pytest.raises(tapehead.TapeLockedError):
            tapehead.open(path, "a")
    assert (payloads(path), stat.S_IMODE(path.stat().st_mode), link.is_symlink()) == ([b"first"], 0o640, True)


def test_an_empty_file_is_left_alone_by_the_other_modes_and_by_a_failure(path, monkeypatch):
    path.touch()
    with pytest.raises(FileExistsError):
        tapehead.open(path, "x")
    for attempt in (tapehead.open, tapehead.recover):
        with pytest.raises(tapehead.NotATapeError, match="empty"):
            attempt(path)
    monkeypatch.setattr(disk.File, "sync", refusing(errno.EIO))
    with pytest.raises(OSError, match=r"run\.tape"):
        tapehead.open(path, "a")
    assert (os.listdir(path.parent), path.read_bytes()) == (["run.tape"], b"")


@pytest.mark.parametrize("code", [errno.EACCES, errno.EPERM, errno.ENOTSUP])
def test_a_volume_without_links(record, path, monkeypatch, code):
    monkeypatch.setattr(os, "link", refusing(code))
    assert payloads(record([b"a"])) == [b"a"]
    with pytest.raises(FileExistsError):
        tapehead.open(path, "x")


@pytest.fixture
def on_macos(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    return lambda code: monkeypatch.setattr(fcntl, "fcntl", refusing(code))


@pytest.mark.parametrize("code", [errno.ENOTSUP, errno.EINVAL, errno.ENOTTY])
def test_a_volume_that_refuses_a_full_sync_gets_fsync(path, on_macos, monkeypatch, code):
    on_macos(code)
    with tapehead.open(path, "x", durability="sync") as tape:
        synced = []
        monkeypatch.setattr(os, "fsync", synced.append)
        tape.append(b"a")
        assert (len(synced), tape.synced) == (1, 1)


def test_a_full_sync_that_fails_is_not_retried_as_fsync(path, on_macos):
    on_macos(errno.EIO)
    with pytest.raises(OSError, match="Input/output"):
        tapehead.open(path, "x")


def test_a_handlers_timeout_comes_through_and_the_writer_goes_on(path, run):
    code = """
        import errno, signal

        def time_out(*_):
            raise TimeoutError(*arguments)

        def interrupted(action, seconds):
            try:
                signal.setitimer(signal.ITIMER_REAL, seconds)
                while True:
                    action()
            except TimeoutError as error:
                assert error.args == arguments, repr(error)

        signal.signal(signal.SIGALRM, time_out)
        with tapehead.open(sys.argv[1], "x", durability="sync") as tape:
            for n in range(150):
                arguments = [("too slow",), (errno.ETIMEDOUT, "too slow")][n % 2]
                interrupted(lambda: tape.append(b"frame"), 0.0003 + n / 1e5)
                interrupted(lambda: tapehead.open(sys.argv[1], "a", lock_timeout=60), 0.001 + n / 1e5)
            print(len(tape))
    """
    count = int(run(code, path))
    report = tapehead.verify(path)
    assert (report.status, report.frames, report.closed) == ("intact", count, True)


def test_a_timeout_while_opening_syncs_comes_through(record, monkeypatch):
    path = record([b"a"])

    def time_out(_):
        raise TimeoutError("too slow")

    monkeypatch.setattr(disk.File, "sync", time_out)
    with pytest.raises(TimeoutError, match="too slow"):
        tapehead.open(path, "a")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells what is in the page cache")
@pytest.mark.parametrize("write_size", [1000, 100_000, 5_000_000])  # larger writes make larger folios
def test_dropping_the_cache_takes_every_page_from_the_offset_on(path, write_size):
    size, offset, page = 5_000_000, 4_000_001, os.sysconf("SC_PAGESIZE")
    with path.open("w+b", buffering=0) as raw:
        for _ in range(size // write_size):
            raw.write(bytes(write_size))
        os.fsync(raw.fileno())
        file = disk.open_to_append(str(path))
        file.drop_cache(offset)
        file.close()
        cached = [at for at in range(0, size, page) if lib.th_system_may_be_cached(raw.fileno(), at)]
        os.posix_fadvise(raw.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        if lib.th_system_may_be_cached(raw.fileno(), 0):
            pytest.skip("this volume lives in the page cache")
    assert cached
    assert cached[-1] + page <= offset
