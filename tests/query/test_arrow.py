import os
import sys
import tracemalloc
from datetime import datetime
from pathlib import Path

import pytest

import tapehead
from tests.cli.conftest import damaged
from tests.query.support import FILTERS, record, replayed, rows_of, tear

pa = pytest.importorskip("pyarrow")
parquet = pytest.importorskip("pyarrow.parquet")

from tapehead.query.arrow import scan, write_parquet  # noqa: E402


@pytest.mark.parametrize("filters", FILTERS)
def test_scan_gives_what_replay_gives(shelf, filters):
    folder, paths = shelf
    reader = scan(folder, **filters)
    assert isinstance(reader, pa.RecordBatchReader)
    assert reader.schema.names == ["tape", "seq", "time", "kind", "data"]
    table = reader.read_all()
    table.validate(full=True)
    assert rows_of(table) == replayed(paths, **filters)


def test_kinds_that_can_be_iterated_once_apply_to_every_tape(shelf):
    folder, paths = shelf
    assert rows_of(scan(folder, iter(["tool"])).read_all()) == replayed(paths, kinds="tool")


def test_batches_stream_with_no_object_for_a_frame():
    with tapehead.open("long.tape", "x", durability="buffered") as tape:
        tape.extend(b"%0100d" % n for n in range(500_000))
    blocks, seen = sys.getallocatedblocks(), 0
    tracemalloc.start()
    try:
        for batch in scan("long.tape"):
            assert batch["seq"][0].as_py() == seen
            assert sys.getallocatedblocks() - blocks < 5000
            seen += len(batch)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert seen == 500_000
    assert peak < 20e6


def test_a_chunk_of_very_many_frames_is_cut_into_batches():
    with tapehead.open("many.tape", "x") as tape, tape.batch() as batch:
        for n in range(70_000):
            batch.append(b"%d" % n)
    batches = list(scan("many.tape"))
    assert max(map(len, batches)) < 70_000
    assert rows_of(pa.Table.from_batches(batches)) == replayed(["many.tape"])


def test_damage_is_an_error_unless_there_is_a_callback():
    paths = [damaged("bad.tape"), record("good.tape", 9)]
    with pytest.raises(tapehead.DamagedTapeError, match="frame 100"):
        scan(paths).read_all()
    told = []
    assert rows_of(scan(paths, on_damage=told.append).read_all()) == replayed(paths, on_damage=id)
    assert [(error.path, error.lost) for error in told] == [("bad.tape", range(100, 101))]


def test_a_file_that_is_no_tape_counts_as_damage_when_that_is_skipped():
    Path("junk.tape").write_bytes(bytes(100))
    good = record("good.tape", 9)
    with pytest.raises(tapehead.NotATapeError):
        scan(".").read_all()
    told = []
    assert rows_of(scan(["junk.tape", good], on_damage=told.append).read_all()) == replayed([good])
    assert [str(error)[:21] for error in told] == ["junk.tape: not a tape"]


def test_mistakes_are_refused_before_the_first_batch():
    with pytest.raises(FileNotFoundError, match=r"no \*.tape files"):
        scan(".")
    with pytest.raises(ValueError, match="time zone"):
        scan(record("a.tape", 1), since=datetime(2026, 1, 1))
    assert scan([]).read_all().num_rows == 0


@pytest.mark.skipif(sys.platform == "darwin", reason="its file names are always UTF-8")
def test_a_name_that_is_not_utf8_is_spelled_out():
    record(os.fsdecode(b"\xff.tape"), 1)
    assert scan(".").read_all()["tape"].to_pylist() == ["./\\udcff.tape"]


def test_parquet_holds_what_replay_gives(shelf, cli):
    folder, paths = shelf
    assert write_parquet(folder, "all.parquet") == len(replayed(paths))
    assert rows_of(parquet.read_table("all.parquet")) == replayed(paths)
    assert cli("export", "--format", "parquet", "-o", "some.parquet", "--kind", "tool", folder).status == 0
    assert rows_of(parquet.read_table("some.parquet")) == replayed(paths, kinds="tool")
    assert write_parquet(folder, "none.parquet", kinds="none") == parquet.read_table("none.parquet").num_rows == 0


def test_export_writes_nothing_for_damage_unless_asked_to_skip_it(cli):
    damaged("bad.tape")
    Path("out.parquet").write_text("older")
    assert cli("export", "bad.tape", "-o", "out.parquet").status == 4
    assert Path("out.parquet").read_text() == "older"
    assert sorted(os.listdir()) == ["bad.tape", "out.parquet"]
    assert cli("export", "bad.tape", "-o", "out.parquet", "--skip-damage").status == 4
    assert parquet.read_table("out.parquet").num_rows == 299


def test_export_tells_of_a_torn_tail(cli):
    done = cli("export", tear(record("a.tape", 5)), "-o", "out.parquet")
    assert (done.status, parquet.read_table("out.parquet").num_rows) == (3, 5)
    assert "torn tail" in done.err


def test_parquet_never_replaces_a_tape():
    with pytest.raises(tapehead.TapeError, match="is a tape"):
        write_parquet(record("a.tape", 5), "a.tape")
    assert tapehead.verify("a.tape").frames == 5
