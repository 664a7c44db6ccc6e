"""`push`, `pull` and `rm`, and reading a mirror."""

import os
import shutil
import signal
import subprocess
import time
from datetime import timedelta
from pathlib import Path

import pytest

import tapehead
from tapehead import Store, pull, push, rm
from tapehead.engine.mirror import copy, layout, objects, open_objects
from tapehead.scrub import scrub
from tapehead.session import Session
from tests.cli.conftest import PROGRAM
from tests.engine.mirror.support import contents, flip, payloads, statuses, write
from tests.query.servers import wait_for

A, B = Path("a/run.tape"), Path("b/run.tape")
GOLDEN = Path(__file__).resolve().parents[3] / "spec" / "golden" / "mirror"
LONG_AGO = time.time() - 100 * 86400


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_tapes_go_there_and_back_byte_for_byte_with_their_voids(mirror, cli, monkeypatch):
    monkeypatch.setattr(layout, "STRETCH_SIZE_MAX", 3000)
    write("a/team one/é%2f[1].tape", os.urandom(7000))
    write(A, b"one")
    A.write_bytes(A.read_bytes() + b"torn")
    size = write(A, b"two").stat().st_size
    assert cli("push", "a", "--to", mirror, "--json").objects[0] == {"path": str(A), "status": "done", "bytes": size}
    assert cli("pull", mirror, "--into", "b", "--json").objects[0] == {"path": str(B), "status": "done", "bytes": size}
    assert files("b") == files("a")
    added = write(A, b"three").stat().st_size - size
    for results in (push("a", mirror), pull(mirror, "b")):
        assert [(result.status, result.bytes) for result in results] == [("done", added), ("unchanged", 0)]
    assert files("b") == files("a")


def test_a_tape_that_cannot_be_opened_does_not_stop_the_rest(cli):
    write(A, b"one")
    os.symlink("nowhere", "a/first.tape")
    for status in ("done", "unchanged"):
        done = cli("push", "a", "--to", "a/mirror", "--json")
        assert (done.status, [each["status"] for each in done.objects]) == (1, [status]) and "first.tape" in done.err
    assert cli("rm", "a/absent.tape", A, "--yes").status == 1 and not A.exists()


def test_a_torn_tail_stays_behind_until_it_is_a_void(folder):
    whole = write(A, b"one").read_bytes()
    A.write_bytes(whole + b"?" * 100)
    assert [(result.status, result.bytes) for result in push(A, folder)] == [("done", len(whole))]
    assert statuses(pull(folder, "a")) == ["unchanged"]


@pytest.mark.parametrize("given", ["h/sub/run.tape", "h/sub"])
def test_old_bytes_under_a_longer_name_are_not_left_in_silence(mirror, cli, given):
    tape = write("h/sub/run.tape", b"the password is hunter22")
    push("h", mirror)
    scrub(tape, ["hunter22"])
    held = contents(mirror)
    for command in (["push", given, "--replace", "--to"], ["rm", given, "--yes", "--mirror"]):
        done = cli(*command, mirror)
        assert (done.status, done.out) == (1, "") and f"Give {mirror}/sub as the mirror" in done.err
    assert contents(mirror) == held and os.path.exists(tape)
    assert cli("push", given, "--replace", "--to", f"{mirror}/sub").status == 0
    assert cli("rm", given, "--yes", "--mirror", f"{mirror}/sub").status == 0


def test_another_tape_under_a_longer_name_stops_nothing(mirror):
    write("other/sub/run.tape", b"other")
    push("other", mirror)
    assert statuses(push(write("h/sub/run.tape", b"ours"), mirror, replace=True)) == ["done"]


def test_diverged_tapes_of_one_length_are_named_and_left_alone(mirror, cli):
    write(A, b"shared")
    shutil.copytree("a", "b")
    push(write(A, b"left", time=1), mirror)
    write(B, b"lift", time=1)
    write("b/z.tape", b"other")
    held, local = contents(mirror), files("b")
    pulled = cli("pull", mirror, "--into", "b")
    assert (pulled.status, pulled.out[:20]) == (1, "b/run.tape: diverged")
    pushed = cli("push", "b", "--to", mirror, "--replace", "--json")
    assert (pushed.status, [each["status"] for each in pushed.objects]) == (1, ["diverged", "done"])
    assert statuses(rm(B, mirror=mirror)) == ["diverged"]
    assert files("b") == local and held.items() <= contents(mirror).items()


