import subprocess
import sys
import textwrap

import pytest

import tapehead


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.tape"


@pytest.fixture
def record(path):
    """Writes payloads one append at a time, and closes the tape."""

    def write(payloads, **options):
        with tapehead.open(path, "a", **options) as tape:
            for data in payloads:
                tape.append(data)
        return path

    return write


@pytest.fixture
def spawn():
    """Starts Python on some code, with pipes, and ends it with the test."""
    children = []

    def start(code, *args):
        command = [sys.executable, "-c", "import os, sys, tapehead\n" + textwrap.dedent(code), *map(str, args)]
        pipe = subprocess.PIPE
        children.append(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True))
        return children[-1]

    yield start
    for child in children:
        with child:
            child.kill()


@pytest.fixture
def run(spawn):
    """Runs code in a process of its own, which must succeed, and gives its output."""

    def finish(code, *args):
        child = spawn(code, *args)
        out, err = child.communicate(timeout=120)
        assert child.returncode == 0, err
        return out

    return finish
