"""Large buffers are used again, but never while someone still holds them."""

import random

import pytest

import tapehead
from tapehead._scan import ffi
from tapehead.engine.scan import ahead, decoding
from tapehead.engine.scan.buffers import new_buffer


def address(buffer):
    return int(ffi.cast("uintptr_t", ffi.from_buffer(buffer)))


def test_a_slice_keeps_its_buffer_from_the_next_taker():
    held = new_buffer(2**20)[:4]
    held[:] = b"mine"
    for other in [new_buffer(2**20) for _ in range(10)]:
        other[:4] = b"ours"
        assert address(other) != address(held)
    assert held == b"mine"


@pytest.mark.parametrize("compression, binding", [(None, True), ("zstd", True), ("zstd", False)])
def test_two_long_reads_can_take_turns(tmp_path, monkeypatch, compression, binding):
    if not binding:
        for module in (ahead, decoding):
            monkeypatch.setattr(module, "zstd_functions", lambda: ffi.NULL)
    records = [random.Random(number).randbytes(1000) * 8 for number in range(1000)]
    with tapehead.open(tmp_path / "run.tape", "a", compression=compression, durability="buffered") as tape:
        tape.extend(records)
        pairs = list(zip(tape.payloads(), tape.payloads(reverse=True), strict=True))
    assert pairs == list(zip(records, reversed(records), strict=True))
