"""cat, tail, grep, info and ls."""

import base64
import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

import tapehead
from tapehead.session import Session
from tests.cli.conftest import PROGRAM, damaged, record, torn
from tests.transcripts import samples


@pytest.fixture
def transcript(cli):
    Path("run.jsonl").write_bytes(samples.jsonl(samples.CLAUDE))
    cli("import", "run.jsonl", "-o", "run.tape")
    return "run.tape"


@pytest.fixture
def mixed():
    with tapehead.open("mixed.tape", "a") as tape:
        tape.append(b'{"a": [1, 12345678901234567890123]}', time=100)
        tape.append("two\nlines é".encode(), kind="note", time=200)
        tape.append(b"\xff\x00", kind="blob", time=300)
        tape.append(b'{"a": NaN}', time=400)
    return "mixed.tape"


def test_cat_json_gives_the_value_else_the_text_else_base64(cli, mixed):
    assert cli("cat", mixed, "--json").objects == [
        {"seq": 0, "time": 100, "kind": "event", "data": {"a": [1, 12345678901234567890123]}},
        {"seq": 1, "time": 200, "kind": "note", "data": "two\nlines é"},
        {"seq": 2, "time": 300, "kind": "blob", "data": base64.b64encode(b"\xff\0").decode(), "encoding": "base64"},
        {"seq": 3, "time": 400, "kind": "event", "data": '{"a": NaN}'},
    ]


def test_cat_gives_a_line_a_frame(cli, mixed):
    lines = cli("cat", mixed).out.splitlines()
    assert [line.split()[0] for line in lines] == ["0", "1", "2", "3"]
    assert lines[1].endswith("note  two\\nlines é")
    assert lines[2].endswith("blob  <2 bytes: ff00>")


@pytest.mark.parametrize(
    ("flags", "seqs"),
    [
        (["--kind", "note", "--kind", "blob"], [1, 2]),
        (["--since", "200", "--until", "400"], [1, 2]),
        (["--since", "1970-01-01T00:05:00Z"], [2, 3]),
        (["--since", "1h30m"], []),
        (["--until", "20260301"], [0, 1, 2, 3]),
        (["--start", "1", "--stop", "2"], [1]),
    ],
)
def test_cat_filters(cli, mixed, flags, seqs):
    assert [frame["seq"] for frame in cli("cat", mixed, "--json", *flags).objects] == seqs


def test_cat_shows_a_transcript_as_a_conversation(cli, transcript):
    turns = [turn.split("\n") for turn in cli("cat", transcript).out.strip().split("\n\n")]
    assert [(head.split("  ")[1], [line.strip() for line in body]) for head, *body in turns] == [
        ("user", ["How many files are in the café folder? 文件"]),
        ("thinking", ["List them."]),
        ("call Bash", ["command: ls café"]),
        ("result of Bash", ["a.txt", "b.txt"]),
        ("assistant", ["Two."]),
        ("call Bash", ["command: wc -l a.txt"]),
    ]
    assert "    a.txt\n    ... 1 more line\n" in cli("cat", transcript, "--max-lines", "1").out
    assert len(cli("cat", transcript, "--raw").out.splitlines()) == len(samples.CLAUDE)


def test_cat_shows_a_session_as_a_conversation(cli):
    with Session("s.tape", dialect="openai") as session:
        session.add({"role": "user", "content": "Hello there."})
    assert "user\n    Hello there.\n" in cli("cat", "s.tape").out


@pytest.mark.parametrize(
    ("count", "seqs"), [(0, []), (2, [10, 11]), (None, list(range(2, 12))), (10**30, list(range(12)))]
)
def test_tail(cli, count, seqs):
    flags = [] if count is None else ["-n", count]
    assert [frame["seq"] for frame in cli("tail", record("t.tape", 12), "--json", *flags).objects] == seqs


def test_tail_of_a_conversation_counts_frames_that_say_something(cli, transcript):
    assert cli("tail", "-n", "2", transcript).out.startswith("[4] ")


