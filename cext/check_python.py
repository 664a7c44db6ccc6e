"""Refuses a Python that tapehead cannot be built for. setup.py runs it, and so does the Makefile before it makes an
environment that would keep that Python."""

import sys
import sysconfig

HINT = (
    "Use an ordinary build of Python 3.11 or later, such as python3.14 and not python3.14t.\n"
    "With make, name it like this: make demo PYTHON=python3.14"
)

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit(f"tapehead cannot be built for {sys.executable}, which is Python {sys.version.split()[0]}.\n{HINT}")
if sysconfig.get_config_var("Py_GIL_DISABLED"):
    sys.exit(
        f"tapehead cannot be built for {sys.executable}, which is a free-threaded Python.\n"
        f"Its C code relies on the GIL, and on a stable ABI that this build lacks even with PYTHON_GIL=1.\n{HINT}"
    )
