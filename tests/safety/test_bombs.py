"""Small files that claim to be huge are refused by a process that may have 512 MiB."""

import json
import os
import struct
import subprocess
import sys
from itertools import islice

import pytest

import tapehead
from tapehead.engine import frames_for_copy
from tests.limits import CAN_CAP_MEMORY
from tests.safety import forge
from tests.safety.forge import DATA, MIB, RAW_SIZE_MAX, STARTS_WINDOW, ZSTD, ZSTD_START, Forge, zstd_blocks

CAP = 512 * MIB

CHILD = """
import json, resource, sys
import tapehead

path, cap, *names = sys.argv[1:]
if int(cap):
    resource.setrlimit(resource.RLIMIT_DATA, (int(cap), int(cap)))
resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))  # stops a runaway salvage
uses = {
    "replay": lambda: sum(1 for _ in tapehead.open(path)),
    "reverse": lambda: sum(1 for _ in reversed(tapehead.open(path))),
    "get": lambda: tapehead.open(path)[1].seq,
    "heal": lambda: tapehead.heal(path).to_json()["bytes"],
    "last": lambda: tapehead.open(path)[-1].seq,
    "verify": lambda: tapehead.verify(path).status,
    "salvage": lambda: tapehead.salvage(path, path + ".new").frames,
    "append": lambda: tapehead.open(path, "a").close(),
}
for name in names:
    try:
        print(json.dumps(uses[name]()))
    except tapehead.TapeError as error:
        print(json.dumps(type(error).__name__))
"""

DAMAGED = "DamagedTapeError"
REFUSED = {"replay": DAMAGED, "reverse": DAMAGED, "get": DAMAGED, "verify": "damaged"}


def check(path, **expected):
    command = [sys.executable, "-c", CHILD, path, str(CAP * CAN_CAP_MEMORY), *expected]
    child = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert child.returncode == 0, child.stderr
    assert dict(zip(expected, map(json.loads, child.stdout.splitlines()), strict=True)) == expected


@pytest.fixture
def path(tmp_path):
    yield tmp_path / "a.tape"
    (tmp_path / "a.tape").unlink()


def windows(count, blocks, raw, frames=1):
    tape = Forge()
    tape.plain(b"good")
    for _ in range(count):
        tape.chunk(DATA, ZSTD | STARTS_WINDOW, body=ZSTD_START + blocks, raw=raw, count=frames)
    return tape.close()


def test_a_label_that_claims_4_gib(path):
    path.write_bytes(forge.checksummed(forge.label()[:8] + b"\xff" * 4 + forge.label()[12:-8]))
    check(path, **REFUSED, append=DAMAGED)


@pytest.mark.parametrize("stored", [RAW_SIZE_MAX, 2**32 - 1])
def test_chunks_that_claim_more_than_the_file_has(path, stored):
    tape = Forge()
    tape.plain(b"good")
    for _ in range(100):
        tape.plain(b"bad", stored=stored)
    check(tape.close().save(path), **REFUSED, salvage=1, append=None)


def test_a_huge_claim_over_a_hole(path):
    tape = Forge()
    tape.header(stored=RAW_SIZE_MAX, count=1)
    os.truncate(tape.save(path), RAW_SIZE_MAX + MIB)
    check(path, verify="torn")


def test_windows_that_give_less_than_they_claim(path):
    check(windows(4, zstd_blocks(b"little"), RAW_SIZE_MAX).save(path), **REFUSED, salvage=1, append=None)


def test_windows_that_give_gigabytes_more_than_they_claim(path):
    check(windows(4, zstd_blocks(zeros=4096 * MIB), 1000).save(path), **REFUSED, salvage=1, append=None)


def test_the_largest_windows_full_of_no_frames(path):
    check(windows(4, zstd_blocks(zeros=RAW_SIZE_MAX), RAW_SIZE_MAX).save(path), verify="damaged")


def test_sound_windows_after_a_plain_chunk_are_decompressed_a_few_at_a_time(path):
    size = 4 * MIB
    start = forge.frame(bytes(size))[:-size]
    check(windows(160, zstd_blocks(start, size), len(start) + size).save(path), verify="intact")


def test_many_small_batches_in_reverse(path):
    tape = Forge()
    for _ in range(2500):
        tape.plain(b"a")
        tape.zstd(b"b")
    check(tape.close().save(path), reverse=5000)


def test_a_header_that_claims_trillions_of_lost_frames(path):
    tape = Forge()
    tape.plain(b"good")
    tape.plain(b"bad", checksum=0)
    tape.number = 2**47
    tape.plain(b"good")
    check(tape.close().save(path), **REFUSED, salvage=DAMAGED)
    with tapehead.open(path) as reader:
        assert len(list(islice(frames_for_copy(reader, 5, lambda error: None), 9))) == 5
        with pytest.raises(tapehead.DamagedTapeError, match="too many for a file of this size"):
            list(islice(frames_for_copy(reader, None, lambda error: None), 9))


