"""Large buffers are used again, but never while someone still holds them."""

import gc
import random

import pytest

import tapehead
from tapehead._scan import ffi, lib
from tapehead.engine.scan import ahead, decoding
from tapehead.engine.scan.buffers import adopt, new_buffer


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


def adopted_buffer():
    def fill(stretch):
        stretch.memory, stretch.stop = lib.th_buffer_take(2**20), 2**20
        return True

    return adopt(fill).sources[0]


@pytest.mark.parametrize("make", [lambda: new_buffer(2**20), adopted_buffer], ids=["new", "adopted"])
def test_a_buffer_in_a_garbage_cycle_lasts_through_the_finalizers(make):
    """The collector finalizes in order of age, and a user's `__del__` may go on with a read."""
    seen = []

    class Owner:
        def __del__(self):
            new_buffer(2**20)[:4] = b"ours"
            seen.append(bytes(self.held[:4]))

    gc.collect()
    held = make()
    held[:4] = b"mine"
    owner = Owner()
    owner.cycle, owner.held = owner, held
    del owner, held
    gc.collect()
    assert seen == [b"mine"]
