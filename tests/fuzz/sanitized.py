"""Proves that the C in use is the sanitized build. sanitize.sh loads this as a pytest plugin."""

import subprocess
import sys
from pathlib import Path

from tapehead import _native, _scan

OVERREAD = "from tapehead._scan import ffi, lib; lib.th_xxh3(ffi.new('uint8_t[]', 1000), 1100)"


def check_loaded():
    for module in (_native, _scan):
        code = Path(module.__file__).read_bytes()
        if b"__asan_report" not in code or b"__ubsan_handle" not in code:
            raise SystemExit(f"{module.__file__} is not built under ASan and UBSan")


def pytest_sessionstart():
    check_loaded()
    # From another folder, as the tests' own child processes may be.
    child = subprocess.run([sys.executable, "-c", OVERREAD], capture_output=True, text=True, cwd="/")
    if child.returncode == 0 or "heap-buffer-overflow" not in child.stderr:
        raise SystemExit(f"ASan missed a deliberate read past a buffer:\n{child.stderr}")


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"under ASan and UBSan: {_native.__file__}, {_scan.__file__}")
