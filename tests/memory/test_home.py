import os
import shutil
import subprocess
import sys

import pytest

from tapehead.memory import Memory
from tapehead.memory.home import session_id, session_variables


def git(*args):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return subprocess.run(["git", *who, *args], check=True, capture_output=True, text=True).stdout


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_worktrees_share_one_store_that_git_ignores(tmp_path, monkeypatch):
    monkeypatch.delenv("TAPEHEAD_HOME")
    git("init")
    git("commit", "--allow-empty", "-m", "start")
    git("worktree", "add", "../other")
    item = Memory().remember("walrus")
    assert git("status", "--porcelain") == ""
    (tmp_path / "other" / "deep").mkdir()
    monkeypatch.chdir(tmp_path / "other" / "deep")
    assert (Memory().root, Memory().recall("walrus")) == (str(tmp_path / "work" / ".tapehead"), [item])


def test_outside_a_repository_it_is_the_users_data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TAPEHEAD_HOME", "")
    usual = "Library/Application Support" if sys.platform == "darwin" else ".local/share"
    assert Memory().root == str(tmp_path / "home" / usual / "tapehead")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    assert Memory().root == str(tmp_path / "data" / "tapehead")


def test_the_store_is_private(memory, store):
    memory.remember("walrus")
    assert [os.stat(path).st_mode & 0o077 for path in (store, store / "index" / "search.db")] == [0, 0]


def test_the_order_of_session_ids(monkeypatch):
    order = ["TAPEHEAD_SESSION", "CLAUDE_CODE_SESSION_ID", "CODEX_SESSION_ID", "CODEX_THREAD_ID"]
    for name in session_variables():
        monkeypatch.setenv(name, name)
    assert session_id("given") == "given"
    for name in order:
        assert session_id("") == name
        monkeypatch.setenv(name, "")
    assert session_id() is None
