#!/usr/bin/env bash
# Usage: tests/fuzz/sanitize.sh [pytest's arguments]
#
# Runs the engine's tests against a copy of the package built under ASan and UBSan. Needs Linux and clang.
# $PYTHON (.venv/bin/python) must have tapehead's dependencies and the test group.
set -euo pipefail
source "$(dirname "$0")/build.sh"
copy_sources
build_modules "${sanitizers[@]}"

runtime=$(clang -print-file-name="libclang_rt.asan-$(uname -m).so")
[[ -f $runtime ]] || runtime=$(clang -print-file-name=libclang_rt.asan.so)
if (($# == 0)); then
    # The tests that loop over thousands of simulated tapes would take minutes here, so a few stand in for them.
    python_under "$runtime" -c 'from tests.proof import healing, history, references
history.run(range(30)), history.run(range(15), healing.HealingHistory), references.run(range(15))'
    long='histories_ or missing_rule or each_rule or mutants_search or every_flipped_bit or are_healed'
    # Mirrors have no C of their own.
    set -- tests/engine tests/proof tests/safety --ignore=tests/engine/mirror -k "not ($long) or once_failed"
fi
# A sanitizer ends the process, and its report would be lost with a captured descriptor.
python_under "$runtime" -m pytest -q --capture=sys -p tests.fuzz.sanitized -p no:cacheprovider "$@"
