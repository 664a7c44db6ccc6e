"""Scrub drops nothing whole unless it is asked to."""

import os
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import tapehead
from tapehead.scrub import scrub
from tests.cli.conftest import cli as cli
from tests.cli.conftest import record
from tests.scrub.fakes import API_KEY
from tests.scrub.support import holds, payloads, tear, write

pytestmark = pytest.mark.filterwarnings("ignore:.*closing a torn tail")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["torn", "voided"])
def closing_the_tail(request):
    return tapehead.recover if request.param == "voided" else lambda path: None


@pytest.fixture
def whole_frames(closing_the_tail):
    """One frame, then one with a flipped bit and 20 whole ones that no sync vouches for."""
    path = write(Path("my run.tape"), f"key {API_KEY}")
    with tapehead.open(path, "a", compression=None, sync_interval=None) as tape:
        for n in range(21):
            tape.append(b"frame %d;" % n)
        data = path.read_bytes()
    path.write_bytes(data.replace(b"frame 0;", b"frame 1;"))
    closing_the_tail(path)
    return path


@pytest.fixture
def two_tapes(closing_the_tail):
    first, second = write(Path("a.tape"), f"key {API_KEY}").read_bytes(), record(Path("b.tape")).read_bytes()
    (path := Path("c.tape")).write_bytes(first + second)
    closing_the_tail(path)
    return path, len(first)


def test_whole_frames_stop_it_and_the_advice_gets_them(cli, whole_frames):
    before = whole_frames.read_bytes()
    done = cli("scrub", whole_frames, "--detect")
    assert (done.status, done.out, whole_frames.read_bytes()) == (1, "", before)
    assert "20 whole frames" in done.err and "--drop-voids" in done.err and done.err.count("\n") == 1
    cli(*shlex.split(done.err.split('"')[1])[1:])
    assert payloads("NEW.voids.tape") == [b"frame %d;" % n for n in range(1, 21)]
    done = cli("scrub", whole_frames, "--detect", "--drop-voids")
    assert (done.status, "with 20 whole frames" in done.out, holds(whole_frames, API_KEY)) == (0, True, False)
    assert b"frame 7;" not in whole_frames.read_bytes()


def test_in_python_it_raises_even_where_there_is_no_secret(whole_frames):
    before = whole_frames.read_bytes()
    with pytest.raises(tapehead.TapeError, match=r"20 whole frames.*salvage --voids.*drop_voids=True"):
        scrub(whole_frames, ["nowhere to be found"])
    assert whole_frames.read_bytes() == before
    assert scrub(whole_frames, detect=True, drop_voids=True).dropped_frames == 20
    assert not scrub(whole_frames, detect=True).rewritten


def test_a_dry_run_counts_and_tells_of_the_refusal(cli, whole_frames):
    done = cli("scrub", whole_frames, "--detect", "--dry-run")
    assert "would remove 1 value" in done.out and "20 whole frames" in done.out
    assert "refused" in done.err and "salvage --voids" in done.err and "--drop-voids" in done.err
    [result] = cli("scrub", whole_frames, "--detect", "--dry-run", "--json").objects
    assert (result["dropped_frames"], "20 whole frames" in result["refusal"]) == (20, True)
    assert cli("scrub", whole_frames, "--detect", "--dry-run", "--drop-voids").err == ""


def test_a_second_tape_is_named_with_its_offset(cli, two_tapes):
    path, offset = two_tapes
    before = path.read_bytes()
    for flags, status in ((["--dry-run"], 0), ([], 1)):
        done = cli("scrub", path, "--detect", *flags)
        assert (done.status, f"a second tape at byte {offset}" in done.err, path.read_bytes()) == (status, True, before)
    [result] = cli("scrub", path, "--detect", "--drop-voids", "--json").objects
    assert (result["other_tapes"], result["rewritten"]) == ([offset], True)


def test_a_refusal_stops_no_other_tape(cli, whole_frames):
    other = write(Path("other.tape"), API_KEY)
    assert (cli("scrub", ".", "--detect").status, holds(other, API_KEY)) == (1, False)


def test_frames_appended_after_a_stray_write_stop_it():
    path = write(Path("run.tape"), API_KEY)
    with tapehead.open(path, "a", sync_interval=None) as tape:
        size = tape.size
        tape.extend([b"acknowledged"] * 5)
        data = path.read_bytes()
    path.write_bytes(data[:size] + b"\n" + data[size:])
    with pytest.raises(tapehead.TapeError, match="5 whole frames"):
        scrub(path, detect=True)


def test_a_void_that_holds_no_frame_is_dropped_unasked(closing_the_tail):
    tear(path := write(Path("run.tape"), "clean"), API_KEY)
    closing_the_tail(path)
    result = scrub(path, [API_KEY])
    assert (result.rewritten, result.dropped_frames, holds(path, API_KEY)) == (True, 0, False)


@pytest.mark.parametrize("change", ["append", "overwrite", "replace"])
def test_what_another_program_writes_meanwhile_is_not_lost(change):
    path = write(Path("run.tape"), *[API_KEY] * 64)
    other = record(Path("other.tape")).read_bytes()
    expected = path.read_bytes() + other if change != "replace" else other

    def meddle(_):
        if change == "replace":
            Path("new").write_bytes(other)
            os.replace("new", path)
        elif path.read_bytes() != expected:
            with path.open("ab" if change == "append" else "wb") as file:
                file.write(other if change == "append" else expected)

    with pytest.raises(tapehead.TapeError, match="another program changed the file"):
        scrub(path, [API_KEY], on_progress=meddle)
    assert (path.read_bytes(), list(Path().glob(".tapehead-*"))) == (expected, [])


def test_another_programs_index_above_the_tape_is_left_alone(cli):
    Path("index").mkdir()
    with closing(sqlite3.connect("index/search.db")) as db:
        db.execute("CREATE TABLE recipes (name)")
    [result] = cli("scrub", write(Path("run.tape"), API_KEY), "--detect", "--json").objects
    assert (result["indexes"], os.listdir("index")) == ([], ["search.db"])


def test_a_repair_frame_that_another_program_wrote_is_copied_as_it_is():
    with tapehead.open(path := write(Path("run.tape"), API_KEY), "a") as tape:
        tape.copy_frame(tapehead.Frame(0, 1.0, "tape.repair", b"no JSON"))
    scrub(path, [API_KEY])
    with tapehead.open(path) as tape:
        assert tape[-1].data == b"no JSON"


def test_the_copy_still_shows_that_zeroed_bytes_may_have_held_frames(closing_the_tail):
    path = write(Path("run.tape"), API_KEY)
    size = path.stat().st_size
    write(path, "a dispatch")
    path.write_bytes(path.read_bytes()[:size].ljust(path.stat().st_size, b"\0"))
    closing_the_tail(path)
    scrub(path, [API_KEY])
    with tapehead.open(path) as tape:
        assert [tape.may_have_lost(repair) for repair in tape.replay(kinds="tape.repair")] == [True]
