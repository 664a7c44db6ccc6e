"""The index is a cache, and the tapes are the truth."""

import errno
import fcntl
import os
import random
import sqlite3
import subprocess
import sys
import time

import pytest

import tapehead
from tapehead.memory import purge
from tapehead.memory.home import MEMORIES
from tapehead.memory.index import database, update
from tests.cli.conftest import damaged, torn
from tests.memory.conftest import injected, texts
from tests.memory.samples import claude, user

LOOP = """
import os, sys
from tapehead.memory import Memory
memory, name = Memory(on_warning=lambda text: None), sys.argv[1]
for n in range(int(sys.argv[2])):
    item = memory.remember(f"note w{name}x{n}")
    os.write(1, f"{item.id} {item.text}\\n".encode())
    if int(name) % 2 and item not in memory.recall(f"w{name}x{n}", limit=10_000):
        sys.exit(f"{item.id} was not found")
"""


def overwrite_index(store):
    for name in {*os.listdir(store / "index"), "search.db-wal", "search.db-shm"}:
        (store / "index" / name).write_bytes(random.Random(0).randbytes(20_000))


def test_sixteen_processes_remember_and_recall_and_some_are_killed(memory, store):
    rng = random.Random(7)
    doomed = rng.sample(range(16), 7)
    processes = [
        subprocess.Popen([sys.executable, "-c", LOOP, str(n), "9999" if n in doomed else "12"], stdout=subprocess.PIPE)
        for n in range(16)
    ]
    lines = []
    try:
        for n in doomed:
            lines.append(processes[n].stdout.readline())
            time.sleep(rng.random() * 0.05)
            processes[n].kill()
        for process in processes:
            with process:
                lines += process.stdout
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [-9 if n in doomed else 0 for n in range(16)]
    told = [tuple(line.decode().rstrip().split(" ", 1)) for line in lines]
    assert len({id for id, _ in told}) == len(told) >= 9 * 12 + 7
    for _ in ("as they left it", "overwritten with junk"):
        assert {(item.id, item.text) for item in memory.recall("note", limit=100_000)} >= set(told)
        overwrite_index(store)
    assert tapehead.verify(store / MEMORIES).status != "damaged"


