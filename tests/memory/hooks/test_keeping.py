"""Every session is kept whole and once, and can be given back."""

import gzip
import json
import os
import random
import shutil
from pathlib import Path
from unittest import mock

import pytest

import tapehead
from tapehead.engine import index as seals
from tapehead.memory import Memory
from tapehead.memory.hooks import injection, keeping
from tapehead.memory.index import backlog
from tapehead.transcripts import export, import_into, side_files
from tapehead.transcripts.formats.claude_code import project_name
from tests.memory.conftest import injected, texts
from tests.memory.samples import START, assistant, claude, user
from tests.transcripts.samples import codex, item, jsonl

ID, OTHER = (f"{digit * 8}-2222-4333-8444-555555555555" for digit in "12")


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def session(name, *words, folder=None, **fields):
    """A transcript of Claude Code's, where that keeps it."""
    folder = folder or os.getcwd()
    made = Path(claude(name, *map(user, words), cwd=folder, **fields))
    path = put(Path.home() / ".claude" / "projects" / project_name(folder) / made.name, made.read_bytes())
    made.unlink()
    return path


def rollout(id, words, **meta):
    records = [
        codex(0, "session_meta", id=id, cwd=os.getcwd(), **meta),
        codex(1, "response_item", **item("user", words)),
    ]
    start = meta.get("history_base", {}).get("end_ordinal_exclusive", 0)
    path = Path.home() / ".codex/sessions/2026/05/28" / f"rollout-2026-05-28T20-27-00-{id}.jsonl"
    return put(path, jsonl(record | {"ordinal": start + n} for n, record in enumerate(records)))


def whole_session():
    main = session(ID, "Audit the modules.")
    child = Path(claude("agent-a2", assistant("The pelican leaks."), session=ID, isSidechain=True)).read_bytes()
    files = {
        "subagents/workflows/w1/agent-a2.jsonl": child,
        "subagents/workflows/w1/agent-a2.meta.json": b'{"agentType": "general"}',
        "tool-results/t1.txt": b"line\r\n" * 2000 + b"albatross",
        "tool-results/t2.pdf": b"%PDF\xff\x00",
    }
    return [main, *(put(main.with_suffix("") / name, data) for name, data in files.items())]


def stop(memory, path, name="Stop"):
    memory.hook({"hook_event_name": name, "transcript_path": str(path)})


def exported(store, key=ID):
    with tapehead.Store(store).open(key) as tape:
        return b"".join(export(tape))


def test_a_start_catches_up_on_this_project_alone(memory, store, tmp_path, warnings):
    session(ID, "Feed the walrus.", start=START + 10**8)
    session(OTHER, "Another project's secret.", folder=str(tmp_path / "other"))
    old = rollout("c1", "Paint the shed.")
    assert "Feed the walrus." in injected(memory, "SessionStart", source="startup")
    assert tapehead.Store(store).keys() == [ID, old.stem]
    assert warnings == []


def test_catching_up_says_what_it_had_no_time_for(memory, warnings, monkeypatch):
    session(ID, "Feed the walrus.")
    monkeypatch.setattr(keeping, "_CATCH_UP_SECONDS", -1)
    injected(memory, "SessionStart")
    assert "no time to look at 1 older transcript" in warnings[0]


def test_a_locked_tape_at_catching_up_suggests_no_option(memory, warnings):
    with tapehead.open(memory.keep(session(ID, "Feed the walrus.")), "a"):
        session(ID, "Feed the walrus.", "And the seal.")
        injected(memory, "SessionStart", source="startup")
    assert [told.partition("writer. ")[2] for told in warnings] == ["Wait for it to finish, and try again."]


def test_import_all_names_the_folders_that_it_looked_in(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "moved"))
    done = cli("import", "--all")
    assert (done.status, str(tmp_path / "moved/sessions") in done.err, ".codex" in done.err) == (1, True, False)


def test_a_fork_is_handed_its_parent_s_work(memory):
    rollout("parent", "Feed the walrus.")
    session(ID, "Paint the shed.", start=START + 10**8)
    fork = rollout("fork", "Go on.", forked_from_id="parent")
    shown = injected(memory, "SessionStart", source="fork", session_id="fork", transcript_path=str(fork))
    assert ("walrus" in shown, "shed" in shown) == (True, False)


