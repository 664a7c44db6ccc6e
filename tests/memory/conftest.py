import json
import subprocess
import sys
from itertools import count

import pytest

from tapehead.memory import Memory
from tapehead.memory.home import session_variables
from tests.cli.conftest import Done
from tests.cli.conftest import cli as cli


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    """No test may reach the user's own store or settings."""
    for name in (*session_variables(), "CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TAPEHEAD_HOME", str(tmp_path / "store"))


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def memory(warnings):
    return Memory(on_warning=warnings.append)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def spawn_hook(event, *args, **options):
    data = event if isinstance(event, bytes) else json.dumps(event).encode()
    command = [sys.executable, "-m", "tapehead", "hook", *args]
    done = subprocess.run(command, input=data, capture_output=True, timeout=60, **options)
    return Done(done.returncode, done.stdout, done.stderr.decode())


_sessions = count()


def injected(memory, name, **fields):
    """Each time in a new session, unless `session_id` is given."""
    reply = memory.hook({"hook_event_name": name, "session_id": f"new-{next(_sessions)}", **fields})
    return reply["hookSpecificOutput"]["additionalContext"] if reply else ""


def texts(items):
    return [item.text for item in items]
