"""Another program changes a tape's file, without asking for the lock."""

import contextlib
import os
import shutil
import time

import pytest

import tapehead
from tests.engine.helpers import numbered, payloads

DURABILITIES = ["buffered", "flush", "sync"]


def echo(path, text=b"\n"):
    with open(path, "ab") as file:
        file.write(text)


def append_until_it_fails(tape, wanted):
    """The payloads whose append returned."""
    acknowledged = []
    with pytest.raises(tapehead.WriterFailedError, match="another program has changed the file"):
        for data in wanted:
            tape.append(data)
            acknowledged.append(data)
        tape.sync()
    with contextlib.suppress(tapehead.WriterFailedError):
        tape.close()
    return acknowledged


@pytest.mark.parametrize("compression", ["zstd", None])
@pytest.mark.parametrize("durability", DURABILITIES)
@pytest.mark.parametrize("before", [0, 300])
@pytest.mark.parametrize("text", [b"\n", b'{"stray": "line"}\n' * 500], ids=["newline", "lines"])
def test_after_a_foreign_append_every_acknowledged_frame_is_salvaged(path, durability, compression, before, text):
    wanted = numbered(before + 1000, 400)
    tape = tapehead.open(path, "x", durability=durability, compression=compression, segment_size=50_000)
    tape.extend(wanted[:before])
    echo(path, text)
    acknowledged = wanted[:before] + append_until_it_fails(tape, wanted[before:])
    result = tapehead.salvage(path, path.with_name("saved.tape"))
    saved = payloads(result.path)
    assert saved == wanted[: len(saved)] and len(saved) >= len(acknowledged)
    assert text in path.read_bytes()


@pytest.mark.parametrize("durability", DURABILITIES)
def test_an_append_after_a_pause_notices_at_once(path, durability):
    tape = tapehead.open(path, "x", durability=durability)
    tape.append(b"kept")
    tape.flush()
    echo(path)
    left = path.read_bytes()
    time.sleep(0.002)
    assert append_until_it_fails(tape, [b"refused"]) == []
    assert path.read_bytes() == left


def displace(path, *offsets):
    """The file as release 1 left it, whose writer went on after each stray line."""
    data = path.read_bytes()
    for offset in sorted(offsets, reverse=True):
        data = data[:offset] + b"stray\n" + data[offset:]
    path.write_bytes(data)


@pytest.mark.parametrize("compression", ["zstd", None])
def test_displaced_frames_are_counted_and_outlive_a_repair(path, compression):
    wanted, ends = numbered(900, 400), []
    with tapehead.open(path, "x", compression=compression, segment_size=50_000) as tape:
        for data in wanted:
            tape.append(data)
            ends.append(tape.size)
    displace(path, ends[199], ends[200], ends[650])
    assert tapehead.verify(path).torn.frames == 700
    assert payloads(tapehead.salvage(path, path.with_name("before.tape")).path) == wanted
    with pytest.warns(tapehead.VoidedFramesWarning, match="700 whole frames"):
        assert tapehead.recover(path).voided == 700
    result = tapehead.salvage(path, path.with_name("after.tape"), voids=True)
    assert (payloads(result.path), payloads(result.voids_path)) == (wanted[:200], wanted[200:])


def older_version(path, old):
    shutil.copyfile(old, path)


def cut_in_the_last_chunk(path, old):
    os.truncate(path, path.stat().st_size - 3)


def emptied(path, old):
    path.write_bytes(b"")


def longer_diverged_copy(path, old):
    with tapehead.open(old, "a") as tape:
        tape.extend(numbered(50, 400))
    shutil.copyfile(old, path)


@pytest.mark.parametrize("more", [0, 1000])
@pytest.mark.parametrize("durability", DURABILITIES)
@pytest.mark.parametrize("change", [older_version, cut_in_the_last_chunk, emptied, longer_diverged_copy])
def test_after_an_overwrite_or_a_cut_nothing_is_acknowledged_as_synced(path, durability, change, more):
    tape = tapehead.open(path, "x", durability=durability)
    tape.append(b"first")
    tape.sync()
    old = shutil.copyfile(path, path.with_name("old.tape"))
    tape.append(b"second")
    tape.flush()
    synced = tape.synced
    change(path, old)
    acknowledged = append_until_it_fails(tape, numbered(more))
    assert tape.synced == synced
    assert durability != "sync" or not acknowledged


@pytest.mark.parametrize("durability", DURABILITIES)
def test_a_diverged_copy_of_the_same_size_is_noticed(path, durability):
    tapehead.open(path, "x").close()
    other = shutil.copyfile(path, path.with_name("other.tape"))
    options = {"compression": None, "durability": durability}
    tape = tapehead.open(path, "a", **options)
    with tapehead.open(other, "a", **options) as rival:
        for writer, data in ((rival, b"theirs"), (tape, b"ours!!")):
            writer.append(data, time=0)
            writer.sync()
        assert path.stat().st_size == other.stat().st_size
        path.write_bytes(other.read_bytes())
    append_until_it_fails(tape, [b"next"])
    assert tape.synced == 1
