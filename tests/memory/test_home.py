import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tapehead.memory import Memory, serve_hook, store_risk, stores
from tapehead.memory.home import session_id, session_variables
from tests.memory.conftest import injected, texts
from tests.memory.samples import assistant, claude, user

RELEASE_1 = Path(__file__).parents[1] / "release1" / "store" / "memory"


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


@pytest.fixture
def repository(monkeypatch):
    if not shutil.which("git"):
        pytest.skip("needs git")
    monkeypatch.delenv("TAPEHEAD_HOME")
    git("init")
    return Path.cwd()


@pytest.mark.parametrize("first", ["remember", "import"])
def test_a_new_store_survives_git_clean_and_a_move(cli, repository, tmp_path, monkeypatch, first):
    if first == "import":
        cli("import", claude("s1", user("feed the walrus")), "--into", ".tapehead")
    else:
        cli("remember", "feed the walrus")
    git("clean", "-ffdx")
    monkeypatch.chdir(repository.rename(tmp_path / "moved"))
    assert texts(Memory().recall("walrus")) == ["feed the walrus"]
    assert (os.readlink(".tapehead"), git("status", "--porcelain")) == (".git/tapehead", "")
    assert store_risk(Memory().root) is None


def test_a_store_of_release_1_is_used_and_its_hint_makes_it_safe(repository):
    shutil.copytree(RELEASE_1, ".tapehead")
    assert Memory().recall("redis", semantic=False)[0].id == "m1"
    risk = store_risk(Memory().root)
    assert "git clean" in risk.problem
    subprocess.run(risk.hint.partition("run: ")[2], shell=True, check=True)
    git("clean", "-fdx")
    assert (Memory().recall("redis", semantic=False)[0].id, store_risk(Memory().root)) == ("m1", None)


def test_a_sandboxs_empty_git_folder_makes_no_second_store(repository, monkeypatch):
    (repository / "deep" / ".git").mkdir(parents=True)
    monkeypatch.chdir("deep")
    assert Memory().root == str(repository / ".tapehead")


def test_a_submodule_has_its_own_store(repository, monkeypatch):
    (repository / ".git" / "modules").mkdir()
    git("init", "--separate-git-dir", ".git/modules/part", "part")
    monkeypatch.chdir("part")
    Memory().remember("walrus")
    assert Path(".tapehead").resolve() == repository / ".git" / "modules" / "part" / "tapehead"


def test_outside_git_each_project_has_its_own_store(tmp_path, monkeypatch):
    monkeypatch.setenv("TAPEHEAD_HOME", "")

    def start(folder):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        event = {"hook_event_name": "SessionStart", "source": "startup", "cwd": str(tmp_path / folder)}
        return serve_hook(json.dumps(event).encode(), print)

    Memory().remember("Of the folder above", kind="decision")
    start("work/shop"), os.makedirs("shop/deep"), monkeypatch.chdir("shop/deep")
    Memory().remember("Prices are in cents", kind="decision")
    assert b"cents" in start("work/shop") and b"above" not in start("work/shop")
    assert b"cents" not in start("work/blog") + start("work")
    usual = "Library/Application Support" if sys.platform == "darwin" else ".local/share"
    assert Memory().root.startswith(str(tmp_path / "home" / usual / "tapehead"))


def test_release_1s_store_for_all_folders_outside_git_is_used_until_a_project_has_one(tmp_path, monkeypatch):
    monkeypatch.setenv("TAPEHEAD_HOME", "")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    shared = str(shutil.copytree(RELEASE_1, tmp_path / "data" / "tapehead"))
    assert (Memory().root, Memory().recall("redis", semantic=False)[0].id) == (shared, "m1")
    assert "mkdir .tapehead" in store_risk(shared).hint
    os.mkdir(".tapehead")
    assert (Memory().recall("redis"), stores()) == ([], [os.path.abspath(".tapehead"), shared])


def test_in_release_1s_shared_store_the_hooks_keep_projects_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("TAPEHEAD_HOME", "")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    shutil.copytree(RELEASE_1, tmp_path / "data" / "tapehead")
    for name in ("walrus", "pelican"):
        said = user(f"What does the {name} eat?"), assistant(f"The {name} gets herring daily.")
        Memory().keep(claude(name[0], *said, cwd=str(tmp_path / name), start=2e9))
        Memory().remember(f"Buy herring daily for the {name}", kind="decision", session=name[0])
    for event in ("SessionStart", "UserPromptSubmit"):
        shown = injected(Memory(), event, cwd=str(tmp_path / "walrus" / "src"), prompt="herring daily")
        assert ("walrus gets" in shown, "for the walrus" in shown, "pelican" in shown) == (True, True, False)


def test_every_store_is_listed_from_anywhere(repository, tmp_path, monkeypatch):
    Memory().remember("one")
    assert stores() == [str(repository / ".tapehead")]
    git("clean", "-fdx")
    (tmp_path / "plain").mkdir(), monkeypatch.chdir(tmp_path / "plain")
    Memory().remember("two")
    assert [texts(Memory(root).recall("one two")) for root in stores()] == [["two"], ["one"]]
    shutil.rmtree(repository)
    assert stores() == [Memory().root]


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
