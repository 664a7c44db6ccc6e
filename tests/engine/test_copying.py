"""What a copy of a tape gets, and what it leaves out."""

import pytest

import tapehead
from tapehead.engine import frames_for_copy, left_out_of_copy
from tapehead.format import kinds


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


def test_a_void_within_damage_is_counted_once(tmp_path):
    path = tmp_path / "run.tape"
    with tapehead.open(path, "a") as tape:
        tape.append(b"first")
        mark = tape.size
    with path.open("ab") as file:
        file.write(bytes(1000))
    repair = path.stat().st_size
    tapehead.recover(path)
    flip(path, mark + 10)
    with tapehead.open(path) as tape:
        size, voids = left_out_of_copy(tape)
    assert size == repair - mark
    assert [(void.offset, void.end) for void in voids] == [(repair - 1000, repair)]


@pytest.mark.parametrize("damaged", [0, 1, 2])
def test_a_damaged_frame_keeps_its_number(tmp_path, damaged):
    path = tmp_path / "run.tape"
    with tapehead.open(path, "a", compression=None) as tape:
        for number in range(3):
            tape.append(b"frame %d" % number)
    flip(path, path.read_bytes().index(b"frame %d" % damaged))
    errors = []
    with tapehead.open(path) as tape:
        copy = [(frame.seq, frame.kind) for frame in frames_for_copy(tape, None, errors.append)]
        with pytest.raises(tapehead.DamagedTapeError) as raised:
            list(frames_for_copy(tape))
    assert copy == [(number, kinds.LOST if number == damaged else "event") for number in range(3)]
    assert [error.problem for error in errors] == [raised.value.problem]
    assert str(raised.value) == f"{path}: {raised.value.problem}. {raised.value.hint}"