@pytest.mark.parametrize("then", ["as it is", "put right"])
def test_a_void_that_starts_below_the_mirror_s_end_is_divergence(folder, then):
    A.parent.mkdir()
    with tapehead.open(A, "a", compression=None) as tape:
        tape.append(b"the only frame")
        whole = A.read_bytes()
    A.write_bytes(whole)
    push(A, folder)
    flip(A, b"only")
    tapehead.recover(A)
    if then == "put right":
        A.write_bytes(whole + A.read_bytes()[len(whole) :])
    assert statuses(push(A, folder) + pull(folder, "a")) == ["diverged"] * 2


def test_damage_goes_neither_way(folder, cli):
    push(write(A, b"first"), folder)
    good = write(A, b"second", b"third").read_bytes()
    for text, shipped in ((b"first", [b"first"]), (b"third", [b"first", b"second"])):
        flip(A, text)
        assert cli("push", A, "--to", folder).status == 4
        assert payloads(f"{folder}/run.tape") == shipped
        A.write_bytes(good)
    push(A, folder)
    flip(A, b"second")
    assert statuses(pull(folder, "a")) == ["done"] and A.read_bytes() == good
    flip(f"{folder}/run.tape/000000000002.part", b"second")
    assert statuses(pull(folder, "a") + pull(folder, "b")) == ["unchanged", "damaged"]
    assert A.read_bytes() == good and payloads(B) == [b"first"]
    assert cli("verify", folder).status == 4
    assert tapehead.salvage(f"{folder}/run.tape", "saved.tape").lost == [range(1, 2)]


@pytest.mark.parametrize("how", ["the mirror", "the tape in it", "from Python"])
def test_heal_takes_a_mirror(mirror, cli, how):
    good = write(A, b"first", os.urandom(20_000)).read_bytes()
    push(A, mirror)
    write("a/unshipped.tape", b"other")
    A.write_bytes(good[:100])
    if how == "from Python":
        tapehead.heal(A, copies=[mirror])
    else:
        assert (
            cli(
                "heal", *(["a", "--from", mirror] if how == "the mirror" else [A, "--from", f"{mirror}/run.tape"])
            ).status
            == 0
        )
    assert A.read_bytes() == good


def test_a_tape_with_a_writer_is_pushed_but_not_pulled_into_or_removed(folder):
    push(write(A, b"one"), folder)
    pull(folder, "b")
    with tapehead.open(A, "a") as tape, tapehead.open(B, "a"):
        tape.append(b"two")
        assert statuses(push(A, folder) + pull(folder, "b") + rm(A, mirror=folder)) == ["done", "locked", "locked"]
    assert payloads(f"{folder}/run.tape") == [b"one", b"two"]


def test_replace_takes_the_old_bytes_out_for_good(mirror, cli):
    push(write(A, b"a long secret"), mirror)
    pull(mirror, "b")
    Path("secret").write_text("a long secret\n")
    assert "push --replace" in cli("scrub", A, "--secret-file", "secret").out
    assert "push --replace" in push(A, mirror)[0].problem and statuses(pull(mirror, "a")) == ["diverged"]
    assert statuses(push(A, mirror, replace=True)) == ["done"]
    assert statuses(push(B, mirror, replace=True)) == ["diverged"]
    assert statuses(rm(A, mirror=mirror) + push(B, mirror, replace=True)) == ["done", "diverged"]
    assert not any(b"a long secret" in data for data in contents(mirror).values())


def test_replace_never_drops_frames_that_the_scrub_did_not_see(folder):
    push(write(A, b"a long secret"), folder)
    write(B, b"newer", mirror=folder)
    scrub(A, ["a long secret"])
    assert statuses(push(A, folder, replace=True)) == ["diverged"]


