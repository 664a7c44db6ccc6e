"""Short runs of what `python -m tests.soak` runs long."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.proof import flips, healing, history, misuse, mutants

# These save time, for as long as the engine makes the same calls. `python -m tests.soak mutants` finds new ones.
LUCKY_SEEDS = {
    "a repair counts even if its body is bad": 409,
    "nothing vouches across a change of epoch": 101,
    "a torn repair advances the epoch": 9484,
    "the next header then gives the epoch": 3918,
    "sync the name before recovering": 303,
    "damage can run into a void": 177,
    "damage can run into a torn tail": 67,
    "the next header then gives the number": 67,
    "sync the repair before anything else": 23,
    "a sync checks the file's name": 18,
    "closing a reader ends its followers": 25,
    "the cache's key has the chunks' bytes": 106,
    "heal before voiding": 61,
    "sync what was healed": 38,
    "a copy must agree with the tape": 22,
    "unproven frames are reported": 487,
}


def test_simulated_histories_keep_every_promise():
    counts = history.run(range(400))
    met = ["repairs", "failed syncs", "rot", "rewound readers", "found torn", "found damaged", "found intact"]
    met += [f"{fault} in {call}" for fault in history.FAULTS for call in ("opening", "writing")]
    met += [*misuse.CHANGES, "cut ends", "voids warned of", "closed readers", "stretches read ahead"]
    met += ["windows unpacked ahead", "empty files left empty", "bookmarks that held", "bookmarks that did not hold"]
    assert all(counts[event] for event in met), counts


def test_rare_histories_that_once_failed():
    history.run([9041, 13876, 14786, 22725, 29679, 39071, 40924, 92482])


def test_a_seed_replays():
    first, second = [], []
    counts = history.run(range(12), log=lambda *step: first.append(step))
    assert counts == history.run(range(12), log=lambda *step: second.append(step))
    assert first == second and len(first) > 4 and counts["stretches read ahead"]


@pytest.mark.parametrize("rule", mutants.MUTANTS)
def test_the_simulation_notices_a_missing_rule(rule):
    assert mutants.first_catch(mutants.MUTANTS[rule], [LUCKY_SEEDS.get(rule, 0), *range(20_000)])


@pytest.mark.parametrize("rule", mutants.HARMLESS)
def test_the_mutants_search_is_otherwise_right(rule):
    assert mutants.first_catch(mutants.HARMLESS[rule], range(80)) is None


def test_killed_writers_lose_nothing_that_they_acknowledged():
    command = [sys.executable, "-m", "tests.proof.kills", "20"]
    child = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    counts = json.loads(child.stdout)
    assert counts["kills"] == 20 and counts["frames"] > 0


def test_every_flipped_bit_of_a_small_tape_is_reported():
    counts = flips.every_flip("zstd")
    assert counts["torn"] == 8 * flips.MARK_SIZE and counts["damaged"] > 4000


def test_flipped_bits_of_a_real_tape_are_reported(transcripts, tmp_path):
    flips.write_real_tape(transcripts, tmp_path / "a.tape", 10)
    assert flips.random_flips(tmp_path / "a.tape", 30)["damaged"] == 30


def test_simulated_histories_with_healing_keep_every_promise():
    counts = history.run(range(100), healing.HealingHistory)
    met = ["healing writes", "heal done", "heal damaged", "parity chunks with gaps", "bursts healed"]
    met += ["torn tails healed", "healed from a copy", "with unproven frames", "diverged copies", "lost repairs"]
    assert all(counts[event] for event in met), counts


def test_rare_healing_histories_that_once_failed():
    seeds = [1473, 1939, 1968, 2382, 3011, 4694, 11780, 14968, 22964, 48168, 50078, 54797, 64920, 69195, 71272, 85756]
    history.run([*seeds, 99325], healing.HealingHistory)


@pytest.mark.parametrize("rule", mutants.HEALING_MUTANTS)
def test_the_simulation_notices_a_missing_rule_of_healing(rule):
    seeds = [LUCKY_SEEDS.get(rule, 0), *range(20_000)]
    assert mutants.first_catch(mutants.HEALING_MUTANTS[rule], seeds, healing.HealingHistory)


def test_flipped_bits_of_a_session_are_healed(tmp_path):
    data = flips.write_session(tmp_path / "a.tape", 5000)
    size = 8 * len(data)
    bits = [*range(0, size, 211), *range(size - 8 * flips.MARK_SIZE, size, 5)]
    assert flips.heal_each(data, flips.flipped(data, bits))["healed"] > 250


def test_zeroed_sectors_are_healed(tmp_path):
    data = flips.write_long_tape(tmp_path / "a.tape", 600_000)
    assert flips.heal_each(data, flips.zeroed_sectors(data, 3))["healed"] > 25
