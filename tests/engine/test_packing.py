"""`pack` gives the same frames in less space, or leaves the tape alone."""

import json
import os
import random

import pytest

import tapehead
from tapehead.cli import main
from tapehead.format import lineage
from tests.engine.helpers import flip, numbered
from tests.engine.test_references import compactions, with_references

LINES = [b'{"role":"user","content":"the same words, turn %d"}' % turn for turn in range(300)]


def frames(path):
    with tapehead.open(path) as tape:
        return tape[:]


def left_alone(path, **options):
    before = path.read_bytes(), path.stat().st_ino
    result = tapehead.pack(path, **options)
    assert (path.read_bytes(), path.stat().st_ino) == before and os.listdir(path.parent) == [path.name]
    assert result.bytes == 0
    return result


def tear(path, whole_frames):
    with tapehead.open(path, "a", sync_interval=None, compression=None) as tape:
        torn = tape.size
        for data in [b"torn" * 2000] + [b"voided"] * whole_frames:
            tape.append(data)
        unsynced = bytearray(path.read_bytes())
    if whole_frames:
        unsynced[torn : torn + 8000] = bytes(8000)
    path.write_bytes(unsynced if whole_frames else unsynced[:-9])


def test_frames_meta_and_mode_stay_and_packing_again_gains_nothing(record, path):
    record(LINES, meta={"agent": "builder"})
    tear(path, 0)
    record(LINES)
    path.chmod(0o640)
    before, size = frames(path), path.stat().st_size
    with tapehead.open(path) as old:
        result = tapehead.pack(path)
    assert result.to_json() == {"path": str(path), "status": "done", "bytes": size - path.stat().st_size}
    assert frames(path) == before and path.stat().st_size < size / 4 and path.stat().st_mode & 0o777 == 0o640
    with tapehead.open(path) as new:
        assert lineage.replaced(new.label) == {old.label.id: len(before)} and new.label.meta["agent"] == "builder"
    assert (tapehead.verify(path).status, tapehead.verify(path).closed) == ("intact", True)
    assert left_alone(path).to_json() == {"path": str(path), "status": "unchanged", "bytes": 0}


def test_repeats_become_references(record, path):
    record([*compactions(2), bytes(5 * 2**20), *compactions(2)], dedup=False)
    before = frames(path)
    assert tapehead.pack(path, level=1).status == "done"
    assert with_references(path) and frames(path) == before and path.stat().st_size < 450 * 1024


@pytest.mark.parametrize("data", [[], [random.Random(0).randbytes(50_000)]], ids=["empty", "random"])
def test_a_tape_that_would_not_shrink(record, path, data):
    record(data)
    assert left_alone(path).status == "unchanged"


def test_a_tape_with_a_writer_or_whose_writer_died(record, path):
    record(LINES)
    with tapehead.open(path, "a") as tape:
        tape.append(b"more")
        assert left_alone(path).status == "locked"
        unclosed = path.read_bytes()
    path.write_bytes(unclosed)
    assert "tapehead recover" in left_alone(path).problem
    tapehead.recover(path)
    assert tapehead.pack(path).status == "done"


@pytest.mark.parametrize("offset", [20, 5000], ids=["label", "frames"])
def test_a_damaged_tape(record, path, offset):
    record(numbered(100, 200))
    flip(path, offset)
    assert left_alone(path).status == "damaged"


def test_voids_that_hold_frames_go_only_if_asked(record, path):
    record(LINES)
    tear(path, 2)
    with pytest.warns(tapehead.VoidedFramesWarning):
        tapehead.recover(path)
    before = frames(path)
    assert "2 whole frames" in left_alone(path).problem
    assert main(["pack", str(path)]) == 1
    assert main(["pack", "--drop-voids", str(path)]) == 0
    assert frames(path) == before and tapehead.verify(path).voided == 0


def test_a_copy_that_reads_otherwise_is_not_swapped_in(record, path, monkeypatch):
    before = record(LINES).read_bytes()
    monkeypatch.setattr(tapehead.Writer, "copy_frame", lambda self, frame: self.append(frame.data, time=0))
    with pytest.raises(tapehead.TapeError, match="does not read the same"):
        tapehead.pack(path)
    assert path.read_bytes() == before and os.listdir(path.parent) == [path.name]


def test_the_command_goes_on_past_a_damaged_tape(record, path, tmp_path, capfd):
    (tmp_path / "bad.tape").write_bytes(record(LINES).read_bytes())
    flip(tmp_path / "bad.tape", 500)
    assert main(["pack", "--json", str(tmp_path)]) == 4
    rows = [json.loads(line) for line in capfd.readouterr().out.splitlines()]
    assert [(row["status"], row["bytes"] > 0) for row in rows] == [("damaged", False), ("done", True)]