@pytest.mark.parametrize("work", ["push", "merge", "replace", "rm", "pull"])
def test_work_that_is_cut_short_at_any_request_is_finished_by_running_it_again(work, monkeypatch):
    monkeypatch.setattr(layout, "STRETCH_SIZE_MAX", 400)
    monkeypatch.setattr(copy, "SMALL_STRETCHES_MAX", 2 if work == "merge" else 24)
    for payload in (b"a long secret", b"two"):
        push(write("start/a/run.tape", payload), "start/m")
    write("start/a/run.tape", os.urandom(900))
    if work == "replace":
        scrub("start/a/run.tape", ["a long secret"])
    if work == "pull":
        push("start/a", "start/m")
    left = 0

    def counted(real):
        def call(*arguments):
            nonlocal left
            if (left := left - 1) == 0:
                raise KeyboardInterrupt
            return real(*arguments)

        return call

    for name in ("create", "read", "names", "delete"):
        monkeypatch.setattr(objects.Folder, name, counted(getattr(objects.Folder, name)))
    run = {"rm": lambda at: rm(f"{at}/a", mirror=f"{at}/m"), "pull": lambda at: pull(f"{at}/m", f"{at}/b")}.get(
        work, lambda at: push(f"{at}/a", f"{at}/m", replace=True)
    )
    run(shutil.copytree("start", "0"))
    for at in range(1, 100):
        left = at
        try:
            run(shutil.copytree("start", str(at)))
            break
        except KeyboardInterrupt:
            run(at)
        assert files(str(at)).keys() == files("0").keys()
        pull(f"{at}/m", f"{at}/b") if work == "pull" else pull(f"{at}/m", f"{at}/c")
        assert files(f"{at}/{'b' if work == 'pull' else 'c'}") == files("0/a")
    assert at > 4


def test_unchanged_tapes_cost_one_listing_and_a_frame_costs_about_its_bytes(s3, bucket):
    for number in range(10):
        write(f"a/{number}.tape", os.urandom(100_000))
    push("a", s3)
    bucket.requests.clear()
    assert statuses(push("a", s3) + pull(s3, "a")) == ["unchanged"] * 20 and len(bucket.requests) == 2
    before = contents(s3)
    bucket.requests.clear()
    push(write("a/0.tape", b"x" * 1000), s3)
    assert len(bucket.requests) <= 7
    assert sum(len(data) for key, data in contents(s3).items() if key not in before) < 1400


def test_merging_bounds_the_objects_and_the_bytes_that_are_put_again(folder, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda file: None)
    with tapehead.open(A, "a", mirror=folder, durability="sync") as tape:
        most = max(tape.append(os.urandom(100)) * 0 + len(os.listdir(f"{folder}/run.tape")) for _ in range(400))
        assert most <= 24 and tape._link._copy.sent < 4 * tape.size


def test_commands_read_a_mirror_as_they_read_tapes(mirror, cli):
    write("a/team/run.tape", b'{"text": "needle"}')
    write("a/gone.tape", b"needle")
    push("a", mirror)
    rm("a/gone.tape", mirror=mirror)
    path = f"{mirror}/team/run.tape"
    assert [(each["path"], each["frames"]) for each in cli("ls", mirror, "--json").objects] == [(path, 1)]
    for given in (mirror, path):
        assert [(each["path"], each["status"]) for each in cli("verify", given, "--json").objects] == [(path, "intact")]
    assert len(cli("grep", "needle", mirror, "--json").objects) == 1
    assert "no such file" in cli("cat", f"{mirror}/gone.tape").err
    pytest.importorskip("duckdb")
    assert cli("sql", "select count(*) as n from frames", mirror, "--json").objects == [{"n": 1}]


def test_a_reader_of_a_mirror_goes_on_across_a_merge_and_never_into_another_tape(folder, monkeypatch):
    monkeypatch.setattr(copy, "SMALL_STRETCHES_MAX", 2)
    write(A, b"one", mirror=folder)
    with tapehead.open(f"{folder}/run.tape") as tape:
        tape._file._cache.clear()
        write(A, b"x" * 900, mirror=folder)
        assert list(tape.payloads()) == [b"one"] and tape.refresh() == 2
        rm(A, mirror=folder)
        write(A, b"other", mirror=folder)
        with pytest.raises(tapehead.TapeRewoundError):
            tape.refresh()


def test_any_file_system_takes_a_push(tmp_path):
    pytest.importorskip("fsspec")
    mirror = f"memory://{tmp_path.name}/tapes"
    for payload in (b"one", b"two"):
        assert statuses(push(write(A, payload), mirror) + pull(mirror, "b")) == ["done"] * 2
    assert files("b") == files("a")


