"""The golden tapes are frozen: every release must read them as their JSON says. Add to them, and change none."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tapehead
from spec import reference_reader as reference
from tests.proof.reading import describe, gather, plain

SPEC = Path(__file__).parents[2] / "spec"
GOLDEN = SPEC / "golden" / "engine"
EXPECTED = {path.stem: json.loads(path.read_bytes()) for path in sorted(GOLDEN.glob("*.json"))}
READABLE = [name for name, expected in EXPECTED.items() if "frames" in expected]


def frames_of(name):
    return {number: (time, kind, bytes.fromhex(data)) for number, time, kind, data in EXPECTED[name]["frames"]}


def test_every_tape_has_its_json():
    assert {path.stem for path in GOLDEN.glob("*.tape")} == EXPECTED.keys() and len(EXPECTED) >= 25


@pytest.mark.parametrize("name", EXPECTED)
def test_both_readers_find_what_the_json_says(name):
    path = GOLDEN / f"{name}.tape"
    assert reference.describe(path.read_bytes()) == EXPECTED[name]
    assert describe(path) == EXPECTED[name]


@pytest.mark.parametrize("name", READABLE)
def test_the_seals_lead_to_the_same_frames(name):
    frames = frames_of(name)
    with tapehead.open(GOLDEN / f"{name}.tape") as tape:
        assert len(tape) == EXPECTED[name]["length"]
        assert gather(tape.replay, reverse=True)[0] == frames
        assert {number: plain(tape[number]) for number in reversed(frames)} == frames


@pytest.mark.parametrize("name", READABLE)
def test_each_can_be_added_to(name, tmp_path):
    path = shutil.copyfile(GOLDEN / f"{name}.tape", tmp_path / "a.tape")
    with tapehead.open(path, "a", segment_size=1) as tape:
        assert tape.repaired == bool(EXPECTED[name]["torn"])
        seq = tape.append(b"new", time=0)
        assert seq == EXPECTED[name]["length"] + tape.repaired
        found = gather(tape.replay)[0]
    assert found.items() >= {**frames_of(name), seq: (0, "event", b"new")}.items()
    assert describe(path) == reference.describe(path.read_bytes())


@pytest.mark.parametrize("name", ["parity", "parity-with-void"])
def test_golden_parity_restores_a_flip_in_any_block(name, tmp_path):
    data, path = (GOLDEN / f"{name}.tape").read_bytes(), tmp_path / "a.tape"
    found = [h for h in reference.headers_after(data, 0, reference.read_label(data)[2]) if h.type == reference.PARITY]
    assert found
    for parity in (reference.Parity(h, reference.body_of(data, h)) for h in found):
        for offset in (at for start, end in parity.ranges for at in range(start, end, 7 * parity.block)):
            path.write_bytes(flipped := data[:offset] + bytes([data[offset] ^ 1]) + data[offset + 1 :])
            assert len(parity.restore(flipped)) == 1
            assert tapehead.heal(path).status == "done" and path.read_bytes() == data


def test_the_example_in_the_specification_is_a_golden_tape():
    example = (SPEC / "format.md").read_text(encoding="utf-8").split("## An example")[1]
    digits = re.findall(r"^ *\d+  ((?:[0-9a-f]{2} ?)+?)(?:  |$)", example, re.MULTILINE)
    assert bytes.fromhex("".join(digits)) == (GOLDEN / "example.tape").read_bytes()


def test_the_reference_reader_runs_with_tapehead_out_of_reach():
    code = "import runpy, sys; sys.modules['tapehead'] = None; del sys.argv[0]; "
    code += "runpy.run_path(sys.argv[0], None, '__main__')"
    command = [sys.executable, "-c", code, SPEC / "reference_reader.py", GOLDEN / "repaired.tape"]
    assert json.loads(subprocess.check_output(command)) == EXPECTED["repaired"]
