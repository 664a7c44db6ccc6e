"""Lines that are too deep or too large: the work is done, or one line says why not."""

import json
import resource
import subprocess
import sys

import pytest

import tapehead
from tapehead.cli import main
from tapehead.session import Session
from tapehead.transcripts import import_file
from tests.limits import CAN_CAP_MEMORY
from tests.transcripts import samples

COMMANDS = ["calls", "calls --json", "context", "context --json", "cat", "view -o -", "fork new.tape"]
CLAUDE = [samples.claude(1, "user", "Go."), samples.claude(2, "assistant", [samples.use("c1", "dig", key="VALUE")])]
CHAT = [{"role": "user", "content": "Go."}, samples.chat_call("c1", "dig", {"key": "VALUE"})]


@pytest.fixture
def imported(path, tmp_path, monkeypatch):
    """Makes a tape whose frame 1 is a call with some JSON in its arguments."""
    monkeypatch.chdir(tmp_path)

    def imported(records, value):
        (source := tmp_path / "run.jsonl").write_bytes(samples.jsonl(records).replace(b'"VALUE"', value.encode()))
        import_file(source, path)

    return imported


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


@pytest.mark.parametrize("records", [CLAUDE, CHAT], ids=["claude", "chat"])
@pytest.mark.parametrize("command", COMMANDS)
def test_arguments_nested_600_deep_are_shown(path, imported, capfd, records, command):
    imported(records, nested(600))
    name, *rest = command.split()
    assert main([name, str(path), *rest]) == 0
    out, err = capfd.readouterr()
    assert not err
    if name != "fork":
        assert (nested(600) if command != "calls" else '{"a":' * 5) in out.replace("\\", "")
    with Session("new.tape" if name == "fork" else path) as s:
        assert s.calls()[0].arguments == {"key": json.loads(nested(600))}


def test_a_line_too_deep_to_parse_is_left_out_with_a_warning(path, imported, capfd):
    imported(CLAUDE, nested(200_000))
    for command in COMMANDS:
        name, *rest = command.split()
        assert main([name, str(path), *rest]) == 0
        assert capfd.readouterr().err.count("frame 1 is nested too deeply") == 1
    with Session(path, readonly=True) as s, pytest.warns(tapehead.TapeWarning, match="frame 1 is nested too deeply"):
        assert s.context().seqs == [0]


@pytest.mark.skipif(not CAN_CAP_MEMORY, reason="memory cannot be limited here")
def test_a_line_that_does_not_fit_in_memory_is_refused_by_its_number(path, imported):
    imported(CLAUDE, "[" + '{"a":1},' * 1_500_000 + "1]")

    def limited(*argv):
        def limit():
            resource.setrlimit(resource.RLIMIT_DATA, (160_000_000,) * 2)

        return subprocess.run([sys.executable, *argv], preexec_fn=limit, capture_output=True, text=True)

    for command in ("calls", "context", "cat", "view -o -", "fork new.tape"):
        name, *rest = command.split()
        done = limited("-m", "tapehead", name, path, *rest)
        (line,) = done.stderr.splitlines()
        assert done.returncode == 1 and "frame 1 (" in line and "does not fit in memory" in line
    assert limited("-m", "tapehead", "view", path, "--raw", "-o", "raw.html").returncode == 0
    done = limited("-c", f"from tapehead.session import Session; Session({str(path)!r})")
    assert "SessionError" in done.stderr.splitlines()[-1]
