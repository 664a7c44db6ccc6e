"""Reading and memory follow what is asked for, and not the size of the tape."""

import random
import tracemalloc
from unittest.mock import Mock

import pytest

from tapehead.cli import main
from tapehead.session import Session, loading
from tapehead.transcripts import import_file
from tests.engine.helpers import count_reads
from tests.session.speak import assistant, outline, states, user
from tests.transcripts import samples


def noise(seed, size=1000):
    return random.Random(seed).randbytes(size // 2).hex()


@pytest.mark.parametrize("with_call", [False, True])
def test_a_rewind_in_every_turn_costs_linear_reading(path, monkeypatch, with_call):
    reads = count_reads(monkeypatch)
    with Session(path, dialect="openai", durability="flush") as s:
        for turn in range(200):
            kept = s.add(user(noise(turn)))
            if with_call:
                kept = s.add(assistant("openai", None, [f"c{turn}"]))
                s.dispatch(f"c{turn}")
            s.add(assistant("openai", noise(-turn)))
            s.rewind(kept)
        context = s.context()
    assert sum(reads) < path.stat().st_size
    with Session(path) as s:
        assert s.context() == context
        assert states(s) == ["unknown"] * 200 * with_call
    assert [line[1] for line in outline(context.messages) if line[0] == "user"] == list(map(noise, range(200)))
    assert sum(reads) < 30 * path.stat().st_size


def test_opening_does_not_read_a_long_stretch_that_was_rewound(path, monkeypatch):
    with Session(path, dialect="openai", durability="buffered") as s:
        kept = s.add(user("kept"))
        for n in range(8000):
            s.add(user(noise(n, 2000)))
        s.rewind(kept)
    reads = count_reads(monkeypatch)
    with Session(path, readonly=True) as s:
        assert s.context().messages == [user("kept")]
    assert sum(reads) < path.stat().st_size / 2


@pytest.mark.parametrize("changing", ["last line", "first line"])
def test_many_cuts_in_an_import_cost_linear_reading(path, tmp_path, monkeypatch, changing):
    source, lines = tmp_path / "rollout.jsonl", []
    for turn in range(100):
        meta = samples.codex(0, "session_meta", instructions=f"Be brief. {turn * (changing == 'first line')}")
        lines.append(samples.codex(1, "response_item", **samples.item("user", noise(turn))))
        draft = samples.codex(2, "response_item", **samples.item("assistant", noise(-turn)))
        compacted = samples.codex(3, "compacted", message="So far")
        source.write_bytes(samples.jsonl([meta, compacted, *lines[-5 if changing == "first line" else 0 :], draft]))
        import_file(source, path)
    reads = count_reads(monkeypatch)
    with Session(path, readonly=True) as s:
        context = s.context()
        assert s.calls() == []
    assert context.system == meta["payload"]["instructions"]
    assert outline(context.messages)[-2:] == [("user", noise(99)), ("assistant", noise(-99))]
    assert sum(reads) < 40 * path.stat().st_size


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """60 MB of transcript, a third each in prompts, arguments and results."""
    source = tmp_path_factory.mktemp("large") / "large.jsonl"
    with source.open("wb") as file:
        for n in range(400):
            bulk = noise(n) * 50
            turn = [
                samples.claude(1, "user", bulk),
                samples.claude(2, "assistant", [samples.use(f"c{n}", command=bulk)]),
                samples.claude(3, "user", [samples.result(f"c{n}", bulk)]),
            ]
            file.write(samples.jsonl(turn))
    import_file(source, tape := source.with_suffix(".tape"))
    source.unlink()
    return tape


@pytest.mark.parametrize(
    "command",
    [
        "fork new.tape --at 10",
        "view -o page.html --stop 10",
        "context --at 10",
        "calls",
        "calls --open",
        "calls --json",
    ],
)
def test_memory_follows_what_is_asked_for(large, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    name, *rest = command.split()
    tracemalloc.start()
    try:
        assert main([name, str(large), *rest]) == 0
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 19_000_000, peak


def test_a_read_only_session_looks_for_its_context_once(path, monkeypatch):
    with Session(path, dialect="openai") as s:
        s.add(user("old"))
        s.compact(user("So far"), s.add(user("kept")))
    find_live = Mock(wraps=loading.find_live)
    monkeypatch.setattr(loading, "find_live", find_live)
    with Session(path, readonly=True) as early, Session(path, readonly=True) as late:
        assert early.context().messages == [user("So far"), user("kept")]
        assert find_live.call_count == 2
        with Session(path) as s:
            s.compact(user("Later"), s.add(user("new")))
        assert late.context().messages == [user("Later"), user("new")]
