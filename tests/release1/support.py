"""What the tests of release 1 share."""

import importlib.util
import os
import re
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent

# Each of release 1's extras, and a module that it installs.
EXTRAS = {
    "anthropic": "anthropic",
    "arrow": "pyarrow",
    "claude-agent": "claude_agent_sdk",
    "dask": "distributed",
    "langgraph": "langgraph",
    "openai": "openai",
    "openai-agents": "agents",
    "remote": "fsspec",
    "s3": "s3fs",
    "semantic": "onnxruntime",
    "sql": "duckdb",
}
_TYPES = {"<str>": (str,), "<int>": (int,), "<number>": (int, float), "<list>": (list,)}


def need(*extras):
    for extra in extras:
        if importlib.util.find_spec(EXTRAS[extra]) is None:
            pytest.skip(f"the extra {extra} is not installed")


def sections(file):
    """A list's sections, each as its name, the extra that it needs or "", and its lines."""
    _, *parts = re.split(r"^\[(.+?)(?:, extra (\S+))?\]$", (HERE / file).read_text("utf-8"), flags=re.M)
    return [
        (name, extra or "", [line for line in text.splitlines() if line and not line.startswith("#")])
        for name, extra, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    ]


def environment(home):
    """All the variables that a test's programs get, so that none finds the user's files or a real service."""
    return {
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
        "HOME": str(home),
        "NO_PROXY": "127.0.0.1",
        "HF_HUB_OFFLINE": "1",
        "LANGSMITH_TRACING": "false",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
    }


def assert_holds(found, recorded, where="answer"):
    """`found` is the recorded JSON value, but its objects may have gained keys. "<int>" stands for any int."""
    if isinstance(recorded, dict):
        assert isinstance(found, dict), f"{where} is {found!r}, not an object"
        for key, value in recorded.items():
            assert key in found, f"{where} has lost the key {key!r}"
            assert_holds(found[key], value, f"{where}.{key}")
    elif isinstance(recorded, list):
        assert isinstance(found, list) and len(found) == len(recorded), f"{where} is {found!r}, not {recorded!r}"
        for n, value in enumerate(recorded):
            assert_holds(found[n], value, f"{where}[{n}]")
    elif isinstance(recorded, str) and recorded in _TYPES:
        assert type(found) in _TYPES[recorded], f"{where} is {found!r}, not {recorded}"
    else:
        same = found == recorded and isinstance(found, bool) == isinstance(recorded, bool)
        assert same, f"{where} is {found!r}, not {recorded!r}"
