"""tapehead context, calls and fork."""

import json

import pytest

import tapehead
from tapehead.cli import main
from tests.session.speak import assistant, user


@pytest.fixture
def command(s, capfd):
    s.configure(system="Be brief.")
    s.add(user("go"))
    s.add(assistant(s.dialect, None, "ab"))
    s.result("a", "two\nlines")

    def command(*argv, status=0):
        assert main([str(each) for each in argv]) == status
        captured = capfd.readouterr()
        return captured.err if status else captured.out

    return command


def test_context(s, path, command):
    shown, context = json.loads(command("context", path, "--json")), s.context()
    assert (shown["system"], shown["messages"], shown["seqs"]) == ("Be brief.", context.messages, context.seqs)
    assert [call["id"] for call in shown["pending"]] == ["b"]
    assert json.loads(command("context", path, "--at", 2, "--json"))["messages"] == [user("go")]
    assert "] result of work (a)\n    two\n    lines\n" in command("context", path)
    assert "(a)\n    two\n    ... 1 more line\n" in command("context", path, "--max-lines", 1)
    assert "no frame 99" in command("context", path, "--at", 99, status=1)


def test_calls(path, command):
    rows = [json.loads(line) for line in command("calls", path, "--json").splitlines()]
    assert [(row["id"], row["state"], row["arguments"]) for row in rows] == [
        ("a", "returned", {"n": 1}),
        ("b", "requested", {"n": 1}),
    ]
    table = command("calls", path, "--open")
    assert "requested" in table and "returned" not in table


def test_fork(path, command, tmp_path):
    new = tmp_path / "new.tape"
    assert json.loads(command("fork", path, new, "--at", 2, "--json"))["frames"] == 3
    assert json.loads(command("context", new, "--json"))["messages"] == [user("go")]
    assert "new.tape" in command("fork", path, new, status=1)


def test_a_torn_tail_is_reported_and_left_alone(s, path, command):
    s.close()
    torn = path.read_bytes() + b"half a chunk"
    path.write_bytes(torn)
    assert "torn tail" in command("calls", path, status=3)
    assert path.read_bytes() == torn


def test_a_tape_that_holds_no_session(command, tmp_path):
    with tapehead.open(tmp_path / "plain.tape", "x") as tape:
        tape.append(b"bytes")
    assert "holds no session" in command("context", tmp_path / "plain.tape", status=1)


def test_calls_fit_a_terminal(s, path, command, monkeypatch):
    s.add(assistant(s.dialect, None, "c"))
    monkeypatch.setattr("tapehead.cli.output.is_terminal", lambda: True)
    monkeypatch.setattr("tapehead.cli.commands.calls.json_text", lambda arguments: "x" * 500)
    monkeypatch.setenv("COLUMNS", "70")
    assert [len(line) for line in command("calls", path).splitlines()[1:]] == [70] * 3


def test_a_fork_names_its_parent_from_anywhere(path, command, monkeypatch):
    monkeypatch.chdir(path.parent)
    assert json.loads(command("fork", path.name, "new.tape", "--json"))["parent"]["path"] == str(path.resolve())