def test_subagents_and_side_files_are_kept_once_and_found(memory, store, cli):
    main = whole_session()[0]
    stop(memory, main)
    sizes = {path: path.stat().st_size for path in store.glob("*.tape")}
    stop(memory, main)
    cli("import", main, "--into", store)
    assert sizes == {path: path.stat().st_size for path in store.glob("*.tape")}
    assert exported(store) == main.read_bytes()
    stop(memory, rollout("root", "Ask for help."))
    rollout("child", "Count the flamingos.", session_id="root")
    stop(memory, rollout("root", "Ask for help."))
    for word in ("pelican", "albatross", "flamingos"):
        assert word in cli("grep", word, store).out
        assert word in texts(memory.recall(word))[0]


@pytest.mark.parametrize("change", ["none", "first line", "middle line", "cut", "same length"])
def test_stop_reads_what_is_new_and_notices_a_rewritten_file(memory, store, monkeypatch, change):
    noise = random.Random(0).randbytes
    path = session(ID, "first", *(f"line {n}" for n in range(500)), filler=noise(5000).hex())
    stop(memory, path)
    data, more = path.read_bytes(), Path(claude("x", user("new"))).read_bytes()
    data = {
        "none": data + more,
        "first line": data.replace(b"first", b"frost") + more,
        "middle line": data.replace(b"line 250", b"line") + more,
        "cut": data[: data.index(b"\n", 4_500_000) + 1],
        "same length": data.replace(b"line 250", b"LINE 250") + more,
    }[change]
    path.write_bytes(data)
    if change == "none":
        monkeypatch.setattr("tapehead.transcripts.stores.import_lines", None)
        stop(memory, path)  # so the next one finds nothing new
    stop(memory, path)
    if change == "same length":  # only a whole comparison can see it
        stop(memory, path, "SessionEnd")
    assert exported(store) == data


def test_stop_reads_no_more_seals_of_a_long_tape_than_of_a_short_one(memory, monkeypatch):
    def seals_read(name, count):
        path = session(name, *["go on"] * count, filler="x" * 17_000)
        monkeypatch.setattr(injection, "HOOK_SECONDS", 600)
        monkeypatch.setattr("tapehead.memory.index.update._TITLED_SIZE_MAX", 0)  # the filler takes no room
        stop(memory, path)
        with path.open("ab") as file:
            file.write(Path(claude("x", user("new"), session=name)).read_bytes())
        with mock.patch.object(seals, "read_seal", wraps=seals.read_seal) as read_seal:
            stop(memory, path)
        return read_seal.call_count

    short = seals_read(ID, 300)
    assert 0 < seals_read(OTHER, 1200) < 1.5 * short


@pytest.mark.parametrize("how", ["copied", "moved and rewritten", "renamed", "compressed"])
def test_one_tape_however_the_file_moves(store, tmp_path, how):
    old = session(ID, "one", "two")
    import_into(old, shelf := tapehead.Store(store))
    data = old.read_bytes() + Path(claude("x", user("three"), session=ID)).read_bytes()
    data = data.replace(b"two", b"too") if "rewritten" in how else data
    name = {"renamed": "backup.jsonl", "compressed": f"{old.name}.gz"}.get(how, old.name)
    new = put(tmp_path / "new" / name, gzip.compress(data) if how == "compressed" else data)
    if how in ("moved and rewritten", "renamed"):
        old.unlink()
    for source in filter(Path.exists, (new, old, new)):
        import_into(source, shelf)
        assert (shelf.keys(), exported(store)) == ([ID], data)


def test_a_session_comes_back_whole_and_overwrites_nothing(cli, store, tmp_path):
    before = {path.name: path.read_bytes() for path in whole_session()}
    cli("import", "--all")
    shutil.rmtree(Path.home())
    for _ in range(2):
        (told,) = cli("restore", ID[:8], "--cwd", "/srv/new shop", "--json").objects
        assert {Path(path).name: Path(path).read_bytes() for path in told["files"]} == before
    assert told["command"] == f"cd '/srv/new shop' && claude --resume {ID}"
    main, *others = map(Path, told["files"])
    assert main == Path.home() / ".claude/projects/-srv-new-shop" / f"{ID}.jsonl"
    assert main.with_suffix("") / "subagents/workflows/w1/agent-a2.jsonl" in others
    main.unlink()
    others[-1].write_text("mine")
    assert "differs" in cli("restore", ID, "--cwd", "/srv/new shop").err
    assert (main.exists(), others[-1].read_text()) == (False, "mine")


def test_a_fork_of_codex_s_is_kept_and_restored_with_its_parent(cli, store):
    base = {"thread_id": ID, "end_ordinal_exclusive": 2}
    paths = [rollout(OTHER, "Go on.", history_base=base), rollout(ID, "Begin.")]
    cli("import", paths[0], "--into", store)
    shutil.rmtree(Path.home())
    assert cli("restore", OTHER, "--json").objects[0]["files"] == list(map(str, paths))


