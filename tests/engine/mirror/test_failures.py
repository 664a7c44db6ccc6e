"""Killed agents, and an S3 server whose requests fail."""

from unittest import mock

import pytest

import tapehead
from tapehead.engine import remote
from tapehead.engine.mirror import open_objects
from tapehead.session import Session
from tests.engine.mirror import rounds
from tests.engine.mirror.support import payloads
from tests.session.speak import assistant


def test_no_effect_happens_twice_and_no_synced_frame_is_lost(mirror, tmp_path, faults):
    on_s3 = "://" in mirror
    seen = rounds.run(mirror, tmp_path, 3 if on_s3 else 6, faults if on_s3 else None)
    assert seen["killed"] and seen["effects"] and seen["synced"]


@pytest.fixture
def impatient(s3, monkeypatch):
    """Only tapehead repeats requests, and with no pause."""
    import fsspec

    options = {"retries": {"total_max_attempts": 1}}
    monkeypatch.setitem(fsspec.config.conf["s3"], "config_kwargs", options)
    monkeypatch.setattr("s3fs.S3FileSystem.read_timeout", rounds.READ_TIMEOUT)
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    monkeypatch.setattr(remote, "_RETRY_PAUSES", (0,) * 4)
    return s3


@pytest.mark.parametrize("fault", ["503", "landed, 503", "timeout"])
def test_a_put_that_fails_is_repeated_and_one_that_landed_is_recognised(impatient, faults, fault):
    with tapehead.open("run.tape", "a", mirror=impatient, durability="sync") as tape:
        faults.next = [fault, "503"]
        tape.append(b"once")
        assert not faults.next and payloads(f"{impatient}/run.tape") == [b"once"]


def test_a_put_whose_answer_does_not_come_is_given_up_and_repeated(s3, faults, monkeypatch):
    with tapehead.open("run.tape", "a", mirror=s3, durability="sync") as tape:
        monkeypatch.setattr("tapehead.engine.mirror.objects._S3_REQUEST_SECONDS_MAX", rounds.READ_TIMEOUT)
        with mock.patch.object(remote, "_is_passing", wraps=remote._is_passing) as judged:
            faults.next = ["timeout"]
            tape.append(b"once")
        assert "FSTimeoutError" in [type(call.args[0]).__name__ for call in judged.mock_calls]
        assert payloads(f"{s3}/run.tape") == [b"once"]


def test_a_read_whose_answer_does_not_come_is_given_up_and_repeated(s3, faults, monkeypatch):
    store = open_objects(s3)
    store.create("key", b"once")
    monkeypatch.setattr("tapehead.engine.mirror.objects._S3_REQUEST_SECONDS_MAX", rounds.READ_TIMEOUT)
    with mock.patch.object(remote, "_is_passing", wraps=remote._is_passing) as judged:
        faults.next = ["timeout"]
        assert store.read("key") == b"once"
    assert "FSTimeoutError" in [type(call.args[0]).__name__ for call in judged.mock_calls]


def test_no_tool_runs_while_the_mirror_is_unreachable(impatient, faults):
    session = Session("run.tape", "openai", mirror=impatient)
    session.add(assistant("openai", calls=["refund"]))
    faults.next = ["503"] * 5
    with pytest.raises(tapehead.WriterFailedError, match="the mirror s3://"), session:
        session.dispatch("refund")
    assert not faults.next and tapehead.verify("run.tape").status == "intact"
