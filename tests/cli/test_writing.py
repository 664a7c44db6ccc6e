"""import, export and append."""

import gzip
import json
import os
import resource
import subprocess
import time
from pathlib import Path

import pytest

import tapehead
from tests.cli.conftest import PROGRAM, damaged, record, spawn, torn
from tests.transcripts import samples


def payloads(path):
    with tapehead.open(path) as tape:
        return list(tape.payloads())


def test_a_bad_line_is_named_and_kept_and_the_status_is_0(cli):
    data = b'\xef\xbb\xbf{"a":1}\r\n\r\n{"b":\r\n' + bytes(9) + b'\n{"c":3}'
    Path("in.jsonl").write_bytes(data)
    done = cli("import", "in.jsonl", "-o", "t.tape")
    assert (done.status, done.out) == (0, "in.jsonl -> t.tape: jsonl, 5 new frames, 2 bad lines\n")
    assert [line.split()[2:4] for line in done.err.splitlines()] == [["line", "3"], ["line", "4"]]
    assert cli("export", "t.tape") == (0, data, "")
    assert cli("export", "t.tape", "-o", "out.jsonl") == (0, b"", "")
    assert Path("out.jsonl").read_bytes() == data
    assert cli("import", "in.jsonl", "-o", "t.tape", "--json").objects[0]["added"] == 0


def test_import_from_standard_input(cli):
    data = samples.jsonl(samples.PI)
    assert spawn("import", "-", "-o", "t.tape", "--json", input=gzip.compress(data)).objects[0]["format"] == "pi"
    assert cli("export", "t.tape").data == data


def test_import_says_that_a_source_was_rewritten(cli):
    for data in (b"1\n2\n3\n", b"1\n"):
        Path("in.jsonl").write_bytes(data)
        done = cli("import", "in.jsonl", "-o", "t.tape")
    assert (done.status, "rewritten, and lacks 2 lines" in done.err) == (0, True)


def test_import_warns_of_a_format_that_does_not_fit(cli):
    Path("in.jsonl").write_bytes(samples.jsonl(samples.PI))
    done = cli("import", "in.jsonl", "-o", "t.tape", "--format", "codex")
    assert (done.status, "looks like pi, and as codex" in done.err) == (0, True)


@pytest.mark.parametrize(("store", "ignored"), [(".tapehead/", True), ("history", False)])
def test_a_projects_store_is_ignored_by_git_from_its_first_import(cli, store, ignored):
    Path("in.jsonl").write_bytes(samples.jsonl(samples.PI))
    assert cli("import", "in.jsonl", "--into", store).status == 0
    assert Path(store, ".gitignore").exists() == ignored


@pytest.mark.parametrize("command", [["append"], ["recover"], ["scrub", "--detect"], ["import", os.devnull, "-o"]])
def test_a_locked_tape_names_an_option_that_the_command_has(cli, command):
    with tapehead.open("t.tape", "a"):
        done = cli(*command, "t.tape", "--wait", 0.01)
    assert (done.status, "pass --wait SECONDS" in done.err) == (1, True)


def test_import_a_folder(cli):
    files = {
        "one/s1.jsonl": samples.jsonl(samples.CLAUDE),
        "one/s1/subagents/agent-1.jsonl": samples.jsonl(samples.talk(2)),
        "one/s1/subagents/agent-1.meta.json": b'{"agentType": "helper"}',
        "two/broken.jsonl.gz": gzip.compress(b"{}\n")[:-3],
        "two/chat.json": json.dumps(samples.CHAT).encode(),
        "two/rollout.jsonl.gz": gzip.compress(samples.jsonl(samples.CODEX)),
        "two/README.md": b"# Notes",
    }
    for name, data in files.items():
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).write_bytes(data)
    done = cli("import", "in", "--into", "store", "--json")
    assert [result["format"] for result in done.objects] == ["claude-code", "claude-code", "openai-chat", "codex"]
    assert (done.status, "broken.jsonl.gz" in done.err, "1 JSON file without" in done.err) == (1, True, True)
    assert tapehead.Store("store").keys() == ["agent-1", "chat", "rollout", "s1"]
    assert {result["added"] for result in cli("import", "in", "--into", "store", "--json").objects} == {0}


