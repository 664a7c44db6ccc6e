#!/usr/bin/env bash
# Usage: tests/fuzz/run.sh SECONDS [TARGET...]
#
# Fuzzes under ASan and UBSan, one target after another, for SECONDS in all. Needs Linux and clang.
# Corpora, logs and failing inputs go to $FUZZ_DIR (build/fuzz). A failing input that is put in its target's
# corpus is tried first. $PYTHON (.venv/bin/python) must have tapehead's dependencies.
set -euo pipefail
[[ ${1:-} =~ ^[1-9][0-9]*$ ]] || { echo "usage: $0 SECONDS [TARGET...]" >&2; exit 2; }
seconds=$1
shift

# Each target's share of the time. `races` is ahead.c under ThreadSanitizer.
declare -A shares=([scan]=3 [search]=1 [frames]=1 [ahead]=2 [races]=1 [label]=1 [seal]=1 [is_json]=1 [window]=4 [file]=7 [recipe]=8 [repeats]=2 [heal]=3)
(($#)) || set -- scan search frames ahead races label seal is_json window file recipe repeats heal
total=0
for target; do total=$((total + ${shares[$target]:?is no target})); done

source "$(dirname "$0")/build.sh"
copy_sources
shrink_stretches

fuzz_c() {
    if [[ $1 == races ]]; then
        # The coverage counters are shared without a lock, so only the target's own file gets them.
        # libFuzzer can hang after a report from ThreadSanitizer, hence the timeout.
        clang -std=gnu11 -O1 -g -fsanitize=thread -c cext/{ahead,buffers,chunk,frame,scan,windows,xxh3}.c &&
            clang -std=gnu11 -O1 -g -fsanitize=thread,fuzzer -Icext tests/fuzz/ahead.c ./*.o -o races &&
            TSAN_OPTIONS=halt_on_error=1 timeout -s KILL $((share + 120)) ./races "${@:2}" "$kept/corpus/ahead"
    else
        build_target "$1" "${sanitizers[@]}" && "./$1" "${@:2}"
    fi
}

fuzz_python() {
    local runtime
    runtime=$("$python" -c 'import atheris; print(atheris.path())')/asan_with_fuzzer.so
    # Syncing a real disk would take most of the time.
    TMPDIR=/dev/shm python_under "$runtime" -m tests.fuzz "$@"
}

status=0
echo "| target | seconds | executions | edges | result |"
echo "| --- | ---: | ---: | ---: | --- |"
for target; do
    fuzz=fuzz_c
    if [[ $target != races && ! -f tests/fuzz/$target.c ]]; then
        fuzz=fuzz_python
        [[ -f build.log ]] || { need atheris; build_modules "${sanitizers[@]}" -fsanitize=fuzzer-no-link; }
    fi
    share=$(((seconds * shares[$target] + total - 1) / total)) log=$kept/$target.log result="no finding"
    mkdir -p "$kept"/corpus/{"$target",ahead} "$kept/findings"
    $fuzz "$target" -max_total_time="$share" -max_len=4096 -len_control=20 -timeout=60 -print_final_stats=1 \
        -artifact_prefix="$kept/findings/$target-" "$kept/corpus/$target" >"$log" 2>&1 ||
        { status=1 result="FAILED: see $log"; tail -n 60 "$log" >&2; }
    awk -v target="$target" -v result="$result" '
        / cov: / { runs = substr($1, 2); for (i = 1; i < NF; i++) if ($i == "cov:") edges = $(i + 1) }
        /^Done / { runs = $2; seconds = $5 }
        END { print "| " target " | " seconds " | " runs " | " edges " | " result " |" }' "$log"
done
exit $status
