"""Each project's sessions stay in its own store, and out of the other projects' handovers."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pytest

from tapehead import Store, memory
from tapehead.transcripts import import_into
from tests.memory.hooks.test_keeping import ID, OTHER, put, rollout, session
from tests.memory.samples import START, claude, user
from tests.memory.test_doctor import faults
from tests.memory.test_doctor import project as project


def keys(folder):
    return sorted(key[-2:] for key in Store(folder / ".tapehead").keys())  # noqa: SIM118


def started_in(folder):
    event = {"hook_event_name": "SessionStart", "source": "startup", "cwd": str(folder), "session_id": "new"}
    return memory.serve_hook(json.dumps(event).encode(), pytest.fail).decode()


def test_import_all_gives_each_project_its_own_sessions(project, cli, tmp_path):
    other, plain, gone = (tmp_path / name for name in ("other", "plain", "gone"))
    plain.mkdir()
    for name, folder in {"s1": project, "s2": project / "deleted", "o1": other, "p1": plain, "g1": gone}.items():
        session(name, "Hello.", folder=str(folder))
    for name, cwd in {"u1": "", "u2": "a\0", "u3": "."}.items():
        put(Path.home() / f".claude/projects/x/{name}.jsonl", Path(claude(name, user("Hi."), cwd=cwd)).read_bytes())
    helper = claude("agent-a1", user("Help."), session="o1", isSidechain=True, cwd=str(gone))
    put(Path.home() / ".claude/projects/x/o1/subagents/agent-a1.jsonl", Path(helper).read_bytes())
    for _ in range(2):
        done = cli("import", "--all")
        held = [sorted(key[-2:] for key in Store(root).keys()) for root in memory.stores()]  # noqa: SIM118
        assert sorted(held) == [["a1", "o1"], ["g1"], ["p1"], ["s1", "s2"], ["u1", "u2", "u3"]]
    assert (done.status, keys(project), keys(other)) == (0, ["s1", "s2"], ["a1", "o1"])
    assert (os.listdir(plain), gone.exists()) == ([], False)
    assert f"{other}/.tapehead: 2 transcripts" in done.err and f"1 transcript from {gone}, which is gone" in done.err


@pytest.mark.parametrize("cwd", [".", "src/app", "C:\\work", "/a\0"])
def test_the_hook_does_not_catch_up_on_a_session_whose_folder_is_no_absolute_path(project, cwd):
    session("s1", "Hello.")
    put(Path.home() / ".claude/projects/x/u1.jsonl", Path(claude("u1", user("Paint it."), cwd=cwd)).read_bytes())
    assert "Paint" not in started_in(project)
    assert keys(project) == ["s1"]


def test_import_all_keeps_a_fork_with_its_parent_and_a_restored_session_where_it_lies(project, cli, monkeypatch):
    moved = session("m1", "Hello.", folder="/old/place")
    put(session("s1", "Hello.").with_name(moved.name), moved.read_bytes()), moved.unlink()
    rollout("f1", "Go on.", forked_from_id="p1", history_base={"thread_id": "p1", "end_ordinal_exclusive": 2})
    with monkeypatch.context() as patch:
        patch.chdir("../other")
        rollout("p1", "Begin.")
    cli("import", "--all")
    assert (keys(project), keys(project.parent / "other")) == (["f1", "m1", "p1", "s1"], ["p1"])


def test_a_session_from_a_removed_worktree_stays_in_the_store_that_has_it(project, cli):
    memory.Memory().keep(session("w1", "Hello.", folder="/removed/worktree"))
    cli("import", "--all")
    assert memory.stores() == [str(project / ".tapehead")]


def test_a_store_that_cannot_be_made_does_not_stop_the_others(project, cli):
    session("o1", "Hello.", folder=str(project.parent / "other")), session("s1", "Hello.")
    (project.parent / "other" / ".tapehead").write_text("a file")
    assert (cli("import", "--all").status, keys(project)) == (1, ["s1"])


def test_import_all_into_a_project_s_store_takes_only_its_own(project, cli):
    session("s1", "Hello."), session("g1", "Hello.", folder="/gone")
    assert "1 transcript of other projects" in cli("import", "--all", "--into", ".tapehead").err
    cli("import", "--all", "--into", "history")
    assert (keys(project), Store("history").keys()) == (["s1"], ["g1", "s1"])


def test_projects_that_name_one_store_share_their_handovers(project, monkeypatch):
    monkeypatch.setenv("TAPEHEAD_HOME", str(project.parent / "all"))
    memory.Memory().keep(claude(OTHER, user("Paint it."), cwd=str(project.parent / "other")))
    assert "Paint" in started_in(project)


@pytest.mark.parametrize("indexed", [True, False])
def test_another_project_s_session_is_never_the_handover(project, monkeypatch, indexed):
    store = Store(memory.Memory().root)
    import_into(claude(ID, user("Feed the walrus."), cwd=str(project)), store)
    for number in range(31 if indexed else 2):
        import_into(claude(f"o{number}", user("Paint it."), cwd=str(project.parent / "other"), start=START + 9), store)
    if not indexed:
        monkeypatch.setattr("tapehead.memory.hooks.injection.HOOK_SECONDS", -1)
    shown = started_in(project)
    assert ("walrus" in shown, "Paint" in shown) == (True, False)


def test_a_project_that_has_moved_keeps_its_handover_and_a_copy_its_decisions(project):
    memory.Memory().keep(claude(OTHER, user("Feed the walrus."), cwd=str(project)))
    memory.Memory().remember("Prices are in cents", kind="decision", session=OTHER)
    assert "cents" in started_in(shutil.copytree(project, project.with_name("copy"), symlinks=True))
    assert "walrus" in started_in(project.rename(project.with_name("moved")))


def test_doctor_s_step_for_many_transcripts_leaves_out_other_projects(project, cli, monkeypatch):
    memory.install("codex")
    with monkeypatch.context() as patch:
        patch.chdir("../other")
        rollout("o1", "Hello.")
    for name in (names := [f"s{number}" for number in range(6)]):
        rollout(name, "Hello.")
    [fault] = faults()
    assert cli(*shlex.split(fault.next)[2:]).status == 0
    assert (keys(project), faults(), os.listdir("../other")) == (names, [], [".git"])


@pytest.mark.parametrize("how", ["--into .tapehead/", "--into .git/tapehead", "-o .tapehead/a.tape", "pull", "keep"])
def test_a_store_is_listed_from_anywhere_whatever_filled_it(project, cli, monkeypatch, how):
    source = claude("s1", user("Hello."))
    if how == "keep":
        memory.Memory().keep(source)
    elif how == "pull":
        cli("import", source, "--into", "tapes"), cli("push", "tapes", "--to", "mirror")
        cli("pull", "mirror", "--into", ".tapehead")
    else:
        if how.startswith("-o"):
            os.mkdir(".tapehead")
        cli("import", source, *how.split())
    monkeypatch.chdir("../other")
    assert [each["id"] for each in cli("sessions", "--all", "--json").objects] == ["s1"]


@pytest.mark.parametrize("harness", ["claude-code", "codex"])
@pytest.mark.parametrize(("kept", "removed"), [("--user", "--project"), ("--project", "--user")])
def test_uninstall_names_the_hook_that_is_still_active(project, cli, harness, kept, removed):
    cli("hook", "install", harness, kept)
    step = f'"tapehead hook uninstall {harness} {kept}"'
    assert step in cli("hook", "uninstall", harness, removed).err
    cli("hook", "install", harness, removed)
    assert step in cli("hook", "uninstall", harness, removed).err
    assert cli("hook", "uninstall", harness, kept).err == ""


@pytest.mark.parametrize("scope", ["user", "project"])
def test_doctor_s_step_installs_for_the_user_and_repairs_the_hook_where_it_is(project, scope):
    assert all(" --user" in fault.next for fault in faults())
    settings = Path(memory.install("codex", scope=scope).path)
    settings.write_text(settings.read_text().replace('"Stop"', '"Other"'))
    assert [f"install codex --{scope}" in fault.next for fault in faults()] == [True]