@contextmanager
def following(*arguments):
    with subprocess.Popen([*PROGRAM, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def numbers(process, count):
    return [json.loads(process.stdout.readline())["seq"] for _ in range(count)]


def test_a_consumer_resumes_where_it_stopped_and_follows():
    with following("cat", "-f", "--json", record("t.tape")) as cat:
        assert numbers(cat, 3) == [0, 1, 2]
        record("t.tape", 1)
        assert numbers(cat, 1) == [3]
    record("t.tape", 2)
    with following("cat", "-f", "--start", "4", "--json", "t.tape") as cat:
        assert numbers(cat, 2) == [4, 5]
        record("t.tape", 2)
        assert numbers(cat, 2) == [6, 7]


def test_following_keeps_the_filter():
    with tapehead.open("t.tape", "x") as tape:
        tape.append(b"", kind="wanted")
        with following("cat", "-f", "--kind", "wanted", "--json", "t.tape") as cat:
            assert numbers(cat, 1) == [0]
            tape.append(b"", kind="other")
            tape.append(b"", kind="wanted")
            assert numbers(cat, 1) == [2]


def test_following_from_past_the_end_warns_and_waits_for_that_frame():
    with following("cat", "-f", "--start", "5", "--json", record("t.tape")) as cat:
        assert b"has only 3 frames" in cat.stderr.readline()
        record("t.tape", 3)
        assert numbers(cat, 1) == [5]


def test_following_goes_on_once_a_torn_tail_is_closed():
    with following("cat", "-f", "--start", "3", "--json", torn("t.tape")) as cat:
        assert b"torn tail" in cat.stderr.readline()
        with pytest.warns(tapehead.TapeWarning):
            record("t.tape", 1)
        assert numbers(cat, 1) == [4]


def test_following_fails_if_the_tape_is_replaced():
    with following("cat", "-f", "--json", record("t.tape")) as cat:
        numbers(cat, 3)
        os.replace(record("other.tape", 9), "t.tape")
        out, err = cat.communicate(timeout=30)
        assert (cat.returncode, out) == (1, b"") and b"replaced" in err


def test_following_has_no_stop(cli):
    done = cli("cat", "-f", "--stop", 2, record("t.tape"))
    assert (done.status, done.out) == (2, "") and "--stop" in done.err


def test_tail_follows():
    with following("tail", "-f", "-n", "1", "--json", record("t.tape")) as tail:
        assert numbers(tail, 1) == [2]
        record("t.tape", 1)
        assert numbers(tail, 1) == [3]


@pytest.mark.parametrize(
    ("args", "out"),
    [
        (["b.txt"], "4:result: b.txt\n"),
        (["^Two"], "6:assistant: Two.\n"),
        (["-i", "LS CAFÉ"], "3:call Bash: command: ls café\n"),
        (["-F", "folder? 文件"], "1:user: How many files are in the café folder? 文件\n"),
        (["-c", "txt"], "2\n"),
        (["-l", "only for the screen"], "run.tape\n"),
    ],
)
def test_grep_in_a_transcript(cli, transcript, args, out):
    assert cli("grep", *args, transcript) == (0, out.encode(), "")


def test_grep_passes_over_a_transcripts_keys_unless_asked(cli):
    line = '{"type":"user","hookErrors":[],"cwd":"/src","n":12345,"message":{"role":"user","content":"hi"}}'
    Path("t.jsonl").write_text(line + "\n")
    cli("import", "t.jsonl", "-o", "t.tape")
    assert cli("grep", "-i", "error", "t.tape") == (1, b"", "")
    assert cli("grep", "src|234", "t.tape").out == "0:import.claude-code: /src\n0:import.claude-code: 12345\n"
    for args in (["--raw", "hookErrors"], ['"cwd":']):
        assert cli("grep", *args, "t.tape").out == f"0:import.claude-code: {line}\n"


def test_a_programs_own_kind_is_shown_although_it_looks_like_a_sessions(cli):
    with tapehead.open("t.tape", "a") as tape:
        tape.append(b"hello", kind="session.start")
    assert cli("cat", "t.tape").out.endswith("session.start  hello\n")


def test_tail_shortens_turns_as_cat_does(cli, transcript):
    shown = cli("tail", "-n", 99, "--max-lines", 0, transcript).out
    assert "more line" in shown and shown == cli("cat", "--max-lines", 0, transcript).out


def test_grep_sees_through_json_escapes(cli):
    with tapehead.open("t.tape", "a") as tape:
        tape.append(b'{"t": "say \\"caf\\u00e9\\" \\u0041B"}')
    for pattern in ('say "café"', "AB"):
        assert cli("grep", pattern, "t.tape").out == '0:event: say "café" AB\n'


def test_grep_over_a_folder_names_each_tape_and_goes_on_past_junk(cli):
    record("a.tape"), record("c.tape")
    Path("b.tape").write_text("junk")
    done = cli("grep", '"n":2', ".")
    assert (done.status, done.out) == (0, './a.tape:2:event: {"n":2}\n./c.tape:2:event: {"n":2}\n')
    assert done.err.count("\n") == 1
    assert cli("grep", "--json", '"n":2', "a.tape").objects[0]["data"] == {"n": 2}


def test_grep_statuses(cli):
    assert cli("grep", "absent", record("t.tape")) == (1, b"", "")
    assert cli("grep", "(", "t.tape").status == 2


def test_info_adds_up_sealed_and_unsealed_segments(cli):
    record("t.tape", 1000, segment_size=4096, meta={"run": "é"})
    with tapehead.open("t.tape", "a") as tape:
        tape.append(b"x", kind="note", time=5)
        assert cli("info", "t.tape", "--json").objects[0]["state"] == "writing"
    (facts,) = cli("info", "t.tape", "--json").objects
    assert facts["segments"] > 2
    assert (facts["frames"], facts["kinds"], facts["state"]) == (1001, {"event": 1000, "note": 1}, "closed")
    assert (facts["time_min"], facts["time_max"], facts["size"]) == (5, 1_700_000_999, os.path.getsize("t.tape"))
    assert all(text in cli("info", "t.tape").out for text in ("1,001", "1,000  event", "closed", '{"run":"é"}'))


def test_ls_warns_once_of_junk_and_lists_the_rest(cli):
    record("a.tape"), record("c.tape", 0)
    Path("b.tape").write_text("junk")
    done = cli("ls")
    assert [(line.split()[0], line.split()[-1]) for line in done.out.splitlines()[1:]] == [
        ("3", "a.tape"),
        ("0", "c.tape"),
    ]
    assert (done.status, done.err.count("\n"), "b.tape" in done.err) == (0, 1, True)
    assert [facts["last_time"] for facts in cli("ls", "--json").objects] == [1_700_000_002, None]
    assert cli("ls", "b.tape").status == 1


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="needs Linux's count of bytes read")
def test_ls_reads_only_the_ends(cli):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    with tapehead.open("t.tape", "a", compression=None, durability="buffered") as tape:
        tape.extend([bytes(1000)] * 30_000)
    cli("ls")
    before = bytes_read()
    assert "30,000" in cli("ls").out
    assert bytes_read() - before < 1_000_000


READERS = [["cat"], ["cat", "--json"], ["tail"], ["grep", "n"], ["info"], ["ls"], ["export"]]


@pytest.mark.parametrize("command", READERS, ids=" ".join)
def test_a_reader_tells_of_a_torn_tail_and_leaves_it(cli, command):
    before = Path(torn("t.tape")).read_bytes()
    done = cli(*command, "t.tape")
    assert (done.status, bool(done.out), done.err.count("\n")) == (3, True, 1)
    assert all(text in done.err for text in ("torn tail", "1 whole frame", "tapehead recover t.tape"))
    assert "tapehead salvage --voids t.tape" in done.err
    assert Path("t.tape").read_bytes() == before


@pytest.mark.parametrize("command", [["cat"], ["tail", "-n", "250"], ["grep", "n"], ["export"]], ids=" ".join)
def test_a_reader_names_damage_and_goes_on(cli, command):
    done = cli(*command, damaged("t.tape"))
    assert (done.status, done.err.count("\n"), "100" in done.err) == (4, 1, True)
    assert ('"n":99}' in done.out, '"n":100}' in done.out, '"n":299}' in done.out) == (True, False, True)
