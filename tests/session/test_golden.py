"""Tapes of format version 1 read the same for ever, and are still what a Session writes."""

import json
from pathlib import Path

import pytest

from tapehead.session import Session, frames
from tests.session import golden
from tests.session.speak import assistant, states, user

SPEC = Path(__file__).parents[2] / "spec"


def expected(dialect):
    return json.loads((SPEC / "golden" / "sessions" / f"{dialect}.json").read_text())


def test_a_golden_tape_reads_as_expected(dialect):
    assert golden.read(SPEC / "golden" / "sessions" / f"{dialect}.tape") == expected(dialect)


def test_the_same_steps_write_the_same_frames(path, dialect):
    golden.record(path, dialect)
    assert golden.read(path) == expected(dialect)


def test_a_late_response_and_a_rerun_read_and_are_written_as_expected(path):
    golden.record_late(path)
    assert golden.read(SPEC / "golden" / "sessions" / "late.tape") == golden.read(path) == expected("late")


def test_every_kind_is_in_them_and_every_field_in_the_spec(dialect):
    written, spec = expected(dialect)["frames"], (SPEC / "sessions.md").read_text()
    assert {frame["kind"] for frame in written} == frames.OWN_KINDS
    names = frames.OWN_KINDS | {field for frame in written for field in frame["data"]}
    assert [name for name in names if f"`{name}`" not in spec] == []


def test_unknown_fields_and_kinds_are_passed_over(s):
    s.tape.append_json({"dialect": s.dialect, "message": user("hi"), "newer": 1}, kind="session.message")
    s.tape.append(b"\xff", kind="session.newer")
    assert s.context().messages == [user("hi")]


@pytest.mark.filterwarnings("ignore:.*the context lacks")
def test_a_frame_that_is_not_as_specified_counts_as_lost(s, path):
    s.add(assistant(s.dialect, None, "a"))
    for kind in sorted(frames.OWN_KINDS):
        for data in (b"\xff", b"[]", b'{"to": 999, "keep_from": 999, "states": 1}'):
            s.tape.append(data, kind=kind)
    with Session(path, readonly=True) as reader:
        assert states(reader) == ["unknown"] and reader.context() == s.context()
