"""The index follows a tape that was changed behind its back, and reads no more than it must."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import tapehead
from tapehead.memory import Memory, frames
from tapehead.memory.home import MEMORIES
from tapehead.memory.index import database, rows
from tests.memory.conftest import injected, texts
from tests.memory.samples import assistant, claude, user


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
    added, real = [], rows.Rows._add
    monkeypatch.setattr(rows.Rows, "_add", lambda *args: (added.append(args[3]), real(*args))[1])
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


def vector_count(store):
    with closing(sqlite3.connect(store / "index" / "search.db")) as db:
        return db.execute("SELECT count(*) FROM items JOIN vectors USING (digest)").fetchone()[0]


def test_the_index_of_release_1_is_replaced_by_the_first_hook_and_keeps_its_embeddings(memory, store, warnings):
    shutil.copytree(Path(__file__).parents[2] / "release1" / "store" / "memory", store)
    with closing(sqlite3.connect(store / "index" / "search.db", isolation_level=None)) as db:
        db.execute("INSERT INTO vectors SELECT digest, 'a model', x'00' FROM items WHERE tape = 0")
        (count,) = db.execute("SELECT count(*) FROM vectors").fetchone()
    assert "cookies overflow" in injected(memory, "SessionStart")
    assert (memory.recall("redis", semantic=False)[0].id, warnings, vector_count(store)) == ("m1", [], count)
    assert b"search_content" not in (store / "index" / "search.db").read_bytes()


def test_the_index_of_another_python_serves_at_once_and_keeps_its_embeddings(memory, store, indexed, monkeypatch):
    memory.remember("walrus one"), memory.keep(claude("s1", user("walrus two")))
    before = memory.recall("walrus")
    with closing(sqlite3.connect(store / "index" / "search.db", isolation_level=None)) as db:
        db.execute("INSERT INTO vectors SELECT digest, 'a model', x'00' FROM items")
    monkeypatch.setattr(database, "_READER", 15)
    indexed.clear()
    assert "walrus one" in injected(memory, "UserPromptSubmit", prompt="walrus") and not indexed
    assert (memory.recall("walrus"), len(indexed), vector_count(store)) == (before, 2, 2)


def test_a_deleted_tapes_words_leave_the_file(memory, store):
    memory.keep(claude("s1", user("they agreed on the zebrafish"), user("..."), user("キャッシュ")))
    memory.keep(claude("s2", user("they agreed on the walrus")))
    assert len(memory.recall("agreed")) == 2 and b"ebrafish" in (store / "index" / "search.db").read_bytes()
    (store / "s1.tape").unlink()
    assert texts(memory.recall("agreed")) == ["they agreed on the walrus"]
    assert not any(b"ebrafish" in path.read_bytes() for path in (store / "index").iterdir())
    with closing(sqlite3.connect(store / "index" / "search.db")) as db:
        assert db.execute("SELECT count(*) FROM search").fetchone() == (1,)
        db.execute("INSERT INTO search (search) VALUES ('integrity-check')")


def test_the_index_holds_no_copy_of_a_transcript(memory, store):
    memory.keep(claude("s1", assistant("The herd swims north in spring")))
    assert texts(memory.recall("herd")) == ["The herd swims north in spring"]
    assert b"swims north" not in (store / "index" / "search.db").read_bytes()


def test_removing_the_index_leaves_a_users_copy_of_it(memory, store):
    memory.remember("walrus")
    shutil.copy(store / "index" / "search.db", store / "index" / "search.db.backup")
    database.remove_index(str(store))
    assert os.listdir(store / "index") == ["search.db.backup"]
