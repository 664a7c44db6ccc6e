#!/usr/bin/env bash
# Usage: tests/fuzz/coverage.sh
#
# Shows the lines that the corpora of run.sh reach: in the scanner's C, and in the engine's Python. Needs llvm-cov.
set -euo pipefail
source "$(dirname "$0")/build.sh"
copy_sources
shrink_stretches

for target in scan search frames ahead; do
    build_target $target -fprofile-instr-generate -fcoverage-mapping
    LLVM_PROFILE_FILE=$target.profraw ./$target -runs=0 "$kept/corpus/$target" 2>$target.log
done
llvm-profdata merge ./*.profraw -o all.profdata
llvm-cov report -instr-profile=all.profdata -show-region-summary=false ./scan -object={search,frames,ahead} cext

need coverage
build_modules
cat >replay.py <<'EOF'
import pathlib, sys
from tests.fuzz.targets import TARGETS

for name, target in TARGETS.items():
    for path in pathlib.Path(sys.argv[1], name).iterdir():
        target(path.read_bytes())
EOF
TMPDIR=/dev/shm "$python" -m coverage run --source=tapehead/engine,tapehead/format replay.py "$kept/corpus"
"$python" -m coverage report --show-missing
