"""`doctor`, and `--all`."""

import json
import shlex
from pathlib import Path

import pytest

from tapehead import memory
from tapehead.cli.group import run
from tapehead.transcripts import REGISTERED
from tests.transcripts import more_samples, samples


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name in (
        "TAPEHEAD_HOME",
        "XDG_DATA_HOME",
        "GEMINI_CLI_HOME",
        *(f.folder_variable for f in REGISTERED.values()),
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    for name in ("shop", "other"):
        (tmp_path / name / ".git").mkdir(parents=True)
        (tmp_path / name / ".git" / "HEAD").write_text("ref: refs/heads/main\n")
    monkeypatch.chdir(tmp_path / "shop")
    return tmp_path / "shop"


def transcript(name, folder):
    path = Path.home() / ".claude" / "projects" / folder.name / f"{name}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(samples.jsonl([record | {"cwd": str(folder), "sessionId": name} for record in samples.CLAUDE]))
    return path


def fire(name, path, folder):
    event = {"hook_event_name": name, "transcript_path": str(path), "cwd": str(folder), "session_id": path.stem}
    memory.serve_hook(json.dumps(event).encode(), pytest.fail)


def faults():
    return [check for check in memory.doctor().checks if not check.ok]


def test_it_says_whether_the_hooks_are_installed_and_when_they_ran(project):
    assert {check.name for check in faults()} == {"hooks"} and not (project / ".tapehead").exists()
    settings = Path(memory.install("claude-code").path)
    memory.install("codex")
    fire("Stop", transcript("a", project), project)
    checkup = memory.doctor()
    claude, codex = (check for check in checkup.checks if check.name == "hooks")
    assert checkup.ok and "Stop 2" in claude.detail and "PreCompact never" in claude.detail and claude.next is None
    assert "Stop never" in codex.detail and "trust" in codex.next

    moved = json.loads(settings.read_text())
    moved["hooks"]["Stop"][0]["hooks"][0]["command"] = "/gone/tapehead hook"
    settings.write_text(json.dumps(moved))
    [fault] = faults()
    assert "but Stop has no hook" in fault.detail and "hook install claude-code" in fault.next
    settings.write_text("{")
    assert ["cannot be parsed" in fault.detail for fault in faults()] == [True]


def test_it_names_this_projects_transcripts_without_a_tape_and_its_step_keeps_them(project):
    memory.install("claude-code")
    fire("Stop", transcript("kept", project), project)
    transcript("foreign", project.parent / "other")
    events = Path.home() / ".copilot" / "session-state" / "s" / "events.jsonl"
    events.parent.mkdir(parents=True)
    start = more_samples.copilot(0, "session.start", sessionId="s", context={"cwd": str(project)})
    events.write_bytes(samples.jsonl([start]))
    missed = transcript("missed", project)
    [fault] = faults()
    assert fault.files == [str(missed), str(events)]
    assert run(shlex.split(fault.next)[2:]) == 0
    assert faults() == []


def test_it_finds_damage_and_torn_tails(project, capfd):
    memory.install("claude-code")
    for name in ("a", "b"):
        fire("Stop", transcript(name, project), project)
    with open(project / ".tapehead" / "a.tape", "ab") as file:
        file.write(b"torn")
    with open(project / ".tapehead" / "b.tape", "r+b") as file:
        file.write(b"x" * 400)
    assert run(["doctor", "--json"]) == 1
    told = json.loads(capfd.readouterr().out)
    torn, damaged = (check for check in told["checks"] if not check["ok"])
    assert list(told) == ["ok", "checks"] and "recover" in torn["next"] and damaged["files"][0].endswith("b.tape")


def test_all_takes_every_store_of_the_user(project, capfd):
    for name, folder in (("a", project), ("b", project.parent / "other")):
        fire("Stop", transcript(name, folder), folder)
    for flags, expected in (([], {"a"}), (["--all"], {"a", "b"})):
        assert run(["sessions", "--json", *flags]) == 0
        assert {json.loads(line)["id"] for line in capfd.readouterr().out.splitlines()} == expected
    memory.install("claude-code")
    assert run(["doctor", "--all", "--json"]) == 1
    failed = {check["path"] for check in json.loads(capfd.readouterr().out)["checks"] if not check["ok"]}
    assert [path for path in failed if "other" in path] == list(failed)


@pytest.mark.parametrize("command", ["doctor", "sessions", "usage"])
@pytest.mark.parametrize("path", ["empty", "missing"])
def test_a_path_without_tapes_is_an_error(cli, command, path):
    Path("empty").mkdir()
    done = cli(command, path)
    assert (done.status, done.out, done.err) == (1, "", f"tapehead: {path}: no *.tape files here. Check the path.\n")