@pytest.mark.parametrize("harm", ["junk", "empty", "half", "later pages", "one letter", "deleted"])
def test_a_bad_index_silences_the_prompt_hook_and_recall_rebuilds_it(memory, store, warnings, harm):
    item = memory.remember("the walrus is Paul")
    path = store / "index" / "search.db"
    data = path.read_bytes()
    if harm == "junk":
        overwrite_index(store)
    elif harm == "deleted":
        path.unlink()
    else:
        harmed = {"empty": b"", "half": data[: len(data) // 2], "one letter": data.replace(b"Paul", b"Saul")}
        path.write_bytes(harmed.get(harm, data[:8192].ljust(len(data), b"\xaa")))
    assert injected(memory, "UserPromptSubmit", prompt="walrus") == ""
    assert (memory.recall("walrus"), warnings) == ([item], [])
    assert "Paul" in injected(memory, "UserPromptSubmit", prompt="walrus")


def test_where_no_index_can_be_written_recall_reads_the_tapes(memory, store, warnings):
    store.mkdir()
    (store / "index").write_text("in the way")
    assert [memory.remember("walrus")] == memory.recall("walrus")
    assert len(warnings) == 1 and "tapes were read instead" in warnings[0]


def test_without_locks_remember_says_so_and_writes_nothing(cli, memory, store, monkeypatch):
    item = memory.remember("before")
    data = (store / MEMORIES).read_bytes()

    def no_locks(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(fcntl, "flock", no_locks)
    done = cli("remember", "after")
    assert (done.status, done.out, "lock" in done.err.lower()) == (1, "", True)
    assert (store / MEMORIES).read_bytes() == data
    assert memory.recall("before after") == [item]


@pytest.mark.parametrize(
    "command",
    [["recall", "walrus"], ["handover", "--session", "--session-id", "s1"], ["handover", "--since", "2020-01-01"]],
    ids=" ".join,
)
def test_a_junk_tape_earns_one_warning_each_time(cli, memory, store, command):
    memory.keep(claude("s1", user("feed the walrus")))
    (store / "junk.tape").write_bytes(b"not a tape at all")
    for _ in range(2):
        done = cli(*command)
        assert (done.status, "feed the walrus" in done.out) == (0, True)
        assert done.err.count("\n") == done.err.count("junk.tape") == 1


def test_torn_and_damaged_tapes_are_named_until_mended(memory, store, warnings):
    item = memory.remember("walrus")
    torn(store / "a.tape"), damaged(store / "b.tape")
    assert memory.recall("walrus") == [item]
    assert ["torn tail" in warnings[0], "damaged" in warnings[1], len(warnings)] == [True, True, 2]
    with pytest.warns(tapehead.VoidedFramesWarning):
        tapehead.recover(store / "a.tape")
    (store / "b.tape").unlink()
    assert (memory.recall("walrus"), len(warnings)) == ([item], 2)


def test_a_malformed_memory_costs_only_itself(memory, store, warnings):
    memory.remember("walrus one")
    with tapehead.open(store / MEMORIES, "a") as tape:
        tape.append_json({"kind": "note", "text": 7}, kind="memory.remember")
        tape.append_json({"text": "walrus of a later release"}, kind="memory.unknown")
    memory.remember("walrus two")
    assert texts(memory.recall("walrus")) == ["walrus two", "walrus one"]
    assert len(warnings) == 1 and "frame 1" in warnings[0]


def test_frames_that_the_tape_has_lost_leave_the_index(memory, store):
    memory.remember("kept")
    data = (store / MEMORIES).read_bytes()
    memory.remember("lost")
    (store / MEMORIES).write_bytes(data)
    memory.remember("its successor, which is longer")
    assert texts(memory.recall("kept lost successor")) == ["kept", "its successor, which is longer"]


def test_indexing_in_small_steps_gives_the_same_index(memory, store, monkeypatch):
    memory.keep(claude("s1", *(user(f"walrus {n}") for n in range(9))))
    before = memory.recall("walrus")
    database.remove_index(str(store))
    monkeypatch.setattr(update, "_STEP_SECONDS", -1)
    monkeypatch.setattr(update, "_STEP_SIZE_MIN", 0)
    assert memory.recall("walrus") == before and len(before) == 9


def test_scrub_takes_a_secret_out_of_the_index(cli, memory, store, tmp_path):
    tape = memory.keep(claude("s1", user("the door code is zebrafish")))
    assert b"zebrafish" in (store / "index" / "search.db").read_bytes()
    (tmp_path / "secret").write_text("zebrafish\n")
    assert cli("scrub", tape, "--secret-file", tmp_path / "secret").status == 0
    assert os.listdir(store / "index") == []
    assert (memory.recall("zebrafish"), len(memory.recall("door code"))) == ([], 1)
    assert not any(b"zebrafish" in path.read_bytes() for path in (store / "index").iterdir())


def test_purge_finds_the_store_above_a_tape(memory, store, tmp_path):
    memory.remember("walrus")
    assert (purge(tmp_path / "elsewhere.tape"), purge(store / MEMORIES)) == ([], [store / "index"])


def test_without_fts5_there_is_one_line_and_the_index_stays(cli, memory, store, monkeypatch):
    memory.remember("walrus")

    def lacking(*_):
        raise sqlite3.OperationalError("no such module: fts5")

    monkeypatch.setattr("tapehead.memory.index.search.stems", lacking)
    done = cli("recall", "walrus")
    assert (done.status, done.err.count("\n"), "lacks FTS5" in done.err) == (1, 1, True)
    assert (store / "index" / "search.db").exists()
