import json
import subprocess
import sys
from typing import NamedTuple

import pytest

import tapehead
from tapehead.cli import main

PROGRAM = [sys.executable, "-m", "tapehead"]


class Done(NamedTuple):
    status: int
    data: bytes
    err: str

    @property
    def out(self):
        return self.data.decode()

    @property
    def objects(self):
        return [json.loads(line) for line in self.data.split(b"\n")[:-1]]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / ".data"))  # where a project's store is registered


@pytest.fixture
def cli(capfdbinary):
    """Run a command in this process."""

    def run(*args):
        status = main([str(arg) for arg in args])
        out, err = capfdbinary.readouterr()
        return Done(status, out, err.decode())

    return run


def spawn(*args, input=b"", **options):
    """Run a command in a process of its own."""
    done = subprocess.run([*PROGRAM, *map(str, args)], input=input, capture_output=True, timeout=60, **options)
    return Done(done.returncode, done.stdout, done.stderr.decode())


def record(path, count=3, **options):
    with tapehead.open(path, "a", **options) as tape:
        for n in range(count):
            tape.append_json({"n": n}, time=1_700_000_000 + n)
    return path


def torn(path):
    """Three frames, then a torn tail whose second chunk is whole."""
    record(path)
    with tapehead.open(path, "a", compression=None, sync_interval=None) as tape:
        tape.append(b"first of the tail")
        tape.append(b"second of the tail")
        with open(path, "rb") as file:
            data = file.read()
    with open(path, "wb") as file:
        file.write(data.replace(b"first of the tail", bytes(17)))
    return path


def damaged(path):
    """300 frames, of which number 100 is damaged."""
    record(path, 300, compression=None, segment_size=4096)
    with open(path, "r+b") as file:
        file.seek(file.read().index(b'{"n":100}'))
        file.write(b"X")
    return path
