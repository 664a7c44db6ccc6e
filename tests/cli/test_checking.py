"""verify, recover and salvage."""

import os
import shutil
from pathlib import Path

import tapehead
from tests.cli.conftest import damaged, record, spawn, torn


def test_verify_gives_a_line_a_tape_and_the_worst_status(cli):
    assert cli("verify", record("a.tape")) == (0, b"a.tape: intact, 3 frames, closed\n", "")
    done = cli("verify", torn("b.tape"), "a.tape")
    assert (done.status, "1 whole frame" in done.out, done.err) == (3, True, "2 tapes: 1 torn, 1 intact.\n")
    done = cli("verify", damaged("c.tape"), "b.tape", "missing.tape")
    assert (done.status, "frame 100 lost" in done.out, "tapehead salvage c.tape" in done.out) == (4, True, True)
    assert cli("verify", "a.tape", "missing.tape").status == 1


def test_heal_follows_the_advice_of_verify(cli):
    before = Path(damaged("a.tape")).read_bytes()
    assert "tapehead heal a.tape" in cli("verify", "a.tape").out
    assert cli("heal", "a.tape", "--dry-run") == (0, b"a.tape: done, 1 B to restore\n", "")
    with tapehead.open("a.tape", "a"):
        assert cli("heal", "a.tape").status == 1
    assert Path("a.tape").read_bytes() == before
    done = cli("heal", "a.tape", "--json")
    assert (done.status, done.objects) == (0, [{"path": "a.tape", "status": "done", "bytes": 1, "unproven": []}])
    assert cli("heal", "a.tape") == (0, b"a.tape: unchanged\n", "")
    assert cli("heal", torn("b.tape"), "a.tape", "missing.tape").status == 4


def test_heal_finds_copies_by_their_names_in_a_folder(cli):
    Path("live/deep").mkdir(parents=True)
    whole = Path(record("live/deep/a.tape")).read_bytes()
    shutil.copytree("live", "backup")
    record("live/new.tape")
    Path("live/deep/a.tape").write_bytes(whole[:60])
    done = cli("heal", "live", "--from", "backup")
    assert done.status == 0 and "unproven: frames 0-2" in done.err and "live/new.tape: unchanged" in done.out
    assert Path("live/deep/a.tape").read_bytes() == whole
    assert cli("heal", "live/new.tape", "--from", "missing.tape").status == 1


def test_damage_that_parity_cannot_undo_points_to_a_copy(cli):
    os.mkdir("backup")
    with open(record("a.tape", 300), "r+b") as file:
        file.seek(1000)
        file.write(bytes(3000))
    assert "tapehead heal a.tape --from COPY" in cli("verify", "a.tape").out
    assert "backup has no copy named a.tape" in cli("heal", "a.tape", "--from", "backup").err


def test_verify_json_has_an_object_for_every_tape(cli):
    record("a.tape"), torn("b.tape"), damaged("c.tape")
    Path("d.tape").write_text("junk")
    reports = cli("verify", ".", "--json").objects
    assert [report["status"] for report in reports] == ["intact", "torn", "damaged", "error"]
    assert reports[1] == tapehead.verify("./b.tape").to_json()


def test_verify_of_a_folder_without_tapes_is_an_error(cli):
    assert cli("verify", ".").status == 1


def test_many_tapes_come_back_in_order(tmp_path):
    record("000.tape")
    names = [f"{n:03}.tape" for n in range(250)]
    for name in names[1:]:
        shutil.copy(names[0], name)
    torn(names[77])
    for command in ("verify", "ls"):
        done = spawn(command, ".", "--json")
        assert [report["path"] for report in done.objects] == [f"./{name}" for name in names]
        assert (done.status, [n for n, report in enumerate(done.objects) if report["torn"]]) == (3, [77])


def test_recover_closes_a_torn_tail_once(cli):
    before = Path(torn("t.tape")).read_bytes()
    done = cli("recover", "t.tape")
    assert (done.status, "1 whole frame" in done.err, "intact" in done.out) == (0, True, True)
    assert Path("t.tape").read_bytes().startswith(before)
    assert cli("recover", "t.tape", "--json").objects[0]["repaired"] is False
    assert [frame["kind"] for frame in cli("cat", "t.tape", "--json", "--internal").objects][3:] == ["tape.repair"]


def test_recover_does_not_hide_damage(cli):
    assert cli("recover", damaged("t.tape")).status == 4


def test_salvage_names_what_was_lost(cli):
    done = cli("salvage", damaged("t.tape"), "new.tape")
    assert (done.status, "lost frame 100" in done.out) == (0, True)
    assert cli("verify", "new.tape").status == 0
    assert cli("salvage", "t.tape", "new.tape").status == 1


def test_salvage_hands_back_frames_from_a_torn_tail(cli):
    assert "--voids" in cli("salvage", torn("t.tape"), "a.tape").err
    (result,) = cli("salvage", "t.tape", "b.tape", "--voids", "--json").objects
    assert "second of the tail" in cli("cat", result["voids_path"]).out


def test_voided_frames_and_a_second_tape_are_named_by_every_check(cli):
    for name in ("a.tape", "b.tape"):
        with tapehead.open(name, "x", compression=None) as tape:
            for data in (b"one", b"two", b"three"):
                tape.append(data)
    first = Path("a.tape").read_bytes()[:-10].replace(b"one", b"0ne")
    Path("c.tape").write_bytes(first + Path("b.tape").read_bytes())
    for command in (["recover"], ["recover"], ["verify"], ["salvage", "saved.tape"]):
        done = cli(command[0], "c.tape", *command[1:])
        told = done.out + done.err
        assert f"2 whole frames in voids; a second tape at byte {len(first)}" in told
        assert "--voids" in told and "none lost" not in told
    assert cli("verify", "--json", "c.tape").objects[0]["voided"] == 2
