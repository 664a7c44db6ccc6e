"""Building for a Python that cannot run tapehead ends with one clear message."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TOP = Path(__file__).parents[2]
DISGUISES = {
    "a free-threaded Python": "import sysconfig; sysconfig.get_config_vars()['Py_GIL_DISABLED'] = 1",
    "Python 3.10.4": "import sys; sys.version, sys.version_info = '3.10.4 (main)', (3, 10, 4)",
}


@pytest.fixture(params=DISGUISES)
def check_refused(request, tmp_path):
    """Runs a command while this Python passes for an unfit one."""
    (tmp_path / "sitecustomize.py").write_text(DISGUISES[request.param])

    def check(*command):
        environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
        done = subprocess.run(command, cwd=TOP, env=environment, capture_output=True, text=True, timeout=60)
        assert done.returncode != 0
        assert done.stderr.startswith(f"tapehead cannot be built for {sys.executable}, which is {request.param}.")
        assert "Use an ordinary build of Python 3.11 or later" in done.stderr

    return check


def test_setup_refuses_before_it_builds(check_refused):
    check_refused(sys.executable, "setup.py", "--version")


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make_leaves_no_environment_to_spoil_the_next_try(check_refused, tmp_path):
    venv = tmp_path / "venv"
    check_refused("make", f"{venv}/bin/python", f"VENV={venv}", f"PYTHON={sys.executable}")
    assert not venv.exists()
