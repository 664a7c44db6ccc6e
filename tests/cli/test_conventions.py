"""What holds for every command."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import tapehead
from tapehead.cli.group import SECTIONS
from tests.cli.conftest import PROGRAM, record, spawn

NAMES = [name for section in SECTIONS.values() for name in section]
READERS = [["cat"], ["tail"], ["grep", "x"], ["info"], ["ls"], ["export"], ["verify"]]
ONE_TAPE = [["cat"], ["tail"], ["info"], ["export"], ["recover"], ["append"], ["import", os.devnull, "-o"]]


def one_line(done, *words):
    assert (done.status, done.out, done.err.count("\n")) == (1, "", 1)
    assert all(word in done.err for word in words), done.err


@contextmanager
def not_root():
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


def on_a_terminal(*args, prelude=""):
    ours, theirs = pty.openpty()
    code = f"import sys; from tapehead.cli import main, output; {prelude}\nsys.exit(main())"
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([sys.executable, "-c", code, *args], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        try:
            while more := os.read(ours, 4096):
                shown += more
        except OSError:  # how Linux says that the other end has closed
            pass
    os.close(ours)
    return shown.decode()


def test_version(cli):
    assert cli("--version") == (0, f"tapehead {tapehead.__version__}\n".encode(), "")


@pytest.mark.parametrize("name", NAMES)
def test_help_shows_an_example(cli, name):
    done = cli(name, "--help")
    assert (done.status, "Example" in done.out, f"  {name} " in cli("--help").out) == (0, True, True)


@pytest.mark.parametrize("name", NAMES)
def test_the_reference_covers_every_command(name):
    assert f"`{name}" in (Path(__file__).parents[2] / "docs" / "commands.md").read_text()


@pytest.mark.parametrize(
    "args",
    [
        [],
        ["play"],
        ["cat"],
        ["cat", "t", "--since", "soon"],
        ["cat", "t", "--since", "nan"],
        ["import", "a"],
        ["import", "a", "--into", ""],
        ["import", "a", "b", "-o", "t"],
        ["append", "t", "--kind", "tape.mine"],
        ["export", "t", "--format", "parquet"],
    ],
    ids=" ".join,
)
def test_bad_usage_is_status_2(cli, args):
    done = cli(*args)
    assert (done.status, done.out, os.listdir()) == (2, "", [])


@pytest.mark.parametrize("command", [*READERS, ["recover"], ["import", "-o", "t.tape"]], ids=" ".join)
def test_no_such_file(cli, command):
    one_line(cli(*command, "missing"), "missing: no such file", "Check the path")
    assert os.listdir() == []


@pytest.mark.parametrize("command", ONE_TAPE, ids=" ".join)
def test_a_folder(cli, command):
    os.mkdir("folder")
    one_line(cli(*command, "folder"), "folder: is a folder")


@pytest.mark.parametrize("command", [*ONE_TAPE, ["ls"], ["verify"], ["grep", "x"]], ids=" ".join)
def test_not_a_tape(cli, command):
    Path("run.jsonl").write_text('{"a": 1}\n')
    one_line(cli(*command, "run.jsonl"), "run.jsonl", "not a tape")
    assert Path("run.jsonl").read_text() == '{"a": 1}\n'


@pytest.mark.parametrize("command", ONE_TAPE[-3:], ids=" ".join)
def test_locked(cli, command):
    with tapehead.open("t.tape", "a"):
        one_line(cli(*command, "t.tape"), "t.tape", "writ")


@pytest.mark.parametrize("command", ONE_TAPE, ids=" ".join)
def test_no_permission(cli, command):
    cli(*command, "first.tape")  # loads the command while Python's own files can be read
    os.chmod(record("t.tape"), 0)
    with not_root():
        done = cli(*command, "t.tape")
    one_line(done, "t.tape: permission denied", "mode")


def test_a_folder_that_cannot_be_listed_is_named_and_the_rest_go_on(cli):
    os.chmod(".", 0o755)
    os.chmod(record("t.tape"), 0o644)
    cli("verify", ".")
    os.mkdir("private", 0)
    with not_root():
        done = cli("verify", ".")
    os.rmdir("private")
    assert (done.status, "t.tape: intact" in done.out, "private: permission denied" in done.err) == (1, True, True)


@pytest.mark.parametrize("closed", [0, 1, 2])
def test_a_closed_stream_is_never_the_tape(closed):
    done = spawn("append", "--json", record("t.tape"), preexec_fn=lambda: os.close(closed))
    report = tapehead.verify("t.tape")
    assert (done.status, done.err, report.status, report.frames) == (0, "", "intact", 3)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_standard_output_on_a_full_disk():
    with open("/dev/full", "wb") as full:
        done = subprocess.run([*PROGRAM, "export", record("t.tape")], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr.count(b"\n"), b"no space left" in done.stderr) == (1, 1, True)


@pytest.mark.parametrize("command", [["cat"], ["export"], ["grep", "n"], ["info"], ["verify"]], ids=" ".join)
def test_a_closed_pipe_ends_quietly(command):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*PROGRAM, *command, record("t.tape", 2000)], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


def test_ctrl_c_ends_quietly():
    with subprocess.Popen(
        [*PROGRAM, "tail", "-f", record("t.tape")], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as tail:
        tail.stdout.readline()
        tail.send_signal(signal.SIGINT)
        assert (tail.communicate(timeout=30)[1], tail.returncode) == (b"", 130)


def test_output_is_utf8_in_any_locale():
    with tapehead.open("t.tape", "a") as tape:
        tape.append("文件".encode())
    environment = os.environ | {"LC_ALL": "C", "PYTHONIOENCODING": "ascii", "PYTHONUTF8": "0"}
    assert spawn("cat", "t.tape", env=environment).out.endswith("文件\n")


@pytest.mark.parametrize(
    "command", [["cat"], ["cat", "--json"], ["export"], ["info"], ["ls"], ["verify"]], ids=" ".join
)
def test_a_terminal_gets_no_control_characters(command):
    hostile = "\x1b[2J\x9b\x07\u202e"
    with tapehead.open(f"{hostile}.tape", "a", meta={hostile: 1}) as tape:
        tape.append(hostile.encode(), kind=hostile)
    shown = on_a_terminal(*command, f"{hostile}.tape")
    assert "[2J" in shown
    assert not set(shown) & set("\x1b\x9b\x07\u202e")


def test_long_work_shows_progress_on_a_terminal_and_short_work_does_not():
    slow = "import time, tapehead; v = tapehead.verify; tapehead.verify = lambda p: time.sleep(1.5) or v(p)"
    shown = on_a_terminal("verify", record("t.tape"), prelude=f"output.PROGRESS_DELAY_SECONDS = 0; {slow}")
    assert "Verifying" in shown and "\x1b[2Kt.tape: intact" in shown
    shown = on_a_terminal("verify", "t.tape", prelude="output.PROGRESS_DELAY_SECONDS = 60")
    assert shown == "t.tape: intact, 3 frames, closed\r\n"


@pytest.mark.parametrize(("args", "unused"), [(["hook"], "click"), (["ls"], "rich"), (["ls"], "tapehead.session")])
def test_a_command_loads_only_what_it_needs(args, unused):
    code = f"import sys; from tapehead.cli import main; main({args}); sys.exit({unused!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], input=b"", capture_output=True).returncode == 0
