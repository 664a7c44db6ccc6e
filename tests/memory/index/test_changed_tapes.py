"""The index follows a tape that was changed behind its back, and reads no more than it must."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

import tapehead
from tapehead.memory import Memory, frames
from tapehead.memory.home import MEMORIES
from tapehead.memory.index import database, update
from tests.memory.conftest import injected, texts
from tests.memory.samples import claude, user


def add(path, *notes):
    """Each in a plain chunk of its own, and at a fixed time, so that copies can end in the same bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tapehead.open(path, "a", compression=None) as tape:
        for note in notes:
            frames.append(tape, frames.Remember("note", note), time=1_700_000_000)


def overwrite(path, data):
    """In place and with the old time, as `cp -p` or `rsync --inplace` can."""
    before = path.stat()
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture
def indexed(monkeypatch):
    """The text of each item that is added to the index."""
    added, real = [], update._Step._add
    monkeypatch.setattr(update._Step, "_add", lambda *args: (added.append(args[3]), real(*args))[1])
    return added


@pytest.fixture
def copies(store, tmp_path):
    add(store / MEMORIES, "walrus first")
    return store / MEMORIES, shutil.copy(store / MEMORIES, tmp_path / "copy.tape")


@pytest.mark.parametrize("more", [[], ["walrus more"]], ids=["the same size", "longer"])
@pytest.mark.parametrize("asking", ["recall", "prompt"])
def test_a_diverged_copy_that_has_the_same_last_frame(memory, copies, more, asking):
    path, copy = copies
    add(path, "walrus mine", "walrus last"), add(copy, "walrus hers", "walrus last")
    if more:
        add(copy, *more)
    assert "walrus mine" in texts(memory.recall("walrus"))
    overwrite(path, copy.read_bytes())
    found = (
        texts(memory.recall("walrus")) if asking == "recall" else injected(memory, "UserPromptSubmit", prompt="walrus")
    )
    assert "walrus hers" in found and "walrus mine" not in found


def test_a_change_within_one_tick_of_the_file_systems_clock(memory, copies, monkeypatch):
    from tapehead.engine import disk

    path, copy = copies
    add(path, "walrus mine"), add(copy, "walrus hers")
    monkeypatch.setattr(disk.metadata, "_TICK", 10**12)
    for module in disk, disk.metadata:
        monkeypatch.setattr(module, "stamp", lambda status: f"{status.st_ino}:{status.st_size}")
    assert texts(memory.recall("mine hers")) == ["walrus mine"]
    overwrite(path, copy.read_bytes())
    assert texts(memory.recall("mine hers")) == ["walrus hers"]


def test_the_prompt_hook_needs_no_write_lock_after_a_remember(memory, store, monkeypatch):
    monkeypatch.setattr("tapehead.engine.disk.metadata._TICK", 10**12)
    memory.remember("walrus one")
    with closing(sqlite3.connect(store / "index" / "search.db", isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        assert "walrus one" in injected(memory, "UserPromptSubmit", prompt="walrus")


@pytest.mark.parametrize("change", ["overwritten", "cut", "grown"])
def test_the_prompt_hook_injects_only_what_is_still_on_a_transcript(memory, store, change):
    memory.keep(claude("s1", user("the first request")))
    older = (store / "s1.tape").read_bytes()
    memory.keep(claude("s1", user("the first request"), user("feed the walrus")))
    assert "feed the walrus" in injected(memory, "UserPromptSubmit", prompt="walrus")
    if change == "grown":
        with tapehead.open(store / "s1.tape", "a") as tape:
            tape.append(b"more")
    elif change == "cut":
        os.truncate(store / "s1.tape", len(older))
    else:
        with open(Memory("elsewhere").keep(claude("s1", user("something else"))), "rb") as other:
            overwrite(store / "s1.tape", other.read())
    assert ("feed the walrus" in injected(memory, "UserPromptSubmit", prompt="walrus")) == (change == "grown")


def test_a_store_that_is_touched_or_copied_is_not_indexed_again(memory, store, tmp_path, indexed):
    memory.remember("walrus one"), memory.keep(claude("s1", user("walrus two")))
    os.utime(store / MEMORIES), os.chmod(store / "s1.tape", 0o600)
    assert len(memory.recall("walrus")) == 2
    assert len(Memory(shutil.copytree(store, tmp_path / "moved")).recall("walrus")) == 2
    assert indexed == ["walrus one", "walrus two"]


def test_damage_comes_and_goes_and_costs_an_append_nothing(memory, store, warnings, indexed):
    add(path := store / MEMORIES, "walrus one", "walrus two", "x" * 20_000, "walrus three")
    assert (len(memory.recall("walrus")), warnings) == (3, [])
    overwrite(path, path.read_bytes().replace(b"walrus two", b"walrus tw0"))
    assert texts(memory.recall("walrus")) == ["walrus three", "walrus one"]
    indexed.clear()
    memory.remember("walrus four")
    assert (len(memory.recall("walrus")), indexed) == (3, ["walrus four"])
    assert ["frame 1 is damaged" in warning for warning in warnings] == [True, True]
    overwrite(path, path.read_bytes().replace(b"walrus tw0", b"walrus two"))
    add(path, "walrus five")
    assert (len(memory.recall("walrus")), len(warnings)) == (5, 2)


def as_release_1_left_it(store):
    with closing(sqlite3.connect(store / "index" / "search.db", isolation_level=None)) as db:
        for name in database._COLUMNS_SINCE_RELEASE_1:
            db.execute(f"ALTER TABLE tapes DROP COLUMN {name}")
        for id, name in db.execute("SELECT id, name FROM tapes").fetchall():
            status = (store / name.decode()).stat()
            stamp = f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"
            db.execute("UPDATE tapes SET stamp = ? WHERE id = ?", (stamp, id))
        db.executescript(
            """ALTER TABLE tapes ADD COLUMN label TEXT; ALTER TABLE tapes ADD COLUMN anchor INTEGER;
            UPDATE tapes SET label = 'id', anchor = 1; PRAGMA user_version = 1;
            INSERT INTO vectors SELECT digest, 'a model', x'00' FROM items"""
        )


def test_the_index_of_release_1_serves_at_once_and_keeps_its_embeddings(memory, store, warnings, indexed):
    memory.remember("walrus one"), memory.keep(claude("s1", user("walrus two")))
    before = memory.recall("walrus")
    as_release_1_left_it(store)
    indexed.clear()
    shown = injected(memory, "UserPromptSubmit", prompt="walrus")
    assert "walrus one" in shown and "walrus two" in shown and not indexed
    assert (memory.recall("walrus"), warnings, len(indexed)) == (before, [], 2)
    with closing(sqlite3.connect(store / "index" / "search.db")) as db:
        assert db.execute("SELECT count(*) FROM items JOIN vectors USING (digest)").fetchone() == (2,)


def test_removing_the_index_leaves_a_users_copy_of_it(memory, store):
    memory.remember("walrus")
    shutil.copy(store / "index" / "search.db", store / "index" / "search.db.backup")
    database.remove_index(str(store))
    assert os.listdir(store / "index") == ["search.db.backup"]
