"""The Python targets on their seeds, without a fuzzer, so that they keep up with the engine."""

import pytest

from tests.fuzz import recipes
from tests.fuzz.seeds import seeds
from tests.fuzz.targets import TARGETS
from tests.safety.forge import Forge


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_pass(name):
    for seed in seeds(name):
        TARGETS[name](seed)


def test_mending_makes_checksums_valid():
    wrong, right = Forge(), Forge()
    for payload in (b"a", b"b"):
        wrong.plain(payload, checksum=0, salt=0)
        right.plain(payload)
    wrong.bytes[50] ^= 1
    assert recipes.mend(bytes(wrong.bytes)) == right.bytes
