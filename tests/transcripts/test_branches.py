"""The context follows the live branch, and history marks the rest."""

import random

import pytest

import tapehead
from tapehead.session import Branches, Session, history
from tapehead.transcripts import Link
from tapehead.transcripts.formats.pi import Pi
from tests.engine.helpers import count_reads
from tests.transcripts.samples import boundary, claude, codex, item, jsonl, pi, result, text, use


def said(n, parent=..., **more):
    """A prompt if n is even, and otherwise an answer."""
    more |= {} if parent is ... else {"parentUuid": None if parent is None else f"u{parent}"}
    return claude(n, "assistant" if n % 2 else "user", f"m{n}", **more)


def aside(n, parent):
    return {"type": "attachment", "sessionId": "s1", "uuid": f"u{n}", "parentUuid": f"u{parent}", "attachment": {}}


def summary(n):
    return claude(n, "user", f"summary {n}", isCompactSummary=True)


def taken_back(desk):
    return [each.text for each in history(desk.tape) if each.taken_back and each.text]


FOUR = [said(0, None), said(1), said(2), said(3)]


@pytest.mark.parametrize(
    ("more", "live", "gone"),
    [
        ([said(4, 1)], "m0 m1 m4", "m2 m3"),
        ([aside(9, 1), said(4, 9)], "m0 m1 m4", "m2 m3"),
        ([said(5, 2)], "m0 m1 m2 m5", "m3"),
        ([said(4, None)], "m4", "m0 m1 m2 m3"),
        ([said(4, 1), said(5), said(6, 3)], "m0 m1 m2 m3 m6", "m4 m5"),
        ([aside(9, 0)], "m0 m1 m2 m3", ""),
        ([said(4, 77)], "m0 m1 m2 m3 m4", ""),
        ([*FOUR[:2], said(4)], "m0 m1 m2 m3 m4", ""),
        ([said(10, None, isSidechain=True), said(11, isSidechain=True), said(4)], "m0 m1 m2 m3 m4", ""),
        ([claude(4, "user", "<bash-input>ls", parentUuid="u0")], "m0 m1 m2 m3 <bash-input>ls", ""),
        ([boundary(4), summary(5), said(6, 1)], "m0 m1 m6", "m2 m3 summary 5"),
        ([boundary(4), summary(5), *FOUR, said(7, 5)], "summary 5 m7", ""),
        ([boundary(4), summary(5), said(7, 5), boundary(8), summary(9), said(10, 7)], "summary 5 m7 m10", "summary 9"),
        (
            [boundary(4, preservedSegment={"headUuid": "u3", "tailUuid": "u3"}), summary(5), said(6, 3)],
            "summary 5 m3 m6",
            "",
        ),
    ],
)
def test_claude_code(desk, more, live, gone):
    desk.load(jsonl(FOUR))
    with Session(desk.tape, readonly=True) as following:
        before = following.context()
        desk.load(jsonl(FOUR + more))
        assert following.context() == desk.context()
        assert following.context(at=3) == before
    assert " ".join(desk.texts()).replace("|", " ") == live
    assert " ".join(taken_back(desk)) == gone
    texts = [each.text for each in history(desk.tape) if each.text]
    assert len(texts) == len(set(texts))


def test_parallel_results_are_siblings_and_live(desk):
    calls = [claude(n, "assistant", [use(f"t{n}")], response="one") for n in (1, 2)]
    results = [claude(5 - n, "user", [result(f"t{n}", "ok")], parentUuid=f"u{n}") for n in (2, 1)]
    desk.load(jsonl([said(0, None), *calls, *results, said(5, 3), *calls]))
    assert taken_back(desk) == []
    assert [(call[0], call[3]) for call in desk.calls()] == [("t1", "returned"), ("t2", "returned")]
    assert [len(message["content"]) for message in desk.context().messages[1:3]] == [2, 2]


