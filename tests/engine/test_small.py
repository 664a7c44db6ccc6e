"""A small tape takes shortcuts past the parser, which must change no answer."""

import os
from unittest import mock

import pytest

import tapehead
from tapehead.engine import columns_of, read_small, select, small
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
    length, _, frames = read_small(str(path), select(kinds, 5, None, False))
    found, _ = columns_of(frames)
    assert (length, len(reads)) == (60, 1)
    for name in ("seqs", "times", "kinds", "data"):
        assert getattr(found, name) == b"".join(getattr(part, name) for part in parts)


def test_an_empty_tape_has_empty_columns(record):
    length, _, frames = read_small(str(record([])), ALL)
    found, counts = columns_of(frames)
    assert (length, counts, found.seqs, found.data) == (0, (0,), b"", b"")


@pytest.mark.parametrize("size", [3, 100_000])
def test_the_columns_of_several_tapes_are_joined(tmp_path, size):
    tapes = {"a": [b"x" * size, b""], "bb": [], "ccc": [b"yz"]}
    for kind, data in tapes.items():
        with tapehead.open(tmp_path / kind, "x") as tape:
            tape.extend(data, kind=kind, time=len(kind))
    found, counts = columns_of(*(read_small(str(tmp_path / kind), ALL).frames for kind in tapes))
    assert (counts, found.kinds, found.data) == ((2, 0, 1), b"aaccc", b"x" * size + b"yz")
    numbers = found.seqs, found.times, found.kind_offsets, found.data_offsets
    assert [memoryview(each).cast("q").tolist() for each in numbers] == [
        [0, 1, 0],
        [10**6, 10**6, 3 * 10**6],
        [0, 1, 2, 5],
        [0, size, size, size + 2],
    ]


def test_small_columns_leave_anything_unusual_to_a_reader(record, path):
    def is_left():
        left = read_small(str(path), ALL) is None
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
    record([bytes(small._QUERIED_RAW_MAX)], dedup=False)
    assert is_left()
    path.write_text("{}\n")
    assert is_left()
    assert read_small(str(path.parent), ALL) is None


@CODECS
@pytest.mark.parametrize("segment_size", [20, 10_000], ids=["seals", "no seal"])
def test_no_flipped_bit_or_cut_tells_the_shortcuts_from_the_parser(record, compression, segment_size):
    path = record(numbered(3, 10), compression=compression, segment_size=segment_size)
    whole = path.read_bytes()
    for offset in range(0, len(whole), 3):
        for harm in (flip, os.truncate):
            path.write_bytes(whole)
            harm(path, offset)
            with mock.patch.object(small, "SIZE_MAX", -1):
                expected = describe(path)
            assert describe(path) == expected
            assert (read_small(str(path), ALL) is not None) == (expected["status"] == "intact")


def test_the_shortcut_finds_the_parser_s_end_wherever_a_writer_stopped(record):
    path = record(numbered(6, 10), segment_size=20, durability="sync")
    for size in range(path.stat().st_size, 100, -1):
        os.truncate(path, size)
        with tapehead.open(path) as short, mock.patch.object(small, "SIZE_MAX", -1), tapehead.open(path) as parsed:
            assert short._tail == parsed._tail, size
