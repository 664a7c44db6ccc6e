"""Nothing whole is voided in silence."""

import os
import warnings

import pytest

import tapehead
from tests.engine.helpers import flip, numbered, payloads


@pytest.fixture
def cut_and_flipped(record, path):
    """A closed tape that has lost the one mark that vouched for it, and has a bad bit near its start."""
    record(numbered(3000, 200), compression=None, sync_interval=None, parity=False)
    os.truncate(path, path.stat().st_size - 10)
    flip(path, 6000)
    return tapehead.verify(path).torn.frames


def test_opening_warns_with_the_count_and_everything_says_so_afterwards(path, cut_and_flipped):
    count = cut_and_flipped
    assert count > 2950 and tapehead.verify(path).voided == 0
    with pytest.warns(tapehead.VoidedFramesWarning, match=f"{count:,} whole frames.*salvage --voids") as caught:
        tapehead.open(path, "a").close()
    assert [warning.filename for warning in caught] == [__file__]
    assert tapehead.verify(path).voided == tapehead.recover(path).voided == count
    result = tapehead.salvage(path, path.with_name("saved.tape"), voids=True)
    assert result.voided == result.void_frames == count
    with tapehead.open(path) as tape:
        assert [void.frames for void in tape.voids()] == [count]


def test_recover_counts_a_void_far_from_the_end(record, path, cut_and_flipped):
    with pytest.warns(tapehead.VoidedFramesWarning):
        record(numbered(3000, 1000), compression=None)
    report = tapehead.recover(path)
    assert report.checked_from > 1_000_000 and report.voided == cut_and_flipped


def test_an_unfinished_chunk_is_closed_without_a_warning(path):
    with tapehead.open(path, "x") as tape:
        tape.append(os.urandom(200))
        end = tape.size
    os.truncate(path, end - 1)
    with warnings.catch_warnings(action="error"), tapehead.open(path, "a") as tape:
        assert tape.repaired and not tape.may_have_lost(tape[-1])


def test_a_zeroed_end_may_have_held_frames_and_a_copy_knows_it(record, path):
    record(numbered(100, 200))
    with open(path, "r+b") as file:
        file.seek(-4096, os.SEEK_END)
        file.write(bytes(4096))
    with tapehead.open(path) as tape:
        assert tape.torn.frames == 0 and tape.may_have_lost()
    torn_copy = tapehead.salvage(path, path.with_name("torn.tape")).path
    tapehead.recover(path)
    for each in (path, torn_copy, tapehead.salvage(path, path.with_name("copy.tape")).path):
        with tapehead.open(each) as tape:
            assert tape.may_have_lost(tape[-1]) and not tape.may_have_lost()


@pytest.mark.parametrize("cut", [0, 50])
def test_tapes_joined_by_cat_are_named_and_salvaged(tmp_path, path, cut):
    parts = []
    for name in "abc":
        with tapehead.open(tmp_path / name, "x", compression=None) as tape:
            tape.append(name.encode())
            tape.append(parts[0] if parts else bytes(100))  # a tape inside a payload is no further tape
        parts.append((tmp_path / name).read_bytes())
    first = parts[0][: len(parts[0]) - cut]
    path.write_bytes(first + parts[1] + parts[2])
    offsets = [len(first), len(first) + len(parts[1])]
    assert tapehead.verify(path).other_tapes == offsets
    with pytest.warns(tapehead.VoidedFramesWarning, match=f"2 other tapes from byte {offsets[0]} on"):
        assert tapehead.recover(path).other_tapes == offsets
    result = tapehead.salvage(path, tmp_path / "saved.tape", voids=True)
    assert result.other_tapes == offsets
    assert payloads(result.voids_path) == [b"b", parts[0], b"c", parts[0]]
