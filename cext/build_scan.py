"""Binds cext/api.h as tapehead._scan. cffi releases the GIL around each call."""

from pathlib import Path

from cffi import FFI

builder = FFI()
builder.cdef(Path("cext/api.h").read_text())
builder.set_source(
    "tapehead._scan",
    '#include "format.h"',
    sources=[f"cext/{name}.c" for name in ("chunk", "frame", "scan", "xxh3")],
    depends=sorted(map(str, Path("cext").glob("*.h"))),
    include_dirs=["cext"],
    extra_compile_args=["-std=gnu11", "-O3", "-fvisibility=hidden"],
    define_macros=[("Py_LIMITED_API", "0x030B0000")],
    py_limited_api=True,
)