def test_no_name_leads_out_of_the_folder_that_is_pulled_into(s3):
    push(write(A, b"one"), s3)
    part = contents(s3)["run.tape/000000000001.part"]
    for name in ("../up.tape", "/root.tape", "x/../../up.tape", "link/out.tape"):
        open_objects(s3).create(f"{name}/000000000001.part", part)
    os.makedirs("outside/into")
    os.symlink("..", "outside/into/link")
    assert statuses(pull(s3, "outside/into")) == ["diverged", "done"]
    assert os.listdir("outside") == ["into"]


def test_follow_ships_new_frames_and_new_tapes(folder):
    write(A, b"one")
    with subprocess.Popen([*PROGRAM, "push", "a", "--to", folder, "--follow"], stdout=subprocess.PIPE) as process:
        try:
            assert b"done" in process.stdout.readline()
            write(A, b"two")
            write("a/z.tape", b"new")
            wait_for(lambda: pull(folder, "b") and files("b") == files("a"), 60)
        finally:
            process.send_signal(signal.SIGINT)


def test_the_golden_mirror_gives_its_tapes():
    assert statuses(pull(GOLDEN / "mirror", "b")) == ["done"] * 3
    assert files("b") == files(GOLDEN / "tapes")
    assert copy.list_copies(open_objects(GOLDEN / "mirror"))["team/pushed.tape"].has_receipt(
        tapehead.engine.disk.open_to_read("b/team/pushed.tape")
    )


def test_rm_by_age_takes_every_old_tape_but_the_memories(cli):
    store = Store("a")
    old = [write(path, b"old", time=LONG_AGO) for path in ("a/deep/.hidden.tape", store.path("я" * 46))]
    kept = [write("a/memory/memories.tape", b"old", time=LONG_AGO), write(write(A, b"old", time=LONG_AGO), b"new")]
    with open(old[0], "ab") as file:
        file.write(b"torn")
    tapehead.recover(old[0])  # a repair is no reason to keep a tape
    Path("a/notes.tape").write_text("no tape")
    before = files("a")
    assert "--yes" in cli("rm", "a", "--older-than", "90d").err
    assert cli("rm", "a", "--older-than", "90d", "--dry-run").out.count("would be removed") == 2
    assert statuses(rm("a/notes.tape")) == ["damaged"] and files("a") == before
    cli("rm", "a", "--older-than", "90d", "--yes")
    assert set(Path("a").rglob("*.tape")) == {*kept, Path("a/notes.tape")}
    assert statuses(rm(kept[0])) == ["done"]


def test_rm_asks_at_a_terminal(cli, monkeypatch):
    write(A, b"one")
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    for answer in (False, True):
        monkeypatch.setattr("click.confirm", lambda *_, answer=answer, **__: answer)
        assert (cli("rm", A).status, A.exists()) == (int(not answer), not answer)


def test_rm_by_age_looks_at_the_mirror_too_and_reaches_tapes_that_only_it_has(mirror):
    push([write(A, b"old", time=LONG_AGO), write("a/lost.tape", b"old", time=LONG_AGO)], mirror)
    os.remove("a/lost.tape")
    write(B, b"new", mirror=mirror)
    assert statuses(rm("a", older_than=timedelta(90), mirror=mirror)) == ["unchanged"]
    with pytest.raises(tapehead.TapeError, match="name that mirror"):
        rm(mirror, older_than=timedelta(90))
    assert statuses(rm(mirror, older_than=timedelta(90), mirror=mirror)) == ["done", "unchanged"]
    assert [result.path for result in pull(mirror, "c")] == ["c/run.tape"]


def test_rm_takes_a_tape_s_words_out_of_the_search_index(cli, monkeypatch):
    monkeypatch.setenv("TAPEHEAD_HOME", os.path.abspath("a"))
    A.parent.mkdir()
    with Session("a/talk.tape", "openai") as session:
        session.add({"role": "user", "content": "the zanzibar invoice"})
    assert "zanzibar" in cli("recall", "zanzibar").out
    rm("a/talk.tape")
    assert not any(b"zanzibar" in data for data in files("a").values())


def test_a_scrubbed_copy_cannot_bring_a_removed_tape_back(folder):
    push(write(A, b"a long secret"), folder)
    pull(folder, "b")
    scrub(B, ["a long secret"])
    assert statuses(rm(A, mirror=folder) + push(B, folder, replace=True)) == ["done", "diverged"]
