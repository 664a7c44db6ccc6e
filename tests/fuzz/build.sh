# Sourced by the scripts beside it. Everything is built in $work, so the checkout's own modules are left alone.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
python=$(command -v "${PYTHON:-$root/.venv/bin/python}") || { echo "set PYTHON to an interpreter" >&2; exit 2; }
[[ $python == /* ]] || python=$PWD/$python
command -v clang >/dev/null || { echo "install clang and its runtime (Debian: libclang-rt-dev)" >&2; exit 2; }

# Installed tools, corpora and findings are kept from run to run.
kept=${FUZZ_DIR:-$root/build/fuzz}
tools=$kept/tools-$("$python" -c 'import sys; print(sys.implementation.cache_tag)')
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Python's own flags make signed overflow wrap, which would hide it.
sanitizers=(-g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -fno-wrapv)
export PYTHONPATH=$work:$tools UBSAN_OPTIONS=print_stacktrace=1:abort_on_error=1

# Not the environment's own copy, which may be too old: a new venv on 3.11 has setuptools 65.
need() {
    [[ -d $tools/$1 || -f $tools/$1.py ]] || "$python" -m pip install --quiet --target "$tools" "$1"
}

copy_sources() {
    tar -C "$root" --exclude='*.so' --exclude=__pycache__ -cf - \
        cext tapehead tests spec setup.py pyproject.toml README.md LICENSE | tar -C "$work" -xf -
    cd "$work"
}

# So that inputs of a few hundred bytes reach read-ahead.
shrink_stretches() {
    grep -q '^#define TH_STRETCH_SIZE ' cext/api.h
    sed -i 's/^#define TH_STRETCH_SIZE .*/#define TH_STRETCH_SIZE 128/' cext/api.h
}

# Builds a libFuzzer target, by name, with these flags.
build_target() {
    clang -std=gnu11 -O1 -fsanitize=fuzzer "${@:2}" -Icext "tests/fuzz/$1.c" cext/{ahead,buffers,chunk,frame,scan,windows,xxh3}.c -o "$1"
}

# Builds the copy's two modules with these flags.
build_modules() {
    need setuptools
    CC=clang LDSHARED="clang -shared" CFLAGS="$*" "$python" setup.py build_ext --inplace >build.log 2>&1 ||
        { cat build.log >&2; exit 1; }
}

# Runs Python with a sanitizer's runtime. It frees little at exit, so leaks are left to tests/safety.
python_under() {
    local options=detect_leaks=0:abort_on_error=1:allocator_may_return_null=1
    local speed=malloc_context_size=2:quarantine_size_mb=32:allocator_release_to_os_interval_ms=-1
    LD_PRELOAD=$1 PYTHONMALLOC=malloc ASAN_OPTIONS=$options:$speed "$python" "${@:2}"
}
