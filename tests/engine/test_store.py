import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tapehead

KEYS = ["a", "A", "../x", "a/b", ".", "..", "-rf", "%41", "é", "e\u0301", "\0", "\ud800", "a~b", "a.tape"]
KEYS += ["k" * 1000, "k" * 999 + "j", "缓" * 1000]


def test_every_key_has_a_tape_of_its_own_inside_the_folder(tmp_path):
    store = tapehead.Store(tmp_path / "new" / "store")
    assert store.keys() == []
    for i, key in enumerate(KEYS):
        with store.open(key, "x") as tape:
            tape.append(b"%d" % i)
    assert store.keys() == sorted(KEYS)
    assert len({name.casefold() for name in os.listdir(store.root)}) == len(KEYS)
    for i, key in enumerate(KEYS):
        with store.open(key) as tape:
            assert tape[0].data == b"%d" % i
        assert (store.delete(key), store.delete(key), key in store) == (True, False, False)
    assert os.listdir(store.root) == []


@given(st.text(min_size=1, max_size=300))
def test_a_key_s_file_name_is_safe_everywhere(key):
    path = tapehead.Store("/store").path(key)
    assert str(path.parent) == "/store"
    assert path.name.isascii() and path.name == path.name.lower() and len(path.name) < 256
    assert path.name[0] not in ".-"


def test_other_files_are_no_keys(tmp_path):
    for name in ("notes.txt", "Upper.tape", "%zz.tape", "%ff.tape", "long~0.tape", ".tape"):
        (tmp_path / name).write_bytes(b"junk")
    assert tapehead.Store(tmp_path).keys() == []


def test_a_tape_with_a_writer_is_not_deleted(tmp_path):
    store = tapehead.Store(tmp_path)
    with store.open("a", "a"), pytest.raises(tapehead.TapeLockedError):
        store.delete("a")
    assert store.keys() == ["a"]


@pytest.mark.parametrize(("key", "error"), [("", ValueError), (b"a", TypeError)])
def test_a_bad_key(tmp_path, key, error):
    with pytest.raises(error, match="key"):
        tapehead.Store(tmp_path).path(key)
