import os
import shutil
from unittest import mock

import pytest

from tests.release1.model import serving
from tests.release1.support import HERE, environment


@pytest.fixture(autouse=True)
def env(tmp_path, monkeypatch):
    """Each test runs in an empty folder with a home and variables of its own."""
    for name in ("home", "work"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "work")
    variables = environment(tmp_path / "home")
    with mock.patch.dict(os.environ, variables, clear=True):
        yield variables


@pytest.fixture
def store(env):
    """Puts a copy of what release 1 wrote in the current folder."""
    shutil.copytree(HERE / "store", ".", dirs_exist_ok=True)


@pytest.fixture
def model_url(env):
    with serving() as url:
        for provider in ("ANTHROPIC", "OPENAI"):
            os.environ |= {f"{provider}_BASE_URL": url, f"{provider}_API_KEY": "dummy"}
        yield url
