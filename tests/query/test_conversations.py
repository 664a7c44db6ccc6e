"""`sql`'s views of conversations."""

import json

import pytest

import tapehead
from tapehead.session import Session
from tapehead.transcripts import import_file
from tests.transcripts import samples

sql = pytest.importorskip("tapehead.query.sql", exc_type=ImportError)


@pytest.fixture
def folder(tmp_path):
    with Session(tmp_path / "own.tape", dialect="anthropic") as session:
        session.add({"role": "user", "content": "<system-reminder>x</system-reminder>Fix \ud800"})
        calls = [{"type": "tool_use", "id": name, "name": "run", "input": {"what": name}} for name in "abc"]
        session.add({"role": "assistant", "content": calls}, meta={"model": "m", "usage": {"output_tokens": 49}})
        session.result("a", "fine")
        at = session.result("b", "broken", error=True)
        session.fork(tmp_path / "fork.tape", at=at)
    with tapehead.open(tmp_path / "other.tape", "a") as tape:
        tape.append(b"no conversation")
    return tmp_path


def test_the_views_have_each_message_call_and_response(folder):
    ask = sql.connect(folder / "own.tape").sql
    assert ask("SELECT format, role, typed, taken_back FROM messages").fetchall() == [
        ("session", "user", "Fix \ufffd", False)
    ]
    assert ask("SELECT arguments->>'what', state, failed, result FROM calls ORDER BY id").fetchall() == [
        ("a", "returned", False, "fine"),
        ("b", "returned", True, "broken"),
        ("c", "requested", None, None),
    ]
    everything = sql.connect(folder).sql("SELECT tape, model, output FROM usage").fetchall()
    assert everything == [(str(folder / "own.tape"), "m", 49)]
    assert sql.connect(folder, until=1).sql("FROM calls").fetchall() == []


@pytest.mark.parametrize("records", [samples.CLAUDE, samples.CODEX, samples.PI, samples.CHAT])
def test_every_format_gives_the_calls_of_its_session(tmp_path, records):
    (tmp_path / "a.jsonl").write_bytes(samples.jsonl(records))
    import_file(tmp_path / "a.jsonl", tmp_path / "a.tape")
    with Session(tmp_path / "a.tape", readonly=True) as session:
        wanted = [(call.id, call.name, call.arguments, call.state) for call in session.calls()]
    found = sql.connect(tmp_path).sql("SELECT id, name, arguments, state FROM calls ORDER BY seq, id").fetchall()
    assert wanted and [(id, name, json.loads(given), state) for id, name, given, state in found] == wanted


def test_a_table_of_the_users_own_comes_first(folder):
    connection = sql.connect(folder)
    connection.execute("CREATE TABLE calls AS SELECT 7 AS mine")
    assert connection.sql("FROM calls").fetchall() == [(7,)]
