"""References on the simulated disk, and each of their rules taken out."""

from unittest import mock

import pytest

from tapehead.format import references as bodies
from tests.proof import references
from tests.proof.reading import describe
from tests.proof.test_golden import EXPECTED, GOLDEN


def test_histories_with_references_keep_every_promise():
    counts = references.run([*range(60), 795])  # in the last, a source is unreadable while a tape is built
    assert counts["chunks with other sources"] > 60 and counts["repairs"] and counts["rot"]


@pytest.mark.parametrize("rule", references.MUTANTS)
def test_a_history_fails_without_each_rule(rule):
    with references.MUTANTS[rule](), pytest.raises(AssertionError):
        references.run(range(400), with_reference=False)


def test_without_the_checksum_a_changed_source_gives_wrong_bytes():
    name, real = "references-changed-source", bodies.decode
    with mock.patch.multiple(bodies, checksum=lambda _: 0, decode=lambda *given: real(*given)._replace(checksum=0)):
        assert len(describe(GOLDEN / f"{name}.tape")["frames"]) > len(EXPECTED[name]["frames"])
