"""`mirror=` on a writer, a Store and a Session."""

import errno
import fcntl
import os
import shutil
import threading
from pathlib import Path

import pytest

import tapehead
from tapehead import DamagedTapeError, Store, TapeDivergedError, TapeError, TapeWarning, WriterFailedError
from tapehead.engine import remote
from tapehead.engine.mirror import copy, objects
from tapehead.scrub import scrub
from tapehead.session import CallStateError, Session, SessionError
from tests.engine.mirror.support import contents, flip, payloads, statuses, write
from tests.session.speak import assistant, user

A, B = Path("a/run.tape"), Path("b/run.tape")


@pytest.fixture(autouse=True)
def _two_machines(_in_an_empty_folder):
    A.parent.mkdir()
    B.parent.mkdir()


def test_a_synced_frame_outlives_its_disk_and_a_closed_tape_comes_back_byte_for_byte(mirror):
    with tapehead.open(A, "a", mirror=mirror) as tape:
        tape.append(b"one")
        tape.sync()
        tape.append(b"two")
        assert payloads(f"{mirror}/run.tape") == [b"one"]
    with tapehead.open("empty/disk/run.tape", "a", mirror=mirror) as tape:
        assert tape.was_closed and list(tape.payloads()) == [b"one", b"two"]
    assert Path("empty/disk/run.tape").read_bytes() == A.read_bytes()
    with pytest.raises(FileExistsError):
        tapehead.open(B, "x", mirror=mirror)


def test_at_sync_durability_each_thread_s_append_is_in_the_mirror_when_it_returns(folder):
    missing = []

    def work(name):
        for count in range(10):
            tape.append(payload := b"%d %d" % (name, count))
            missing.extend({payload} - set(payloads(f"{folder}/run.tape")))

    with tapehead.open(A, "a", mirror=folder, durability="sync") as tape:
        threads = [threading.Thread(target=work, args=(name,)) for name in range(3)]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
    assert not missing and len(payloads(f"{folder}/run.tape")) == 30


def test_the_second_of_two_writers_diverges_and_later_goes_on_from_the_mirror(mirror):
    write(A, b"shared", mirror=mirror)
    loser = tapehead.open(B, "a", mirror=mirror)
    write(A, b"winner", mirror=mirror)
    loser.append(b"loser")
    for call in (loser.sync, lambda: loser.append(b"more"), loser.close):
        with pytest.raises(TapeDivergedError, match="another writer"):
            call()
    with pytest.warns(TapeWarning, match="diverged"):
        write(B, b"next", mirror=mirror)
    assert payloads(f"{mirror}/run.tape") == payloads(B) == [b"shared", b"winner", b"next"]
    assert [payloads(path) for path in B.parent.glob("run~diverged*.tape")] == [[b"shared", b"loser"]]
    assert Store(B.parent).keys() == ["run"]


@pytest.mark.parametrize("passed_by", ["merge", "rm", "replace"])
def test_a_writer_that_slept_cannot_use_a_freed_name(mirror, passed_by, monkeypatch):
    monkeypatch.setattr(copy, "SMALL_STRETCHES_MAX", 2)
    write(A, b"a long secret", mirror=mirror)
    sleeper = tapehead.open(B, "a", mirror=mirror, compression=None)
    for size in (500, 5000):
        write(A, b"x" * size, mirror=mirror)
    if passed_by == "rm":
        tapehead.rm(A, mirror=mirror)
    if passed_by == "replace":
        scrub(A, ["a long secret"])
        assert statuses(tapehead.push(A, mirror, replace=True)) == ["done"]
    before = contents(mirror)
    assert "run.tape/000000000003.part" not in before
    sleeper.append(b"late")
    with pytest.raises(TapeDivergedError):
        sleeper.close()
    assert contents(mirror) == before


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("end", ["mark", "half a chunk", "junk", "cut", "flipped", "flipped label", "empty", "new"])
def test_opening_mends_a_local_file_that_has_no_frames_of_its_own(folder, end):
    with tapehead.open(A, "a", mirror=folder, compression=None) as tape:
        tape.append(b"first")
        tape.sync()
        marked = A.read_bytes()
        tape.append(b"never synced")
        B.write_bytes(A.read_bytes()[:-3] if end == "half a chunk" else marked)
        shutil.copytree(folder, "then")
    os.remove(A)
    write(A, b"second", mirror="then")
    whole = A.read_bytes()
    if end in ("junk", "cut", "flipped", "flipped label", "empty"):
        B.write_bytes({"junk": marked + b"?" * 900, "cut": whole[:-50], "empty": b""}.get(end, whole))
    if end.startswith("flipped"):
        flip(B, b"second" if end == "flipped" else whole[18:34])
    if end == "new":
        os.remove(B)
        write(B)
    with tapehead.open(B, "a", mirror="then") as tape:
        assert not tape.repaired
    assert B.read_bytes() == whole and os.listdir(B.parent) == ["run.tape"]


