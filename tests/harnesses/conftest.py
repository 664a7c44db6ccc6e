"""Fixtures for `make harness-check`. A new scenario is a test in any file here that is named check_*.py."""

import socket

import pytest

from tests.harnesses.model import Model
from tests.harnesses.programs import ClaudeCode, Codex, Pi


@pytest.fixture
def model():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run these with make harness-check"
    with Model() as model:
        yield model
        model.shutdown()


@pytest.fixture(params=[ClaudeCode, Codex, Pi], ids=lambda kind: kind.name)
def harness(request, tmp_path, model):
    """Each program in turn. `@only(...)` picks some."""
    return request.param(tmp_path, model)


def only(*kinds):
    return pytest.mark.parametrize("harness", kinds, ids=lambda kind: kind.name, indirect=True)
