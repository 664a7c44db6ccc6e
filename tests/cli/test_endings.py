"""How a command ends when its output fails, when it is told to stop, and when it meets a limit."""

import os
import resource
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path

import pytest

import tapehead
from tapehead.cli import output
from tests.cli.conftest import PROGRAM, record, torn

CHAT = b'{"role": "user", "content": "hello, world"}\n{"role": "assistant", "content": "hi"}\n'
SIZE_LIMIT = 1 << 20


@pytest.fixture(autouse=True)
def chat(_in_an_empty_folder, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("chat.jsonl").write_bytes(CHAT)
    cli("import", "chat.jsonl", "-o", "t.tape")


def run_after(prelude, *args, **options):
    code = f"import os, signal, sys, tapehead\nfrom tapehead.cli import main\n{prelude}\nsys.exit(main())"
    return subprocess.run([sys.executable, "-c", code, *args], capture_output=True, timeout=60, **options)


def files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "unbuffered"),
    [
        *((command, "1") for command in ("export t.tape", "view t.tape -o -", "info t.tape --json", "verify t.tape")),
        *((command, flag) for command in ("--help", "--version", "cat --help", "hook --help") for flag in ("", "1")),
        ("cat t.tape", ""),
        ("import chat.jsonl -o t.tape", "1"),
        ("hook install codex --project", "1"),
    ],
)
def test_output_that_is_cut_short_is_status_1(command, unbuffered):
    with open("out", "ab") as out:
        out.truncate(SIZE_LIMIT - 5)
        done = subprocess.run(
            [*PROGRAM, *command.split()],
            stdout=out,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (SIZE_LIMIT, SIZE_LIMIT)),
        )
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1), done.stderr
    assert b"standard output: file too large" in done.stderr


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_non_blocking_pipe_gets_every_byte(unbuffered):
    with tapehead.open("big.tape", "a") as tape:
        tape.append(b"x" * 3_000_000)
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    with subprocess.Popen([*PROGRAM, "export", "big.tape"], stdout=writing, env=environment) as export:
        os.close(writing)
        with open(reading, "rb") as pipe:
            assert (len(pipe.read()), export.wait()) == (3_000_001, 0)


# The signal comes, twice, as the finished temporary file is about to get its name.
SIGNAL_AT_RENAME = """
def signalled(real):
    def call(*args, **options):
        os.kill(os.getpid(), {number})
        return real(*args, **options)
    return call
os.replace, os.link, os.rename, os.unlink = map(signalled, (os.replace, os.link, os.rename, os.unlink))
"""


@pytest.mark.parametrize(
    ("command", "number"),
    [
        ("export t.tape -o new", signal.SIGTERM),
        ("export t.tape -o chat.jsonl", signal.SIGHUP),
        ("export t.tape -o new.parquet", signal.SIGTERM),
        ("view t.tape -o new", signal.SIGTERM),
        ("import chat.jsonl -o new", signal.SIGTERM),
        ("append new", signal.SIGHUP),
        ("salvage t.tape new", signal.SIGTERM),
        ("scrub t.tape --secret-file -", signal.SIGTERM),
        ("fork t.tape new", signal.SIGTERM),
        ("hook install codex --project", signal.SIGTERM),
        ("bench t.tape", signal.SIGTERM),
    ],
)
def test_a_command_that_is_told_to_stop_leaves_nothing(command, number):
    if "parquet" in command:
        pytest.importorskip("pyarrow")
    before = files()
    done = run_after(SIGNAL_AT_RENAME.format(number=int(number)), *command.split(), input=b"hello, world\n")
    assert (done.returncode, done.stderr) == (-number, b"")
    assert files() == before
    assert not list(Path().glob(".tapehead-*"))