def test_opening_heals_old_bytes_and_ships_the_frames_after_them(folder):
    write(A, b"first", mirror=folder)
    write(A, b"second")
    flip(A, b"first")
    with tapehead.open(A, "a", mirror=folder):
        assert payloads(f"{folder}/run.tape") == payloads(A) == [b"first", b"second"]


def test_damage_is_neither_shipped_nor_merged_over_good_bytes(folder, monkeypatch):
    monkeypatch.setattr(copy, "SMALL_STRETCHES_MAX", 2)
    tape = tapehead.open(A, "a", mirror=folder, compression=None)
    for payload in (b"first", b"second", b"x" * 900, b"y" * 2000):
        tape.append(payload)
        tape.sync()
        if payload == b"first":
            flip(A, payload)
    tape.append(b"unshipped")
    flip(A, b"unshipped")
    with pytest.raises(WriterFailedError, match="cannot be shipped"):
        tape.close()
    assert payloads(f"{folder}/run.tape") == [b"first", b"second", b"x" * 900, b"y" * 2000]


def test_a_damaged_mirror_stops_a_writer_that_needs_it(folder):
    write(A, b"first", mirror=folder)
    flip(f"{folder}/run.tape/000000000001.part", b"first")
    with pytest.raises(DamagedTapeError, match=r"000000000001.part is damaged"):
        tapehead.open(B, "a", mirror=folder)


def test_a_mirror_that_was_emptied_is_no_lock_until_the_tape_is_opened_again(folder):
    tape = tapehead.open(A, "a", mirror=folder, durability="sync")
    tape.append(b"first")
    shutil.rmtree(folder)
    with pytest.raises(WriterFailedError, match="has lost"), tape:
        tape.append(b"second")
    write(A, b"third", mirror=folder)
    assert payloads(f"{folder}/run.tape") == [b"first", b"second", b"third"]