def test_windows_that_claim_millions_of_lost_frames(path):
    check(windows(4, b"", 32 * MIB, 2**24 - 1).save(path), **REFUSED, salvage=DAMAGED)


def test_a_writer_gives_out_no_number_that_a_header_cannot_hold(path):
    tape = Forge()
    tape.plain(b"bad", checksum=0)
    tape.number = 2**48 - 1
    tape.close().save(path)
    with pytest.raises((tapehead.TapeError, OverflowError)), tapehead.open(path, "a") as writer:
        writer.append(b"a")
        writer.append(b"b")


def referring(sources, table, literals=b"x", **given):
    """Windows of zeros that cost 2 kB for each 64 MiB, and a chunk with the references that `table` makes for them."""
    tape = Forge()
    tape.plain(b"good")
    start = len(tape)
    for size in sources:
        tape.chunk(DATA, ZSTD | STARTS_WINDOW, body=ZSTD_START + zstd_blocks(zeros=size), raw=size, count=1)
    offsets = range(start, len(tape), (len(tape) - start) // len(sources)) if sources else ()
    tape.seal()
    tape.references(table(offsets), literals, **given)
    return tape.close()


def huge_frame(size):
    return b"\x28\xb5\x2f\xfd\x80\x68" + size.to_bytes(4, "little") + zstd_blocks(zeros=size) + b"\1\0\0"


REFERENCE_BOMBS = {
    "the largest expansion of its own bytes": lambda: referring(
        [],
        lambda _: [(60 * MIB * i, 52 * MIB, 0, 0, 0) for i in range(4)],
        raw=RAW_SIZE_MAX,
        frame=huge_frame(64 * MIB),
    ),
    "literal bytes over the limit": lambda: referring(
        [], lambda _: [(0, 1, 0, 0, 0)], raw=RAW_SIZE_MAX, frame=huge_frame(RAW_SIZE_MAX - 1)
    ),
    "literal bytes that claim more": lambda: referring([], lambda _: [(1, 1, 0, 0, 0)], frame=huge_frame(2**32 - 1)),
    "a stretch of 4 GiB": lambda: referring([], lambda _: [(1, 2**32 - 1, 52, 0, 0)], raw=RAW_SIZE_MAX),
    "a source far away": lambda: referring([], lambda _: [(1, 9, 2**64 - 1, 2**32 - 1, 0)]),
    "a source over the limit": lambda: referring([RAW_SIZE_MAX], lambda at: [(1, RAW_SIZE_MAX - 1, at[0], 0, 0)]),
    "the largest sources": lambda: referring(
        [64 * MIB] * 4, lambda at: [(64 * MIB * i, 64 * MIB, at[i], 0, 0) for i in range(4)]
    ),
    "a byte from each of many large sources": lambda: referring(
        [64 * MIB] * 2000, lambda at: [(i, 1, offset, 0, 0) for i, offset in enumerate(at)]
    ),
}


@pytest.mark.parametrize("name", REFERENCE_BOMBS)
def test_forged_references(path, name):
    check(REFERENCE_BOMBS[name]().save(path), last=DAMAGED, append=None)


def parity_body(block_size, columns, ranges, rest=b""):
    fields = b"".join(offset.to_bytes(6, "little") + size.to_bytes(4, "little") for offset, size in ranges)
    return struct.pack("<HHB", block_size, columns, len(ranges)) + fields + rest


PARITY_BOMBS = {
    "the largest blocks and ranges": {"body": parity_body(65535, 65535, [(0, 2**32 - 1)] * 255)},
    "a range far away": {"body": parity_body(32, 2, [(2**48 - 1, 64)], bytes(72))},
    "the same range many times": {"body": parity_body(32, 16, [(0, 32)] * 255, bytes(4 * 255 + 512))},
    "no columns": {"body": parity_body(0, 0, [(0, 100)])},
    "hashes that fit nothing": {"body": parity_body(32, 2, [(0, 128)], bytes(80))},
    "a body that is not there": {"stored": RAW_SIZE_MAX},
}


def test_forged_parity(path):
    tape = Forge()
    tape.plain(b"good")
    tape.plain(b"bad", checksum=0)
    for given in PARITY_BOMBS.values():
        for _ in range(200):
            tape.chunk(forge.PARITY, forge.SKIPPABLE, **given)
    check(tape.close().save(path), heal=0, **REFUSED, append=None)
