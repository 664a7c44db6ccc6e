"""A small tape takes shortcuts past the parser, which must change no answer."""

import os
from unittest import mock

import pytest

import tapehead
from tapehead.engine import columns, select, small, small_columns
from tests.engine.helpers import count_reads, flip, numbered, payloads
from tests.engine.test_references import compactions, with_references
from tests.proof.reading import describe

CODECS = pytest.mark.parametrize("compression", ["zstd", None])
ALL = select(None, None, None, False)


@CODECS
def test_opening_and_reading_take_one_read_each_and_no_parser(record, compression, monkeypatch):
    path = record(data := numbered(40, 300), compression=compression)
    reads = count_reads(monkeypatch)
    monkeypatch.setattr("tapehead.engine.scan.Parser.__init__", None)
    assert payloads(path) == data
    assert reads == [path.stat().st_size] * 2


@CODECS
@pytest.mark.parametrize("kinds", [None, "b", "absent"])
def test_small_columns_are_a_reader_s_from_one_read(path, compression, kinds, monkeypatch):
    with tapehead.open(path, "x", compression=compression, segment_size=2000) as tape:
        for number, data in enumerate(numbered(60, 200)):
            tape.append(data, kind="ab"[number % 3 == 0], time=number)
        parts = list(tape.columns(kinds=kinds, since=5))
    reads = count_reads(monkeypatch)
    length, found = small_columns(str(path), select(kinds, 5, None, False))
    assert (length, len(reads)) == (60, 1)
    for name in ("seqs", "times", "kinds", "data"):
        assert getattr(found, name) == b"".join(getattr(part, name) for part in parts)


def test_an_empty_tape_has_empty_columns(record):
    length, found = small_columns(str(record([])), ALL)
    assert (length, found.seqs, found.data) == (0, b"", b"")


def test_small_columns_leave_anything_unusual_to_a_reader(record, path):
    def is_left():
        left = small_columns(str(path), ALL) is None
        path.unlink()
        return left

    record(numbered(5))
    assert not is_left()
    os.truncate(record(numbered(5)), path.stat().st_size - 60)
    assert is_left()
    os.truncate(record(numbered(5)), path.stat().st_size - 60)
    record([b"after a void"])
    assert is_left()
    assert with_references(record(compactions(2))) and is_left()
    record([b"compressed"]), record([b"plain"], compression=None)
    assert is_left()
    record([bytes(columns._RAW_MAX)], dedup=False)
    assert is_left()
    path.write_text("{}\n")
    assert is_left()
    assert small_columns(str(path.parent), ALL) is None


@CODECS
def test_no_flipped_bit_or_cut_tells_the_shortcuts_from_the_parser(record, compression):
    path = record(numbered(3, 10), compression=compression)
    whole = path.read_bytes()
    for offset in range(0, len(whole), 3):
        for harm in (flip, os.truncate):
            path.write_bytes(whole)
            harm(path, offset)
            with mock.patch.object(small, "SIZE_MAX", -1):
                expected = describe(path)
            assert describe(path) == expected
            assert (small_columns(str(path), ALL) is not None) == (expected["status"] == "intact")
