"""tapehead view: one page, or a folder of them."""

import json
import os
import stat
from pathlib import Path

import pytest

import tapehead
from tapehead.view import entries
from tests.cli.conftest import damaged, record
from tests.transcripts.samples import claude, codex, item, result, use, when
from tests.view.support import data_in, imported


def page(name):
    return data_in(Path("pages", name).read_bytes())


def links(name):
    return {entry["call_id"]: entry["links"][0][0] for entry in page(name)["entries"] if "links" in entry}


def test_limits_are_stated_and_nothing_is_half_written(cli, monkeypatch):
    monkeypatch.setattr(entries, "PAGE_SIZE_MAX", 5000)
    monkeypatch.setattr(entries, "TEXT_SIZE_MAX", 10)
    with tapehead.open("a.tape", "x") as tape:
        tape.extend([b"x" * 25] * 100)
    done = cli("view", "a.tape", "-o", "page.html")
    assert (done.status, os.listdir()) == (1, ["a.tape"])
    assert "--start and --stop" in done.err
    assert "15 more characters" in cli("view", "a.tape", "-o", "-", "--stop", 5).out
    assert cli("view", "a.tape", "-o", "a.tape", "--stop", 5).status == 1
    assert tapehead.verify("a.tape").frames == 100


@pytest.mark.parametrize(
    ("arguments", "status", "told"),
    [
        ("a.tape -o a.html --start 2 --stop 2", 2, "leave no frames"),
        ("a.tape -o a.html --start 2 --stop 1", 2, "leave no frames"),
        ("a.tape -o a.html --stop 0", 2, "leave no frames"),
        ("a.tape -o a.html --start 3", 1, "The tape has 3 frames"),
        ("b.tape -o a.html --stop 3", 1, "The tape has 0 frames"),
        ("a.tape b.tape -o a.html", 2, "need a folder"),
        (". -o -", 2, "need a folder"),
        (". -o pages --start 1", 2, "for one page"),
    ],
)
def test_what_is_refused(cli, arguments, status, told):
    record("a.tape"), tapehead.open("b.tape", "x").close()
    done = cli("view", *arguments.split())
    assert (done.status, sorted(os.listdir())) == (status, ["a.tape", "b.tape"])
    assert told in done.err


@pytest.mark.parametrize(
    ("arguments", "is_folder"),
    [("in/a.tape -o out", False), ("in/a.tape -o out/", True), ("in -o out", True), ("in/a.tape -o in", True)],
)
def test_when_the_target_is_a_folder(cli, arguments, is_folder):
    os.mkdir("in")
    record("in/a.tape")
    assert cli("view", *arguments.split()).status == 0
    assert Path(arguments.split()[-1], "index.html").is_file() == is_folder


def test_names_are_safe_and_never_collide(cli):
    paths = ["a/run.tape", "b/run.tape", "b/RUN.tape", "b/run-2.tape", "index.tape", "..#?<x>.tape", "文.tape"]
    for path in paths:
        Path(path).parent.mkdir(exist_ok=True)
        record(path)
    assert cli("view", *paths, "-o", "pages").status == 0
    names = [f"{stem}.html" for stem in ("run", "run-2", "RUN-3", "run-2-2", "index-2", "x", "tape")]
    assert [row["page"] for row in page("index.html")["rows"]] == names
    assert [page(name)["name"] for name in names] == [os.path.basename(path) for path in paths]
    assert {stat.S_IMODE(path.stat().st_mode) for path in Path("pages").iterdir()} == {0o600}


def test_one_bad_tape_does_not_stop_the_others(cli):
    Path("a.tape").write_bytes(b"no tape at all" * 9)
    record("b.tape")
    assert cli("view", ".", "-o", "pages").status == 0
    done = cli("view", "a.tape", "gone.tape", "b.tape", "-o", "pages")
    assert done.status == 1 and "a.tape" in done.err and "gone.tape" in done.err
    assert ["problem" in row for row in page("index.html")["rows"]] == [True, True, False]
    assert cli("view", damaged("c.tape"), "b.tape", "-o", "pages").status == 4
    assert [row.get("has_losses") for row in page("index.html")["rows"]] == [True, None]


