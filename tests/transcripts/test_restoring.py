"""Where `restore` puts the sessions of Gemini CLI, Copilot CLI and Qwen Code."""

import hashlib
import json
import shutil

import pytest

from tapehead import Store, TapeError
from tapehead.memory import restore, sessions
from tapehead.transcripts import find_transcripts, import_all
from tests.transcripts.more_samples import COPILOT, GEMINI, GEMINI_HEADER, QWEN, SESSION
from tests.transcripts.samples import jsonl

CHILD = SESSION.replace("5e55", "c41d")
CHATS = f".gemini/tmp/{hashlib.sha256(b'/srv/shop').hexdigest()}/chats"
GEMINI_NAME = "session-2026-03-01T09-30-5e55104e"
SESSIONS = {
    f"gemini --resume {SESSION}": {
        f"{CHATS}/{GEMINI_NAME}.jsonl": jsonl(GEMINI),
        f"{CHATS}/{SESSION}/{CHILD}.jsonl": jsonl(
            [GEMINI_HEADER | {"sessionId": CHILD, "kind": "subagent"}, GEMINI[1]]
        ),
    },
    f"copilot --resume={SESSION}": {f".copilot/session-state/{SESSION}/events.jsonl": jsonl(COPILOT)},
    f"qwen --resume {SESSION}": {
        f".qwen/projects/-srv-shop/chats/{SESSION}.jsonl": jsonl(QWEN),
        f".qwen/projects/-srv-shop/subagents/{SESSION}/agent-a1.jsonl": jsonl([QWEN[0] | {"isSidechain": True}]),
    },
}


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("GEMINI_CLI_HOME", "COPILOT_HOME", "QWEN_HOME", "QWEN_RUNTIME_DIR"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"


def keep(home, files):
    """Import the first file, delete them all, and return the store's path in a list."""
    for name, data in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(data)
    import_all([home / next(iter(files))], Store(home.parent / "store"))
    shutil.rmtree(home)
    return [home.parent / "store"]


@pytest.mark.parametrize("command", SESSIONS)
def test_a_session_goes_back_with_its_subagents(home, command):
    store = keep(home, files := SESSIONS[command])
    assert [each.parent for each in sessions(store)] == [None, SESSION][: len(files)]
    restored = restore(SESSION, store, cwd="/srv/shop")
    assert restored.command == f"cd /srv/shop && {command}"
    assert restored.files == [str(home / name) for name in files]
    assert {name: (home / name).read_bytes() for name in files} == files
    assert sorted(find_transcripts()) == sorted(restored.files)


@pytest.mark.parametrize("command", SESSIONS)
def test_a_session_restored_from_a_saved_copy_keeps_its_one_tape(home, tmp_path, command):
    (saved := tmp_path / "saved.jsonl").write_bytes(next(iter(SESSIONS[command].values())))
    import_all([saved], store := Store(tmp_path / "store"))
    with open(restore(SESSION, [store.root]).files[0], "ab") as file:
        file.write(b"{}\n")
    assert [result.added for result in import_all([*find_transcripts(), saved], store)] == [1, 0]
    assert list(store.keys()) == ["saved"]


@pytest.mark.parametrize("command", SESSIONS)
def test_a_link_does_not_lead_a_transcript_elsewhere(home, tmp_path, command):
    store = keep(home, SESSIONS[command])
    folder = (home / next(iter(SESSIONS[command]))).parent
    folder.parent.mkdir(parents=True)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    folder.symlink_to(elsewhere)
    with pytest.raises(TapeError, match="lies outside"):
        restore(SESSION, store, cwd="/srv/shop")
    assert not list(elsewhere.iterdir())


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (jsonl(GEMINI), f"{GEMINI_NAME}.jsonl"),
        (json.dumps(GEMINI_HEADER | {"messages": GEMINI[1:3]}, indent=2).encode(), f"{GEMINI_NAME}.json"),
    ],
    ids=["lines", "document"],
)
def test_a_renamed_file_of_geminis_goes_to_its_projects_name(home, data, name):
    store = keep(home, {"saved.json": data})
    for project, folder in (("shop", "/srv/old/shop"), ("shop-1", "/srv/shop")):
        (home / ".gemini/tmp" / project).mkdir(parents=True)
        (home / ".gemini/tmp" / project / ".project_root").write_text(folder)
    assert restore(SESSION, store, cwd="/srv/shop").files == [str(home / ".gemini/tmp/shop-1/chats" / name)]
