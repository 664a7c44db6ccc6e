"""Binds cext/api.h as tapehead._scan. cffi releases the GIL around each call."""

from pathlib import Path

from cffi import FFI

builder = FFI()
builder.cdef(Path("cext/api.h").read_text())
builder.cdef("ssize_t th_system_read(int, void *, size_t, int64_t); void th_system_start_writeback(int);")
builder.cdef("bool th_system_may_be_cached(int, int64_t);")
builder.set_source(
    "tapehead._scan",
    '#include <stdlib.h>\n#include "format.h"\n#include "system.h"',
    sources=[
        f"cext/{name}.c"
        for name in ("ahead", "buffers", "chunk", "frame", "is_json", "parity", "pieces", "scan", "windows", "xxh3")
    ],
    depends=sorted(map(str, Path("cext").glob("*.h"))),
    include_dirs=["cext"],
    extra_compile_args=["-std=gnu11", "-O3", "-fvisibility=hidden", "-pthread"],
    extra_link_args=["-pthread"],
    define_macros=[("Py_LIMITED_API", "0x030B0000")],
    py_limited_api=True,
)
