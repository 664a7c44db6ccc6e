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
# The tests that take rules out of the engine run no C that the others do not, and take minutes here.
(($#)) || set -- tests/engine tests/proof tests/safety -k 'not missing_rule'
# A sanitizer ends the process, and its report would be lost with a captured descriptor.
python_under "$runtime" -m pytest -q --capture=sys -p tests.fuzz.sanitized -p no:cacheprovider "$@"