@pytest.mark.parametrize("target", ["out.jsonl", "out.parquet"])
def test_export_writes_a_file_with_frames_missing_only_when_asked(cli, target):
    if target.endswith(".parquet"):
        pytest.importorskip("pyarrow")
    Path(target).write_bytes(b"the last good copy")
    assert cli("export", damaged("t.tape"), "-o", target).status == 4
    assert (Path(target).read_bytes(), sorted(os.listdir())) == (b"the last good copy", [target, "t.tape"])
    assert cli("export", "t.tape", "-o", target, "--skip-damage").status == 4
    assert Path(target).read_bytes()[:4] == (b"PAR1" if target.endswith(".parquet") else b'{"n"')


def test_export_never_replaces_a_tape(cli):
    done = cli("export", record("t.tape"), "-o", "t.tape")
    assert (done.status, "is a tape" in done.err, len(payloads("t.tape"))) == (1, True, 3)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_append_splits_at_newlines_alone(cli, end):
    records = [{"t": "a\u2028b"}, {"t": "a\u2029b"}, {"t": "a\x85b"}]
    data = "".join(json.dumps(record, ensure_ascii=False) + end for record in records).encode()
    assert spawn("append", "t.tape", "--json", input=data).objects == [{"path": "t.tape", "first": 0, "frames": 3}]
    assert [json.loads(data) for data in payloads("t.tape")] == records
    assert cli("export", "t.tape").data == data


def test_append_writes_each_line_as_it_arrives():
    record("t.tape", 0)
    with subprocess.Popen([*PROGRAM, "append", "t.tape"], stdin=subprocess.PIPE, bufsize=0) as writer:
        writer.stdin.write(b"one\ntw")
        deadline = time.monotonic() + 30
        while not payloads("t.tape") and time.monotonic() < deadline:
            time.sleep(0.01)
        writer.kill()
    assert payloads("t.tape") == [b"one"]


def test_append_says_that_it_closed_a_torn_tail():
    done = spawn("append", torn("t.tape"), "--kind", "note", "--sync", input=b"no newline")
    assert (done.status, "torn tail" in done.err, "1 whole frame" in done.err) == (0, True, True)
    assert payloads("t.tape")[3:] == [b"no newline"]


@pytest.mark.parametrize("command", [["append", "t.tape"], ["import", "-", "-o", "t.tape"]], ids=" ".join)
def test_a_full_disk_is_one_line_and_loses_nothing(cli, command):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (65536, 65536))

    data = b"".join(b'"%x"\n' % pow(7, 4000 + n * 9) for n in range(100))
    first = data[: data.index(b"\n") + 1]
    spawn(*command, input=first)
    done = spawn(*command, input=data[len(first) :] if command[0] == "append" else data, preexec_fn=limit)
    assert (done.status, done.err.count("\n"), "t.tape" in done.err) == (1, 1, True)
    kept = cli("export", "t.tape").data
    assert kept.startswith(first) and data.startswith(kept)
    assert spawn(*command, input=data[len(kept) :] if command[0] == "append" else data).status == 0
    assert cli("export", "t.tape") == (0, data, "")


def test_scrub_says_to_revoke_only_if_it_removed_a_value(cli):
    with open(record("a.tape"), "ab") as file:
        file.write(b"junkjunk")
    told = cli("scrub", "a.tape", "--detect").out
    assert ("dropped 8 bytes" in told, "Revoke" in told, "push --replace" in told) == (True, False, True)


@pytest.mark.parametrize("flags", [[], ["--yes"], ["--dry-run"]])
def test_rm_says_that_there_are_no_tapes_or_that_it_kept_one(cli, flags):
    done = cli("rm", ".", *flags)
    assert done.status == 0 and "no *.tape files here" in done.err
    assert cli("rm", "mistyped", *flags).status == 1
    command = ["rm", record("a.tape"), "--older-than", "9000w", *flags]
    assert cli(*command).out == "a.tape: kept\n"
    assert cli(*command, "--json").objects[0]["status"] == "unchanged"
