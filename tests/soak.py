"""The long versions of the tests in tests/proof. docs/testing.md describes them."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path
from random import Random

from tests.proof import flips, healing, history, kills, mutants, recovering, references

MIB = 2**20


def show(figures):
    for name, figure in sorted(figures.items()):
        print(f"  {name}: {figure:,}")


def soak_histories(options):
    count = round(100_000 * options.scale)
    show({"histories": count, **history.run(range(options.seed, options.seed + count))})


def soak_healing(options):
    count = round(100_000 * options.scale)
    show({"histories": count, **history.run(range(options.seed, options.seed + count), healing.HealingHistory)})


def soak_parity(options):
    step = max(1, round(1 / options.scale))
    with tempfile.TemporaryDirectory() as folder:
        print(" every bit of a session")
        data = flips.write_session(Path(folder, "session.tape"), 29_000)
        show(flips.heal_each(data, flips.flipped(data, range(0, 8 * len(data), step))))
        print(" every sector of a long tape, before its last 256 KiB")
        data = flips.write_long_tape(Path(folder, "long.tape"), 5 * 10**6)
        show(flips.heal_each(data, flips.zeroed_sectors(data, step)))
        if not options.transcripts:
            print(" a real tape: SKIPPED. Pass --transcripts, or set TAPEHEAD_TRANSCRIPTS")
            return
        print(" random bits of a real tape")
        flips.write_real_tape(options.transcripts, path := Path(folder, "real.tape"), 25)
        data = path.read_bytes()
        show(flips.heal_each(data, flips.flipped(data, Random(0).sample(range(8 * len(data)), 10_000 // step))))


def soak_mutants(options):
    for rule, mutant in (mutants.MUTANTS | mutants.HEALING_MUTANTS).items():
        sort = history.History if rule in mutants.MUTANTS else healing.HealingHistory
        caught = mutants.first_catch(mutant, range(options.seed, options.seed + 100_000), sort)
        assert caught, f"no history needs the rule: {rule}"
        print(f"  {rule}: seed {caught[0]}: {caught[1]}")
    for rule, mutant in mutants.HARMLESS.items():
        count = round(5000 * options.scale)
        caught = mutants.first_catch(mutant, range(options.seed, options.seed + count))
        assert not caught, f"{rule}: {caught}"
        print(f"  {rule}: harmless in {count:,} histories")


def soak_references(options):
    count = round(20_000 * options.scale)
    show({"histories": count, **references.run(range(options.seed, options.seed + count))})


def soak_kills(options):
    show(kills.run(round(1000 * options.scale)))


def soak_flips(options):
    for compression in ("zstd", None):
        print(f" every bit of a small tape, compression {compression}")
        show(flips.every_flip(compression))
    if not options.transcripts:
        print(" a real tape: SKIPPED. Pass --transcripts, or set TAPEHEAD_TRANSCRIPTS")
        return
    print(" random bits of a real tape")
    with tempfile.TemporaryDirectory() as folder:
        flips.write_real_tape(options.transcripts, Path(folder, "a.tape"), 25)
        show(flips.random_flips(Path(folder, "a.tape"), round(10_000 * options.scale)))


def soak_recovery(_):
    if not recovering.IO_COUNTERS.exists():
        print("  SKIPPED. It needs Linux's count of the bytes read")
        return
    # A writer leaves at most 64 MiB unsynced, and that counts parity and headers too.
    for unsynced, most in ((10_000, 2 * MIB), (61 * MIB, 6 * 64 * MIB)):
        for size in (10**9 // 4, 10**9):
            with tempfile.TemporaryDirectory() as folder:
                read = recovering.read_to_recover(Path(folder, "a.tape"), size, unsynced)
            print(f"  {size:,} bytes with {unsynced:,} unsynced: read {read:,}")
            assert read < most


PARTS = {
    "histories": soak_histories,
    "healing": soak_healing,
    "parity": soak_parity,
    "mutants": soak_mutants,
    "references": soak_references,
    "kills": soak_kills,
    "flips": soak_flips,
    "recovery": soak_recovery,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; all by default")
    parser.add_argument(
        "--transcripts",
        type=Path,
        default=os.environ.get("TAPEHEAD_TRANSCRIPTS") or None,
        metavar="DIR",
        help="real transcripts, as DIR/*/*.jsonl, to make the tape whose bits are flipped",
    )
    parser.add_argument("--seed", type=int, default=0, help="the first history's seed")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the counts")
    options = parser.parse_args()
    if unknown := [part for part in options.parts if part not in PARTS]:
        parser.error(f"no part is called {unknown[0]!r}; there are {', '.join(PARTS)}")
    if options.transcripts and not any(options.transcripts.glob("*/*.jsonl")):
        parser.error(f"{options.transcripts} has no */*.jsonl")
    if not __debug__:
        parser.error("the checks are assertions, so run it without -O")
    sys.stdout.reconfigure(line_buffering=True)
    for part in options.parts or PARTS:
        print(part)
        began = time.monotonic()
        PARTS[part](options)
        print(f"  passed in {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()
