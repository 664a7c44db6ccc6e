"""The file: what is kept, what is dropped, the lock, and a crash at each step."""

import multiprocessing
import os
import random
import resource
import signal
import sys
import threading

import pytest

import tapehead
from tapehead.engine import disk, watch
from tapehead.scrub import scrub
from tapehead.scrub.secrets import MARKER
from tests.scrub.fakes import API_KEY
from tests.scrub.support import holds, payloads, tear, write

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "run.tape", "before", f"key {API_KEY}", "after")


def in_a_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join()
    return child.exitcode


def test_numbers_times_kinds_and_mode_stay_and_the_id_changes(tmp_path):
    path = write(tmp_path / "run.tape", "first", meta={"note": API_KEY, "n": 1})
    tear(path, API_KEY)
    write(path, API_KEY, kind=f"key {API_KEY}")
    tear(path, API_KEY)
    path.chmod(0o640)
    with tapehead.open(path) as old:
        frames = [(frame.seq, frame.time, frame.kind[:4]) for frame in old[:]]
        result = scrub(path, [API_KEY])
        with pytest.raises(tapehead.TapeRewoundError):
            old.refresh()
    with tapehead.open(path) as new:
        assert [(frame.seq, frame.time, frame.kind[:4]) for frame in new[:]] == frames
        assert new.label.id != old.label.id
        assert new.label.meta == {"note": MARKER, "n": 1, "tape.replaces": [{"id": old.label.id, "frames": 3}]}
    assert (result.removed, result.changed, result.rewritten) == (3, 1, True)
    assert not holds(path, API_KEY)
    assert tapehead.verify(path).status == "intact"
    assert path.stat().st_mode & 0o777 == 0o640
    assert not scrub(path, [API_KEY], detect=True).rewritten


@pytest.mark.parametrize("repaired", [False, True])
def test_a_secret_that_is_only_in_a_void_or_a_torn_tail(tmp_path, repaired):
    path = write(tmp_path / "run.tape", "clean")
    tear(path, API_KEY)
    if repaired:
        tapehead.recover(path)
    assert holds(path, API_KEY)
    assert scrub(path, [API_KEY]).dropped_bytes > len(API_KEY)
    assert not holds(path, API_KEY)
    assert payloads(path) == [b"clean"]


def test_a_secret_that_is_only_in_the_label(tmp_path):
    path = write(tmp_path / "run.tape", meta={"auth": {"key": API_KEY}})
    assert scrub(path, detect=True).removed == 1
    assert not holds(path, API_KEY)


def test_a_dry_run_counts_the_same_and_needs_no_lock(path):
    with tapehead.open(path, "a"):
        before = path.read_bytes()
        dry = scrub(path, detect=True, dry_run=True)
        with pytest.raises(tapehead.TapeLockedError):
            scrub(path, detect=True)
        assert path.read_bytes() == before
    assert scrub(path, detect=True).to_json() == {**dry.to_json(), "rewritten": True}


def test_a_writer_that_queued_during_the_scrub_appends_to_the_new_tape(path, monkeypatch):
    waiter = threading.Thread(target=write, args=(path, "late"), kwargs={"lock_timeout": 30})

    def replace(*names, real=disk.replace):
        waiter.start()
        waiter.join(0.1)
        assert waiter.is_alive()
        real(*names)

    monkeypatch.setattr(disk, "replace", replace)
    scrub(path, [API_KEY])
    waiter.join()
    assert payloads(path) == [b"before", f"key {MARKER}".encode(), b"after", b"late"]


def test_a_link_is_followed(path, tmp_path):
    (tmp_path / "link.tape").symlink_to(path)
    scrub(tmp_path / "link.tape", [API_KEY])
    assert (tmp_path / "link.tape").is_symlink()
    assert not holds(path, API_KEY)


def test_damage_stops_it_before_anything_is_lost(path):
    write(path, "later")
    data = bytearray(path.read_bytes())
    with tapehead.open(path) as tape:
        data[tape.label.size + 45] ^= 1
    path.write_bytes(data)
    with pytest.raises(tapehead.DamagedTapeError):
        scrub(path, [API_KEY])
    assert path.read_bytes() == data


def test_a_full_disk_leaves_the_old_tape_and_nothing_else(path):
    write(path, random.Random(0).randbytes(100_000))
    before = path.read_bytes()

    def run():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        with pytest.raises(tapehead.WriterFailedError):
            scrub(path, [API_KEY])

    assert in_a_child(run) == 0
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_kill_9_at_every_step_leaves_the_old_tape_or_the_new(path):
    """A step is the entry to or return from any function of the package that makes the system calls."""
    old = path.read_bytes()
    outcomes = []

    def run():
        left = len(outcomes)

        def count(frame, event, _):
            nonlocal left
            if (
                event in ("call", "return")
                and frame.f_globals.get("__package__") == disk.__name__
                and (left := left - 1) < 0
            ):
                os.kill(os.getpid(), signal.SIGKILL)

        watch.CHECK_INTERVAL = 0  # so that the clock does not decide how many steps there are
        sys.setprofile(count)
        scrub(path, [API_KEY])

    while (status := in_a_child(run)) == -signal.SIGKILL:
        outcomes.append(path.read_bytes() == old)
        if not outcomes[-1]:
            assert payloads(path) == [b"before", f"key {MARKER}".encode(), b"after"]
            assert tapehead.verify(path).closed
        for left_over in path.parent.glob(".tapehead-*"):
            assert not (left_over.stat().st_size and holds(left_over, API_KEY))
            left_over.unlink()
        path.write_bytes(old)
    assert status == 0
    assert set(outcomes) == {True, False}
    assert outcomes == sorted(outcomes, reverse=True)


def test_the_new_tape_is_on_the_disk_before_it_takes_the_name(path, monkeypatch):
    steps = []
    for name in "fdatasync", "replace", "fsync":
        if not hasattr(os, name):
            pytest.skip("this system syncs with fcntl")
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda *args, name=name, real=real: (steps.append(name), real(*args))[1])
    scrub(path, [API_KEY])
    assert steps[-3:] == ["fdatasync", "replace", "fsync"]
