"""A replacement's label records the tapes that it took the place of."""

import pytest

import tapehead
from tapehead.engine import LockedTape
from tapehead.format import lineage
from tapehead.session import Session


def replace(path):
    with LockedTape(path) as old, old.replacement(meta=old.label.meta) as new:
        for frame in old:
            new.copy_frame(frame)
    return old.label.id


def label(path):
    with tapehead.open(path) as tape:
        return tape.label


def test_a_tape_replaced_twice_names_both_and_its_copies_name_neither(tmp_path):
    path, expected = tmp_path / "run.tape", []
    for _ in range(2):
        with Session(path, "openai") as session:
            session.add({"role": "user", "content": "hello"})
        with tapehead.open(path) as tape:
            frames = len(tape)
        expected.insert(0, (replace(path), frames))
        assert list(lineage.replaced(label(path)).items()) == expected
    tapehead.salvage(path, tmp_path / "salvaged.tape")
    with Session(path, "openai") as session:
        session.fork(tmp_path / "fork.tape")
    assert lineage.replaced(label(tmp_path / "salvaged.tape")) == lineage.replaced(label(tmp_path / "fork.tape")) == {}


@pytest.mark.parametrize(("room", "kept"), [(10, 0), (100, 1), (150, 2)])
def test_a_full_label_keeps_the_latest(tmp_path, room, kept):
    path, note = tmp_path / "run.tape", "x" * (65536 - 61 - room)
    tapehead.open(path, "x", meta={"note": note}).close()
    ids = [replace(path) for _ in range(3)]
    assert list(lineage.replaced(label(path))) == ids[::-1][:kept]
    assert label(path).meta["note"] == note


def test_a_value_of_another_shape_says_nothing(tmp_path):
    path = tmp_path / "run.tape"
    tapehead.open(path, "x", meta={"tape.replaces": [{"id": "mine"}]}).close()
    assert lineage.replaced(label(path)) == {}
    old = replace(path)
    assert lineage.replaced(label(path)) == {old: 0}
