"""Our XXH3 against the xxhash package. th_xxh3 takes the AVX2 path where the processor has it."""

import random

import pytest
import xxhash

from tapehead._scan import ffi, lib

pytestmark = pytest.mark.parametrize("ours", [lib.th_xxh3, lib.th_xxh3_portable], ids=["fastest", "portable"])

NOISE = random.Random(0).randbytes(2**20 + 1)
# The last and first lengths of each class, and around a stripe (64) and a block (1,024).
EDGES = [n + d for n in (0, 3, 8, 16, 32, 64, 96, 128, 240, 256, 1023, 1024, 1088, 2048) for d in (0, 1)]


def check(ours, data, lead=0):
    # The block ends with the data, so that a sanitizer sees a read past it.
    block = ffi.new("uint8_t[]", lead + len(data))
    ffi.memmove(block + lead, data, len(data))
    assert ours(block + lead, len(data)) == xxhash.xxh3_64_intdigest(data), (len(data), lead)


def test_every_length_through_three_blocks(ours):
    for size in range(3200):
        check(ours, NOISE[size : 2 * size])


def test_every_alignment_of_every_class(ours):
    for size in EDGES:
        for lead in range(64):
            check(ours, NOISE[:size], lead)


@pytest.mark.parametrize("byte", [b"\x00", b"\x80", b"\xff"])
def test_bytes_that_carry_or_cancel(ours, byte):
    for size in EDGES:
        check(ours, byte * size)


def test_long_input(ours):
    for size in (2**16 - 1, 2**16, 2**20, 2**20 + 1):
        check(ours, NOISE[:size], 1)
