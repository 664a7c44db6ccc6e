"""Builds the two C modules. Everything else is in pyproject.toml."""

import runpy
import sys
from glob import glob

# First, so that no other error hides its message.
runpy.run_path("cext/check_python.py")

from setuptools import Extension, setup  # noqa: E402

native = Extension(
    "tapehead._native",
    sources=sorted(glob("cext/python/*.c")) + [f"cext/{name}.c" for name in ("chunk", "parity", "segment", "xxh3")],
    depends=sorted(glob("cext/**/*.h", recursive=True)),
    extra_compile_args=["-std=gnu11", "-O3", "-fvisibility=hidden", "-fno-plt"],
    libraries=["m"],
    define_macros=[("Py_LIMITED_API", "0x030B0000")],
    py_limited_api=True,
)

setup(
    ext_modules=[native],
    # In pyproject.toml it would be installed before the check, and it fails to build on free-threaded Python 3.13.
    setup_requires=["cffi>=1.17"],
    cffi_modules=["cext/build_scan.py:builder"],
    # From 3.15 on, setuptools gives the modules names that an older Python does not look for.
    options={"bdist_wheel": {"py_limited_api": "cp311" if sys.version_info < (3, 15) else "cp315"}},
)