@pytest.mark.parametrize("code", [errno.EIO, errno.ETIMEDOUT])
def test_a_mirror_that_fails_ends_the_writer_and_leaves_the_tape_whole(folder, monkeypatch, code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    tape = tapehead.open(A, "a", mirror=folder)
    tape.append(b"kept")
    with monkeypatch.context() as patch, pytest.raises(WriterFailedError, match=r"the mirror .* failed") as failure:
        patch.setattr(objects.Folder, "create", fail)
        tape.close()
    assert type(failure.value) is WriterFailedError and tapehead.verify(A).status == "intact"
    write(A, mirror=folder)
    assert payloads(f"{folder}/run.tape") == [b"kept"]


def test_a_local_sync_that_times_out_ends_a_writer_with_a_mirror(folder, monkeypatch):
    def fail(*_):
        raise OSError(errno.ETIMEDOUT, os.strerror(errno.ETIMEDOUT))

    tape = tapehead.open(A, "a", mirror=folder)
    tape.append(b"unsure")
    with monkeypatch.context() as patch, pytest.raises(WriterFailedError, match="timed out"):
        patch.setattr(*((os, "fdatasync") if hasattr(os, "fdatasync") else (fcntl, "fcntl")), fail)
        tape.sync()
    with pytest.raises(WriterFailedError):
        tape.close()
    assert tape.synced == 0


def test_a_wrong_mode_is_refused_with_a_mirror_too(folder):
    with pytest.raises(ValueError, match="mode"):
        tapehead.Writer(write(A, b"one"), "w", mirror=folder).close()


def test_a_signal_handler_may_close_a_writer_that_is_shipping_its_closing_mark(folder, monkeypatch):
    tape, create = tapehead.open(A, "a", mirror=folder), objects.Folder.create
    tape.append(b"kept")

    def interrupted(self, key, data):
        if not tape.writing:
            tape.close()  # as a handler would, on the thread that is already inside close()
        return create(self, key, data)

    monkeypatch.setattr(objects.Folder, "create", interrupted)
    closer = threading.Thread(target=tape.close, daemon=True)
    closer.start()
    closer.join(20)
    assert not closer.is_alive() and tape.closed
    assert Path(tapehead.pull(folder, "b")[0].path).read_bytes() == A.read_bytes()


def test_a_scrubbed_tape_is_not_set_aside_for_its_old_bytes(folder):
    write(A, b"a long secret", mirror=folder)
    scrub(A, ["a long secret"])
    with pytest.raises(TapeDivergedError, match="push --replace"):
        tapehead.open(A, "a", mirror=folder)


def test_only_a_store_that_can_be_a_lock_is_taken(s3, monkeypatch):
    with pytest.raises(TapeError, match="memory is not known to create"):
        tapehead.open(A, "a", mirror="memory://tapes")
    system, _ = remote.filesystem(s3)
    call = system.call_s3
    monkeypatch.setattr(system, "call_s3", lambda method, IfNoneMatch=None, **rest: call(method, **rest))
    with pytest.raises(TapeError, match="If-None-Match"):
        tapehead.open(A, "a", mirror=s3)
    assert not A.exists()


def test_a_sync_costs_two_requests_and_a_merge_one_more(s3, bucket):
    costs = []
    with tapehead.open(A, "a", mirror=s3) as tape:
        for _ in range(30):
            tape.append(b"frame")
            bucket.requests.clear()
            tape.sync()
            costs.append(len(bucket.requests))
    assert sorted(costs) == [2] * 29 + [3]


def test_a_store_has_its_mirror_s_tapes(mirror):
    keys = ["user/42", "я" * 46]
    for key in keys:
        with Store("a", mirror=mirror).open(key, "a") as tape:
            tape.append(b"hello")
    other = Store("other", mirror=mirror)
    assert other.keys() == keys and keys[0] in other and "absent" not in other
    with other.open(keys[0]) as tape:
        assert list(tape.payloads()) == [b"hello"]
    assert other.delete(keys[0]) and other.keys() == keys[1:] and not other.delete(keys[0])
    with pytest.warns(TapeWarning, match="removed from the mirror"), pytest.raises(FileNotFoundError):
        Store("a", mirror=mirror).open(keys[0])


def states(session):
    return {call.id: call.state for call in session.calls()}


def test_a_session_resumes_on_another_machine_and_only_one_machine_runs_a_tool(mirror):
    with pytest.raises(SessionError, match="needs dialect"):
        Session(B, mirror=mirror)
    first = Session(A, "openai", mirror=mirror)
    first.add(user("Refund it"))
    first.add(assistant("openai", calls=["refund", "mail"]))
    first.dispatch("refund")
    with Session(B, mirror=mirror) as second:
        assert states(second) == {"refund": "unknown", "mail": "not_run"}
        second.dispatch("mail")
        second.add(assistant("openai", calls=["later"]))
    with pytest.raises(TapeDivergedError):
        first.dispatch("mail")
    with pytest.raises(TapeDivergedError):
        first.close()
    with pytest.warns(TapeWarning, match="diverged"):
        tapehead.open(A, "a", mirror=mirror).close()  # as if it had crashed before it could mend
    with Session(A, mirror=mirror) as again:
        assert states(again) == dict.fromkeys(["refund", "mail", "later"], "unknown")
    with Session("c/run.tape", readonly=True, mirror=mirror) as reader:
        assert states(reader)["later"] == "unknown"


def test_a_session_in_a_store_uses_the_store_s_mirror(folder):
    Session.in_store(Store("a", mirror=folder), "я" * 46, "openai").close()
    with Session.in_store(Store("b", mirror=folder), "я" * 46) as session:
        assert session.dialect == "openai"


def test_a_restored_session_trusts_no_open_call():
    with Session(A, "openai") as session:
        session.add(assistant("openai", calls=["mended", "answered"]))
        session.result("answered", "fine")
        session.mend()
        session.compact(user("Summary"), session.add(user("Go on")))
        session.add(assistant("openai", calls=["deferred", "requested"]), defer=["deferred"])
    Session(A, restored=True).close()
    with Session(A) as session:
        assert states(session) == {"answered": "returned"} | dict.fromkeys(
            ["mended", "deferred", "requested"], "unknown"
        )
        for name in ("mended", "deferred", "requested"):
            with pytest.raises(CallStateError):
                session.dispatch(name)