def test_a_query_that_is_told_to_stop_leaves_no_folder():
    pytest.importorskip("duckdb")
    os.mkdir("spill")
    command = [*PROGRAM, "sql", "select sum(hash(range)) from range(1000000000000)", "t.tape"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": os.path.abspath("spill")}) as query:
        while not list(Path("spill").glob("tapehead-*")) and query.poll() is None:
            time.sleep(0.05)
        time.sleep(0.2)
        query.terminate()
    assert (query.returncode, os.listdir("spill")) == (-signal.SIGTERM, [])


def test_a_hangup_stays_ignored_under_nohup():
    prelude = "signal.signal(signal.SIGHUP, signal.SIG_IGN)" + SIGNAL_AT_RENAME.format(number=int(signal.SIGHUP))
    assert run_after(prelude, "export", "t.tape", "-o", "new").returncode == 0
    assert Path("new").read_bytes() == CHAT


def test_a_command_that_waits_on_a_full_pipe_still_stops():
    with subprocess.Popen([*PROGRAM, "cat", record("long.tape", 20_000)], stdout=subprocess.PIPE) as cat:
        cat.stdout.readline()
        cat.terminate()
        assert cat.wait(timeout=30) == -signal.SIGTERM


@pytest.mark.parametrize(("error", "words"), [(MemoryError, "out of memory"), (RecursionError, "nested too deeply")])
@pytest.mark.parametrize("command", ["cat t.tape", "export t.tape", "grep x t.tape", "import chat.jsonl -o t.tape"])
def test_a_limit_of_python_is_one_line(cli, monkeypatch, command, error, words):
    def fail(*args, **options):
        raise error

    monkeypatch.setattr(tapehead.Reader, "replay", fail)
    done = cli(*command.split())
    assert (done.status, done.err.count("\n"), words in done.err) == (1, 1, True)


@pytest.mark.filterwarnings("error")
def test_a_warning_is_one_plain_line_once_for_each_command(cli, monkeypatch):
    real = tapehead.open

    def open_and_warn(*args, **options):
        warnings.warn("t.tape: mind\nthe gap", tapehead.TapeWarning, stacklevel=1)
        warnings.warn("t.tape: mind\nthe gap", tapehead.TapeWarning, stacklevel=2)
        output.warn("t.tape: mind\nthe gap")
        return real(*args, **options)

    monkeypatch.setattr(tapehead, "open", open_and_warn)
    for _ in range(2):
        assert cli("export", "t.tape") == (0, CHAT, "tapehead: t.tape: mind\\nthe gap\n")


@pytest.mark.parametrize("command", ["append torn.tape", "recover torn.tape", "import chat.jsonl -o torn.tape"])
def test_voided_frames_are_told_of_once(command):
    torn("torn.tape")
    done = run_after("", *command.split(), input=b"")
    assert (done.stderr.count(b"1 whole frame"), b"salvage --voids" in done.stderr) == (1, True)


def test_the_hook_shows_a_warning_as_one_plain_line():
    prelude = (
        "import warnings, tapehead.memory\n"
        "tapehead.memory.Memory.hook = lambda *_, **__: any(warnings.warn('gap', tapehead.TapeWarning) for _ in 'ab')"
    )
    done = run_after(prelude, "hook", input=b"{}")
    assert (done.returncode, done.stderr) == (0, b"tapehead: gap\n")


INTERRUPTED_PRINTING = """
import sys, click
from tapehead.cli import group, output

def interrupt_after_a_write(frame, event, function):
    if event == "c_return" and function.__name__ == "write" and frame.f_code.co_qualname == "_WholeWrites.write":
        raise KeyboardInterrupt

@click.command()
def command():
    output.line("once")
    if sys.argv[1] == "in a write":
        sys.setprofile(interrupt_after_a_write)
        output.flush()
    raise KeyboardInterrupt

sys.exit(group.run([], command))
"""


def test_ctrl_c_as_a_write_ends_does_not_print_it_again(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    done = subprocess.run([sys.executable, "-c", INTERRUPTED_PRINTING, "in a write"], capture_output=True)
    assert (done.returncode, done.stdout) == (130, b"once\n")


def test_ctrl_c_keeps_its_status_when_it_also_ended_the_pipe_s_reader(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        assert subprocess.run([sys.executable, "-c", INTERRUPTED_PRINTING, "later"], stdout=pipe).returncode == 130