@pytest.mark.parametrize("name", ["../../../../escaped", "/escaped", "../other.jsonl", "link/escaped", "a\0"])
def test_no_path_from_a_tape_leads_elsewhere(cli, store, tmp_path, name):
    path = session(ID, "Hello.")
    cli("import", "--all")
    path.unlink()
    path.with_suffix("").mkdir()
    (path.with_suffix("") / "link").symlink_to(tmp_path)
    name = f"{tmp_path}{name}" if name.startswith("/") else name
    with tapehead.Store(store).open(ID, "a") as tape:
        tape.append(json.dumps({"path": name, "text": "x"}).encode(), kind=side_files.FILE)
    assert "lies outside" in cli("restore", ID).err
    assert not path.exists()


@pytest.fixture
def behind(store, monkeypatch):
    """An index that has only an old session, and hooks that have no time to index."""
    import_into(claude("old", user("Paint the shed."), assistant("It is blue.")), tapehead.Store(store))
    injected(Memory(store), "SessionStart")
    monkeypatch.setattr(injection, "HOOK_SECONDS", -1)

    def add(name, *words, **fields):
        return import_into(claude(name, *map(user, words), **fields), tapehead.Store(store)).tape

    return add


def topics(text):
    return {word for word in ("shed", "walrus", "fence") if word in text}


@pytest.mark.parametrize("source", ["resume", "compact", "fork"])
def test_an_index_that_is_behind_gives_a_session_its_own_handover(memory, behind, monkeypatch, source):
    monkeypatch.setattr(backlog, "_SECONDS", -1)
    monkeypatch.setattr(keeping, "forked_from", lambda _: ID)
    behind(ID, "Feed the walrus.", start=START + 100)
    for number in range(9):
        behind(f"later-{number}", "Mend the fence.", start=START + 200)
    shown = injected(memory, "SessionStart", source=source, session_id=OTHER if source == "fork" else ID)
    assert topics(shown) == {"walrus"}


@pytest.mark.parametrize("source", ["resume", "compact", "fork"])
def test_a_session_whose_past_is_unknown_is_not_given_another_s(memory, source):
    session(ID, "Feed the walrus.")
    memory.remember("Prices are in cents", kind="decision", session=ID)
    shown = injected(memory, "SessionStart", source=source, session_id=OTHER)
    assert (topics(shown), "in cents" in shown) == (set(), True)


def test_an_index_that_is_behind_still_finds_the_session_that_was_killed(memory, behind):
    """Transcripts are kept newest first, so the newest session has the oldest tape."""
    os.utime(session(OTHER, "Mend the fence.", "And the gate.", "Now.", start=START + 100), (START + 100,) * 2)
    session(ID, "Feed the walrus.", "With fish.", "Twice.", start=START + 200)
    assert topics(injected(memory, "SessionStart", source="startup")) == {"walrus"}


def test_a_tape_that_is_half_indexed_counts_by_its_end(memory, behind):
    behind("short", "Mend the fence.", "And the gate.", "Now.", start=START + 5000)
    injected(memory, "SessionStart")
    late = {"timestamp": "2026-01-01T00:00:00Z"}
    path = claude("long", *[user("wait", filler="x" * 50_000)] * 5, user("Feed the walrus.", **late), start=START + 10)
    import_into(path, tapehead.Store(memory.root))
    assert injected(memory, "SessionStart").split("Handover. Session ")[1].startswith("long,")


def test_a_tape_that_is_not_indexed_has_its_secrets_masked(memory, behind):
    behind(ID, "Log in with xK9vTq72mWzp4.", "It has password=xK9vTq72mWzp4", "Feed the walrus.")
    behind("later", "Mend the fence.")
    shown = injected(memory, "SessionStart", source="resume", session_id=ID)
    assert ("Log in with" in shown, "xK9vTq72mWzp4" in shown) == (True, False)


def test_no_handover_is_given_while_a_later_session_may_be_unread(memory, behind, monkeypatch, warnings):
    monkeypatch.setattr(backlog, "_SECONDS", -1)
    os.utime(behind(ID, "Feed the walrus.", start=START + 900), (START + 900,) * 2)
    for number in range(9):
        behind(f"earlier-{number}", "Mend the fence.", start=START + 200)
    assert topics(injected(memory, "SessionStart")) == set()
    assert "tapehead worker --once" in warnings[0]


def test_no_handover_is_given_while_a_later_transcript_is_not_kept(memory, behind, monkeypatch):
    monkeypatch.setattr(keeping, "_CATCH_UP_SECONDS", -1)
    session(ID, "Feed the walrus.", start=START + 900)
    assert topics(injected(memory, "SessionStart")) == set()
