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
    python_under "$runtime" -c 'from tests.proof import history; history.run(range(30))'
    set -- tests/engine tests/proof tests/safety \
        -k 'not (simulated_histories or missing_rule or mutants_search or every_flipped_bit)'
fi
# A sanitizer ends the process, and its report would be lost with a captured descriptor.
python_under "$runtime" -m pytest -q --capture=sys -p tests.fuzz.sanitized -p no:cacheprovider "$@"
