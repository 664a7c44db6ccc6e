"""Tapes that version 1 imported still read the same, and can still be imported to."""

import json
import shutil

import pytest

import tapehead
from tapehead.transcripts import parts as frames
from tapehead.transcripts import side_files
from tests.transcripts import golden


def expected(name):
    return json.loads((golden.FOLDER / f"{name}.json").read_text())


@pytest.mark.parametrize("name", golden.VERSIONS)
def test_a_golden_tape_reads_as_recorded(name):
    assert golden.contents(golden.FOLDER / f"{name}.tape") == expected(name)


@pytest.mark.parametrize("name", golden.VERSIONS)
def test_importing_to_a_golden_tape_again_appends_nothing(name, tmp_path):
    path = shutil.copy(golden.FOLDER / f"{name}.tape", tmp_path / "copy.tape")
    golden.write(path, golden.VERSIONS[name][-1:])
    assert path.read_bytes() == (golden.FOLDER / f"{name}.tape").read_bytes()


def test_every_kind_is_on_a_golden_tape():
    kinds = {frame["kind"] for name in golden.VERSIONS for frame in expected(name)["frames"]}
    assert kinds == {*frames.PARTS, frames.CUT, frames.TRIM, frames.AGAIN, frames.SOURCE}


def test_side_files_read_as_recorded():
    path = golden.FOLDER / "side-files.tape"
    assert golden.contents(path) == expected("side-files")
    with tapehead.open(path) as tape:
        files = {name: b"".join(side_files.contents(tape, seq)) for name, seq in side_files.newest(tape).items()}
    assert files == {"tool-results/a.txt": "café\n".encode(), "tool-results/b.bin": b"\xff\0"}
