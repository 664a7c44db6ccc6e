import os
import shutil

import pytest

import tapehead
from tests.engine.helpers import flip, numbered


def bookmark_of(path):
    with tapehead.open(path) as tape:
        return tapehead.Bookmark.from_bytes(bytes(tape.bookmark()))


def holds(path, bookmark):
    with tapehead.open(path) as tape:
        return tape.holds(bookmark)


@pytest.mark.parametrize("count", [0, 1, 500])
def test_a_tape_that_has_only_grown_holds_every_bookmark(record, path, count):
    with tapehead.open(path, "x", segment_size=2000, durability="buffered") as tape:
        tape.extend(numbered(count, 100))
        bookmarks = [tape.bookmark(), bookmark_of(path)]
        tape.append(b"more")
        assert all(map(tape.holds, bookmarks))
    bookmarks.append(bookmark_of(path))
    os.truncate(path, path.stat().st_size - 5)
    record(numbered(50, 100))
    assert [bookmark.frames for bookmark in bookmarks] == [count, count, count + 1]
    assert all(holds(path, bookmark) for bookmark in bookmarks)


def test_another_tape_with_the_same_frames_does_not(record, path):
    bookmark = bookmark_of(record([b"a"]))
    with tapehead.open(path) as before:
        path.unlink()
        assert not holds(record([b"a"]), bookmark) and not before.holds(bookmark)


@pytest.mark.parametrize("compression", ["zstd", None])
def test_a_diverged_copy_does_not_even_if_it_ends_alike(record, path, compression):
    copy = shutil.copyfile(record([b"shared"]), path.with_name("copy.tape"))
    for each, data in ((path, b"ours"), (copy, b"else")):
        with tapehead.open(each, "a", compression=compression) as tape:
            tape.append(data, time=0)
            tape.append(b"the same end", time=1)
    assert path.stat().st_size == copy.stat().st_size
    assert not holds(copy, bookmark_of(path))


def test_a_cut_tape_does_not_however_it_grows_again(record, path):
    size = record([b"a"]).stat().st_size
    bookmark = bookmark_of(record([b"b"]))
    os.truncate(path, size)
    assert not holds(path, bookmark)
    assert not holds(record([b"b", b"c"]), bookmark)


@pytest.mark.filterwarnings("ignore::tapehead.VoidedFramesWarning")
def test_a_voided_frame_does_not_though_its_bytes_are_still_there(record, path):
    record(numbered(300, 400), compression=None, sync_interval=None, parity=False)
    bookmark = bookmark_of(path)
    os.truncate(path, path.stat().st_size - 41)
    flip(path, 100)
    assert not holds(record(numbered(400)), bookmark)


@pytest.mark.parametrize("data", [b"", b"[]", b'{"frames": 1}', b"\xff"])
def test_other_bytes_are_no_bookmark(data):
    with pytest.raises(ValueError, match="no bookmark"):
        tapehead.Bookmark.from_bytes(data)
