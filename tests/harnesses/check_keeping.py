"""The hooks keep every session, and `restore` gives it back."""

import json
import shutil
import signal

from tests.harnesses.conftest import only
from tests.harnesses.model import Reply
from tests.harnesses.programs import ClaudeCode, Codex


def last_request(harness):
    return json.dumps(harness.model.requests[-1])


@only(ClaudeCode, Codex)
def test_a_killed_session_is_kept_and_handed_over(harness):
    harness.install_hook()
    harness.interrupt("Feed the walrus.", signal.SIGKILL)
    harness.session = None
    harness.say("Hello.")
    assert "Feed the walrus." in last_request(harness)
    assert "may have run" in last_request(harness)


@only(ClaudeCode, Codex)
def test_a_fork_is_handed_its_parent_s_work(harness):
    harness.install_hook()
    harness.say("Feed the walrus.")
    parent, harness.session = harness.session, None
    harness.say("Paint the shed.")
    harness.session = parent
    harness.fork("Hello.")
    assert f"Session {parent}" in last_request(harness)
    assert "Handover. Session" not in last_request(harness).replace(f"Handover. Session {parent}", "")


def test_a_fork_resumes_under_another_home_and_project_folder(harness, tmp_path):
    harness.say("Feed the walrus.", harness.shell("Feeding.", "seq 20000"), Reply("It is fed."))
    harness.fork("Wash it too.", Reply("It is clean."))
    harness.tapehead("import", "--all")
    tapes = sorted(harness.store.glob("*.tape"))
    shutil.rmtree(harness.home)
    shutil.rmtree(harness.project)

    moved = type(harness)(tmp_path / "elsewhere", harness.model)
    shutil.move(harness.store, moved.store)
    restored = json.loads(moved.tapehead("restore", harness.session, "--cwd", moved.project, "--json"))
    assert all(path.startswith(f"{moved.home}/") for path in restored["files"])
    if harness.name == "pi":  # it resumes a session only in the folder where that began
        harness.project.mkdir()
    moved.resume_with(restored["command"], "Where were we?")
    assert all(words in last_request(moved) for words in ("It is fed.", "It is clean.", "Where were we?"))
    moved.tapehead("import", "--all")
    assert [path.name for path in sorted(moved.store.glob("*.tape"))] == [path.name for path in tapes]