def test_codex_takes_back_whole_turns_and_their_compactions(desk):
    def turn(n):
        roles = [("user", f"ask {n}"), ("user", "<skill>x</skill>"), ("assistant", f"answer {n}")]
        return [codex(n, "response_item", **item(*each)) for each in roles]

    back = codex(9, "event_msg", type="thread_rolled_back", num_turns=1)
    desk.load(jsonl([*turn(1), *turn(2), codex(3, "compacted", message="So far"), *turn(4), back, back, *turn(5)]))
    assert [words for words in desk.texts() if "<" not in words] == ["ask 1", "answer 1", "ask 5", "answer 5"]
    assert [words for words in taken_back(desk) if "ask" in words] == ["ask 2", "ask 4"]


@pytest.mark.parametrize("end", [b"", b'"}}\r', b'"}}'], ids=["cut short", "CR", "whole"])
def test_a_codex_prompt_counts_on_the_line_of_an_event(desk, end):
    first, second = (codex(n, "response_item", **item("user", f"ask {n}")) for n in (1, 3))
    event = jsonl([codex(2, "event_msg", type="agent_message", message="Well")]).removesuffix(b'"}}\n') + end
    desk.load(data := jsonl([first]) + event + jsonl([second]))
    assert desk.texts() == ["ask 1", "ask 3"]
    desk.load(data + jsonl([codex(4, "event_msg", type="thread_rolled_back", num_turns=1)]))
    assert desk.texts() == ["ask 1"]


@pytest.mark.parametrize("seed", range(20))
def test_pi_follows_the_path_from_its_last_entry(desk, seed):
    chance, parents, lines = random.Random(seed), {}, []
    for n in range(30):
        parents[n] = n - 1 if n < 2 or chance.random() < 0.7 else chance.randrange(-1, n)
        lines.append(pi(n, "user", [text(f"m{n}")]) | {"parentId": f"e{parents[n]}" if parents[n] >= 0 else None})
    if seed % 2:  # the source is rewritten, so that the tape only points at its lines
        desk.load(jsonl([{"type": "session", "id": "old", "cwd": "/"}, *lines[:20]]))
    desk.load(jsonl(lines))
    path = [29]
    while parents[path[0]] >= 0:
        path.insert(0, parents[path[0]])
    assert "|".join(desk.texts()) == "|".join(f"m{n}" for n in path)
    assert taken_back(desk) == [f"m{n}" for n in range(30) if n not in path]


def test_a_later_version_takes_its_record_s_place(desk, monkeypatch):
    def link(self, record):
        return (
            Link(record["id"][0], replaces=True) if "id" in record else Link(step=False, undo_from=record["parentId"])
        )

    monkeypatch.setattr(Pi, "link", link)
    notes = [pi(0, "user", note) | {"id": note} for note in ("a1", "b1", "a2", "c1", "c2")]
    desk.load(jsonl([*notes, {"parentId": "c"}]))
    assert desk.texts() == ["a2", "b1"]
    assert [(each.text, each.taken_back) for each in history(desk.tape)] == [("b1", False), ("a2", False), ("c2", True)]


def test_opening_and_catching_up_read_only_the_end(desk, monkeypatch):
    noise = random.Random(0).randbytes
    old = [said(n, filler=noise(1000).hex()) for n in range(8000)]
    desk.load(jsonl([*old, boundary(8000), summary(8002) | {"parentUuid": "u8000"}, said(8003), said(8004)]))
    desk.load(desk.source.read_bytes() + jsonl([said(8006, 8003)]))
    reads = count_reads(monkeypatch)
    assert desk.texts() == ["summary 8002", "m8003", "m8006"]
    with tapehead.open(desk.tape) as tape:
        branches = Branches(tape, 8004)
        assert [seq for seq in range(branches.first, len(tape)) if branches.is_taken_back(seq)] == [8003]
    assert sum(reads) < desk.tape.stat().st_size / 2
