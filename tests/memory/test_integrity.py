import os

import pytest

import tapehead
from tapehead.memory import integrity
from tests.engine.helpers import flip, numbered, payloads


def write(path, **options):
    with tapehead.open(path, "a", **options) as tape:
        tape.extend(numbered(40, 600))
    return path


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(integrity.time, "monotonic", lambda: now[0])
    return now


def test_the_worker_heals_and_names_what_it_cannot(memory):
    memory.remember("walrus")
    healable, bare = (write(os.path.join(memory.root, f"{name}.tape"), parity=name == "a") for name in "ab")
    flip(healable, 5000), flip(bare, 5000)
    done = memory.work()
    assert done.ok and dict(done.jobs)["integrity"] == "3 tapes verified, 0 waiting; healed a.tape; b.tape: damaged"
    assert payloads(healable) == numbered(40, 600)


def test_the_rate_is_low_and_every_tape_has_its_turn(tmp_path, clock, monkeypatch):
    size = max(write(tmp_path / f"{n}.tape", compression=None).stat().st_size for n in range(5))
    monkeypatch.setattr(integrity, "BURST", 2 * size)
    patrol = integrity.Patrol(str(tmp_path))
    assert [patrol.run(), patrol.run()] == ["2 tapes verified, 3 waiting", "0 tapes verified, 3 waiting"]
    for expected in ("2 tapes verified, 1 waiting", "1 tape verified, 0 waiting"):
        clock[0] += 60
        assert patrol.run() == expected
    write(tmp_path / "0.tape")
    assert patrol.run() == "0 tapes verified, 0 waiting"
    clock[0] += integrity.AGAIN_SECONDS
    assert patrol.run() in ("2 tapes verified, 3 waiting", "3 tapes verified, 2 waiting")


def test_a_tape_with_a_writer_is_healed_once_that_has_gone(tmp_path):
    patrol = integrity.Patrol(str(tmp_path))
    flip(path := write(tmp_path / "a.tape"), 5000)
    with tapehead.open(path, "a"):
        assert "a.tape: damaged, and has a writer" in patrol.run()
    assert patrol.run() == "1 tape verified, 0 waiting; healed a.tape"
