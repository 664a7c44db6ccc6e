"""The command on every layer's tapes, which must work afterwards."""

import asyncio
import json
import shutil

import pytest

import tapehead
from tapehead import transcripts as importing
from tapehead.cli import main
from tapehead.memory import Memory
from tapehead.scrub import scrub
from tapehead.scrub.secrets import MARKER
from tapehead.session import Session
from tests.adapters.drivers import DRIVERS
from tests.scrub.fakes import API_KEY, DATABASE_URL, PASSWORD, letters
from tests.scrub.support import holds, payloads, tear, write
from tests.transcripts.samples import claude, jsonl, result, text, use


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*args, status=0):
        found = main(["scrub", *map(str, args)])
        run.out, run.err = capfd.readouterr()
        assert found == status, run.err
        assert API_KEY not in run.out + run.err and PASSWORD not in run.out + run.err
        return run.out

    return run


def context(path):
    with Session(path, readonly=True) as session:
        return session.context().messages


def call(call_id, **arguments):
    function = {"name": "get", "arguments": json.dumps(arguments)}
    return {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": function}]}


@pytest.mark.parametrize("how", [["--detect"], ["--secret-file", "leaked.txt"]])
def test_a_result_a_summary_and_a_torn_tail(cli, tmp_path, how):
    path = tmp_path / "run.tape"
    (tmp_path / "leaked.txt").write_text(f"{API_KEY}\n{PASSWORD}\n")
    with Session(path, dialect="openai") as session:
        session.add([{"role": "user", "content": "show the env"}, call("c1")])
        session.result("c1", f"KEY={API_KEY}\nDB={DATABASE_URL}")
        session.add({"role": "user", "content": "thanks"})
        session.compact({"role": "user", "content": f"The key is {API_KEY}."}, keep_from=session.cuts()[-1])
    tear(path, API_KEY)
    report = cli(path, *how)
    assert "removed 3 values from 2 of" in report
    assert "source file and any copies" in report
    assert tapehead.verify(path).status == "intact"
    assert not holds(path, API_KEY) and not holds(path, PASSWORD)
    with Session(path) as session:
        session.add({"role": "assistant", "content": "done"})
    assert [m["content"] for m in context(path)] == [f"The key is {MARKER}.", "thanks", "done"]


def test_nothing_is_masked_unasked_and_a_page_token_survives(cli, tmp_path):
    def arguments():
        return [json.loads(c["function"]["arguments"]) for m in context(path) for c in m.get("tool_calls", [])]

    path, page = tmp_path / "run.tape", {"page_token": letters(44)}
    with Session(path, dialect="openai") as session:
        session.add([{"role": "user", "content": "go"}, call("c1", **page), call("c2", api_key=API_KEY)])
    assert arguments() == [page, {"api_key": API_KEY}]
    cli(path, "--detect")
    assert arguments() == [page, {"api_key": MARKER}]


def test_thinking_whose_signature_no_longer_fits_leaves_the_context(cli, tmp_path):
    thinking = [{"type": "thinking", "thinking": words, "signature": "c2ln"} for words in (API_KEY, "hm")]
    with Session(tmp_path / "run.tape", dialect="anthropic") as session:
        session.add([{"role": "user", "content": "go"}, {"role": "assistant", "content": [*thinking, text("ok")]}])
    cli("run.tape", "--detect")
    assert context("run.tape")[1]["content"] == [thinking[1], text("ok")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_importing_again_does_not_bring_a_line_back(cli, tmp_path, encoding):
    source, path = tmp_path / "s.jsonl", tmp_path / "s.tape"
    records = [
        claude(0, "user", f"use {API_KEY}"),
        claude(1, "assistant", [use("t1", command=f"psql {DATABASE_URL}")]),
        claude(2, "user", [result("t1", "ok")]),
    ]
    lines = jsonl(records).decode() + f"a bad line with {API_KEY}\n"
    source.write_bytes(lines.encode(encoding))
    importing.import_file(source, path)
    cli(path, "--detect")
    assert importing.import_file(source, path).added == 0
    lines += jsonl([claude(3, "assistant", [text("done")])]).decode()
    source.write_bytes(lines.encode(encoding))
    assert importing.import_file(source, path).added == 1
    with tapehead.open(path) as tape:
        exported = b"".join(importing.export(tape)).decode(encoding)
    assert exported == lines.replace(API_KEY, MARKER).replace(PASSWORD, MARKER)
    assert len(context(path)) == 4


def test_nor_does_it_bring_a_number_back(tmp_path):
    source, path, lines = (tmp_path / "s.jsonl", tmp_path / "s.tape", ['{"n":1}\n', '{"card":12345678,"n":2}\n'])
    source.write_text("".join(lines))
    importing.import_file(source, path)
    assert scrub(path, ["12345678"]).removed == 1
    for version in lines, lines[::-1]:
        source.write_text("".join(version))
        importing.import_file(source, path)
        assert not holds(path, "12345678")


def test_real_transcripts_keep_their_calls_and_context(tmp_path, transcripts):
    for folder in "claude-code", "codex", "pi":
        source = max(transcripts.glob(f"{folder}/*.jsonl"), key=lambda path: path.stat().st_size)
        path, copy = tmp_path / f"{folder}.tape", tmp_path / "copy.tape"
        importing.import_file(source, path)
        shutil.copy(path, copy)
        assert scrub(path, [" the "], detect=True).removed > 10
        assert not holds(path, " the ")
        with Session(path, readonly=True) as new, Session(copy, readonly=True) as old:
            assert [(c.id, c.state) for c in new.calls()] == [(c.id, c.state) for c in old.calls()]
            assert len(new.context().messages) == len(old.context().messages)
        assert importing.import_file(source, path).added == 0


def test_a_memory_store_loses_it_from_tapes_and_index(cli, tmp_path):
    secret, store = "zanzibarquux", tmp_path / "store"
    (tmp_path / "leaked.txt").write_text(secret)
    Memory(store).remember(f"the staging door code is {secret}")
    with Session(store / "run.tape", dialect="openai") as session:
        session.add({"role": "user", "content": f"open the staging door with {secret}"})
    assert len(Memory(store).recall(secret, semantic=False)) == 2
    assert "deleted the search index" in cli(store, "--secret-file", "leaked.txt")
    assert not any(secret.encode() in path.read_bytes() for path in store.rglob("*") if path.is_file())
    assert Memory(store).recall(secret, semantic=False) == []
    assert [MARKER in item.text for item in Memory(store).recall("staging door", semantic=False)] == [True, True]


def test_a_python_caller_leaves_no_secret_in_the_index(tmp_path):
    secret = "zanzibarquux"
    with Session(tmp_path / "run.tape", dialect="openai") as session:
        session.add({"role": "user", "content": f"open the staging door with {secret}"})
    assert Memory(tmp_path).recall(secret, semantic=False)

    def holders():
        return [path for path in tmp_path.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]

    assert (scrub(tmp_path / "run.tape", [secret], dry_run=True).indexes, bool(holders())) == ([], True)
    result = scrub(tmp_path / "run.tape", [secret])
    assert (holders(), len(result.indexes)) == ([], 1)


@pytest.mark.parametrize("package", DRIVERS)
def test_an_adapter_that_is_running_goes_on_from_the_cleaned_tape(cli, tmp_path, package):
    pytest.importorskip(package)
    driver = DRIVERS[package](tmp_path / "store")
    asyncio.run(driver.add("s", f"{API_KEY} {'.' * 200}"))
    cli("store", "--detect", "--wait", 30)
    [path] = (tmp_path / "store").iterdir()
    assert not holds(path, API_KEY)
    asyncio.run(driver.add("s", "next"))
    assert asyncio.run(driver.read("s")) == [f"{MARKER} {'.' * 200}", "next"]


def test_langgraph_messages_bytes_and_pickles(cli, tmp_path):
    pytest.importorskip("langgraph")
    from langchain_core.messages import HumanMessage
    from langgraph.checkpoint.base import empty_checkpoint
    from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

    from tapehead.adapters.langgraph import TapeSaver

    def values(key, padded):
        messages = [HumanMessage(f"{n} {key}", id=str(n)) for n in range(10)]
        return {"m": messages, "text": key.encode(), "raw": b"\xff" + padded.encode(), "pickled": [padded, 1j]}

    with TapeSaver(tmp_path, serde=JsonPlusSerializer(pickle_fallback=True)) as saver:
        checkpoint = {**empty_checkpoint(), "channel_values": values(API_KEY, API_KEY)}
        config = saver.put({"configurable": {"thread_id": "t"}}, checkpoint, {}, {})
    cli("t.tape", "--detect")
    assert saver.get(config)["channel_values"] == values(MARKER, MARKER.ljust(len(API_KEY), "*"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_secret_file_as_editors_save_it(cli, tmp_path, encoding):
    write(tmp_path / "run.tape", "a pässword, b hunter2")
    (tmp_path / "leaked.txt").write_bytes("pässword \r\n\r\nmistyped\r\nhunter2".encode(encoding))
    report = json.loads(cli("run.tape", "--secret-file", "leaked.txt", "--json"))
    assert (report["removed"], report["rules"], report["rewritten"]) == (2, {"given": 2}, True)
    assert "line 3 of the secret file is in no frame" in cli.err
    assert payloads(tmp_path / "run.tape") == [f"a {MARKER}, b {MARKER}".encode()]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n \n", "empty"),
        (b"hunter2\n\nab", "line 3"),
        (b"a\0b\0", "not text"),
        (b"p\xe4ssword", "UTF-8"),
        (b"x" * 2**21, "over 1 MiB"),
    ],
    ids=["empty", "short", "binary", "latin-1", "huge"],
)
def test_a_bad_secret_file_changes_nothing(cli, tmp_path, content, message):
    write(tmp_path / "run.tape", "hunter2")
    (tmp_path / "leaked.txt").write_bytes(content)
    cli("run.tape", "--secret-file", "leaked.txt", status=1)
    assert message in cli.err
    assert payloads(tmp_path / "run.tape") == [b"hunter2"]


def test_usage_dry_runs_and_what_cannot_be_reached(cli, tmp_path):
    path = write(tmp_path / "run.tape", API_KEY)
    cli(path, status=2)
    cli("missing.tape", "--detect", status=1)
    assert "would remove 1 value" in cli(path, "--detect", "--dry-run")
    assert holds(path, API_KEY)
    (tmp_path / "junk.tape").write_text("junk")
    (tmp_path / "backup").hardlink_to(path)
    cli(tmp_path, "--detect")
    assert "junk.tape" in cli.err and "1 other hard link" in cli.err
    assert not holds(path, API_KEY)