def test_subagents_are_matched_by_id_or_by_request(cli):
    calls = [use("t1", "Agent", prompt="Same."), use("t2", "Agent", prompt="Same."), use("t3", "Task", prompt="Own.")]
    answer = claude(2, "user", [result("t2", "Done.")], toolUseResult={"agentId": "a"})
    imported([claude(0, "user", "Go."), claude(1, "assistant", calls), answer], "main")
    deeper = claude(1, "assistant", [use("t4", "Agent", prompt="Deeper.")], isSidechain=True)
    for name, request in {"a": "Same.", "b": "Same.", "c": "Own.", "d": "Deeper.", "e": "Warmup"}.items():
        imported([claude(0, "user", request, isSidechain=True), *[deeper] * (name == "c")], f"agent-{name}")
    imported([claude(0, "user", "Own.", isSidechain=True, sessionId="other")], "agent-0")
    assert cli("view", ".", "-o", "pages").status == 0
    assert links("main.html") == {"t1": "agent-b.html", "t2": "agent-a.html", "t3": "agent-c.html"}
    assert links("agent-c.html") == {"t4": "agent-d.html"}
    parents = [row.get("parent") for row in page("index.html")["rows"]]
    assert parents == [None, "main.html", "main.html", "main.html", "agent-c.html", "main.html", None]


@pytest.mark.parametrize("answer", [{"agent_id": "child"}, {"task_name": "/root/birds"}])
def test_a_codex_subagent_is_matched(cli, answer):
    call = {"type": "function_call", "call_id": "c1", "name": "spawn_agent", "arguments": '{"message":"Count."}'}
    output = {"type": "function_call_output", "call_id": "c1", "output": json.dumps(answer)}
    imported([codex(0, "session_meta", id="root"), *(codex(1, "response_item", **each) for each in (call, output))])
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "root", "agent_path": "/root/birds"}}}
    said = codex(3, "response_item", **item("assistant", "Nine."))
    imported([codex(2, "session_meta", id="child", source=source), said], "birds")
    assert cli("view", ".", "-o", "pages").status == 0
    assert links("run.html") == {"c1": "birds.html"}


def gemini(n, type, content, **more):
    return {"id": f"{n:036}", "timestamp": when(n), "type": type, "content": content, **more}


def test_gemini_subagents_are_matched(cli):
    """The calls of one response share a record, which names all of their subagents."""
    parent, agents = "0" * 36, ["1" * 36, "2" * 36, "3" * 36]
    asked = [("invoke_agent", {"prompt": "Count."})] * 2 + [("bird_counter", {"question": "How many?"})]
    calls = [
        {"id": f"t{n}", "name": name, "args": arguments, "result": "Nine.", "agentId": agents[n]}
        for n, (name, arguments) in enumerate(asked)
    ]
    said = [gemini(1, "user", "Go."), gemini(2, "gemini", "", toolCalls=calls[:2])]
    imported([{"sessionId": parent, "projectHash": "h"}, *said, gemini(3, "gemini", "", toolCalls=calls[2:])], "main")
    os.makedirs(f"chats/{parent}")
    for n, agent in enumerate(agents):
        records = [{"sessionId": agent, "projectHash": "h", "startTime": when(n)}, gemini(n, "user", "Task: Count.")]
        imported(records, f"chats/{parent}/{agent}")
    assert cli("view", ".", "-o", "pages").status == 0
    assert links("main.html") == {f"t{n}": f"{agent}.html" for n, agent in enumerate(agents)}


def test_a_qwen_subagent_is_matched(cli):
    def qwen(n, type, part, **more):
        return claude(n, type, "", **more) | {"message": {"role": "model" if n else "user", "parts": [part]}}

    call = {"id": "t1", "name": "agent", "args": {"description": "Birds", "prompt": "Count."}}
    imported([qwen(0, "user", {"text": "Go."}), qwen(1, "assistant", {"functionCall": call})], "main")
    imported([qwen(0, "user", {"text": "Count."}, isSidechain=True, agentId="explore-1")], "agent-explore-1")
    assert cli("view", ".", "-o", "pages").status == 0
    assert (page("main.html")["format"], links("main.html")) == ("qwen-code", {"t1": "agent-explore-1.html"})
