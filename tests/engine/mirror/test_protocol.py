"""The simulation passes, reaches the cases that matter, and fails once any rule of the protocol is taken out."""

import inspect
import sys
import textwrap
from collections import Counter

import pytest

import tapehead
from tapehead import WriterFailedError
from tapehead.engine.mirror import Copy, layout, open_objects
from tapehead.engine.shipping import Link, comparing
from tests.engine.mirror.simulation import simulate
from tests.engine.mirror.support import write

# The function, its text, what takes that text's place, and a seed from which the search is short.
MUTANTS = {
    "a put that succeeded is trusted": (Copy, "_commit", " and layout.head_number(self.names) == part.number", "", 0),
    "a taken name is trusted": (Copy, "_commit", "if created and ", "if ", 0),
    "pieces above the head are swept": (Copy, "sweep", " if layout.number_of(name) <= head.number", "", 0),
    "a removal leaves no part": (
        Copy,
        "remove",
        "self.sweep()",
        "self.objects.delete([f'{self.name}/{name}' for name in self.names])",
        3,
    ),
    "a merge splits a part's pieces": (Copy, "append", "while 0 < kept <", "while False and kept <", 0),
    "old ids are forgotten": (Copy, "_retiring", "[: layout.RETIRED_MAX]", "[:0]", 19),
    "equal bytes pass for one's own": (Link, "_is_overtaken", "return ", "return False and ", 1),
    "one's own token is not known": (Link, "_is_overtaken", " and not head.turn.startswith(self._copy.token)", "", 5),
    "a push's bytes are not compared": (Link, "_check", " or self._copy.differing(self._file)", "", 7),
    "a replacement ignores newer frames": (comparing, "_of_another_tape", "head.frames > frames", "False", 2),
}


def test_no_history_breaks_a_promise():
    seen = sum(map(simulate, range(25)), Counter())
    wanted = ["a freed name was taken", "a crash", "a writer diverged", "push done", "replace done", "replace diverged"]
    assert all(seen[each] for each in [*wanted, "remove True", "synced"]), seen


def test_a_part_under_a_name_freed_since_the_listing_is_not_taken_for_the_head(folder):
    """The simulation meets this too rarely to be relied on."""
    write("run.tape", b"one", mirror=folder)
    objects = open_objects(folder)
    reading = Copy(objects, "run.tape")
    listed = layout.head_number(reading.names)
    assert tapehead.Store(".", mirror=folder).delete("run")
    assert objects.create(f"run.tape/{layout.part_name(listed)}", layout.Part(number=listed, token="slept").encode())
    assert reading.load(listed=True).number == listed + 1


@pytest.mark.parametrize("name", MUTANTS)
def test_each_rule_is_needed(name, monkeypatch):
    owner, attribute, old, new, first = MUTANTS[name]
    function, made = getattr(owner, attribute), {}
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(old) == 1
    exec(source.replace(old, new), vars(sys.modules[function.__module__]), made)
    monkeypatch.setattr(owner, attribute, made[attribute])
    with pytest.raises((AssertionError, WriterFailedError)):
        for seed in range(first, first + 1000):
            simulate(seed)
