"""A live adapter gives what is on the tape, whatever was done to the file behind its back."""

import asyncio
import os
import shutil

import pytest

import tapehead
from tapehead.adapters import writers
from tapehead.scrub import scrub
from tapehead.scrub.secrets import MARKER
from tests.adapters.drivers import DRIVERS, Claude

pytestmark = pytest.mark.filterwarnings("ignore:.*whole frame")


class Live:
    """An adapter on the folder `live`, with the texts "one" and "mine" in the session "s"."""

    def __init__(self, kind, tmp_path):
        self.kind, self.folder, self.copy = kind, tmp_path / "live", tmp_path / "copy"
        self.driver = kind(self.folder)
        self.add("one")
        writers.writers.close_idle()
        [self.path] = self.folder.iterdir()
        shutil.copytree(self.folder, self.copy)
        self.older = self.path.read_bytes()
        self.add("mine")
        assert self.read() == ["one", "mine"]

    def add(self, text):
        asyncio.run(self.driver.add("s", text))

    def read(self):
        return asyncio.run(self.driver.read("s"))

    def diverged(self, *texts):
        """The bytes of the copy, once another adapter has added to it."""
        other, path = self.kind(self.copy), self.copy / self.path.name
        for text in texts:
            asyncio.run(other.add("s", text))
        with writers.writers.slot(str(path)) as slot:
            slot.close()
        return path.read_bytes()

    def on_the_tape(self):
        """What an adapter that has cached nothing reads."""
        shutil.copytree(self.folder, fresh := self.folder.with_name("fresh"))
        return asyncio.run(self.kind(fresh).read("s"))


def replace_the_folder(live):
    live.diverged("hers", "more", "most")
    shutil.rmtree(live.folder)
    live.copy.rename(live.folder)
    return ["one", "hers", "more", "most"]


def overwrite_with_a_longer_copy(live):
    live.path.write_bytes(live.diverged("hers", "more", "most"))
    return ["one", "hers", "more", "most"]


def overwrite_with_as_many_frames_and_the_same_time(live):
    before = live.path.stat()
    live.path.write_bytes(live.diverged("hers"))
    os.utime(live.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    return ["one", "hers"]


def cut_the_last_write(live):
    os.truncate(live.path, len(live.older))
    return ["one"]


def tear_the_last_write(live):
    os.truncate(live.path, len(live.older) + 50)
    return ["one"]


def void_the_last_write_and_go_on(live):
    (live.copy / live.path.name).write_bytes(live.path.read_bytes()[: len(live.older) + 50])
    live.path.write_bytes(live.diverged("hers", "more"))
    return ["one", "hers", "more"]


def append_junk(live):
    with live.path.open("ab") as file:
        file.write(b"\n")
    return ["one", "mine"]


def delete_and_remake(live):
    shutil.rmtree(live.copy)
    data = live.diverged("new", "newer", "newest")
    live.path.unlink()
    live.path.write_bytes(data)
    return ["new", "newer", "newest"]


CHANGES = [
    replace_the_folder,
    overwrite_with_a_longer_copy,
    overwrite_with_as_many_frames_and_the_same_time,
    cut_the_last_write,
    tear_the_last_write,
    void_the_last_write_and_go_on,
    append_junk,
    delete_and_remake,
]


@pytest.fixture(autouse=True)
def _writers_stay_open(monkeypatch, restart):
    monkeypatch.setattr(writers, "HELD_SECONDS", 1000)
    monkeypatch.setattr(writers.Writers, "_reap", lambda self: None)
    yield
    writers.writers.close_idle()
    writers.writers._reset()


@pytest.fixture(params=DRIVERS)
def live(request, tmp_path):
    pytest.importorskip(request.param)
    return Live(DRIVERS[request.param], tmp_path)


@pytest.fixture(params=["held", "let go"])
def settle(request):
    """Call it before changing the file."""
    return writers.writers.close_idle if request.param == "let go" else lambda: None


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("first", ["read", "write"])
def test_reads_and_writes_go_on_from_what_is_on_the_tape(live, settle, change, first):
    settle()
    expected = change(live)
    if first == "read":
        assert live.read() == expected
    live.add("mine")
    assert live.read() == live.on_the_tape() == [*expected, "mine"]
    assert tapehead.verify(live.path).status == "intact"


@pytest.mark.parametrize("change", CHANGES)
def test_letting_go_of_the_old_writer_leaves_the_new_file_alone(live, change):
    expected = change(live)
    writers.writers.close_idle()
    assert live.read() == live.on_the_tape() == expected


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_tape_can_be_deleted(live, change):
    change(live)
    asyncio.run(live.driver.delete("s"))
    assert (live.read(), live.path.exists()) == ([], False)


def test_a_scrubbed_tape_is_read_again(live):
    live.add(secret := "s3cr3t".ljust(len(MARKER), "x"))
    writers.writers.close_idle()
    scrub(live.path, [secret])
    live.add("next")
    assert live.read() == ["one", "mine", MARKER, "next"]


class ClaudeByText(Claude):
    """An entry's text is its uuid, its session's title and the name of a subagent."""

    async def add(self, session, text):
        key = {"project_key": "p", "session_id": session}
        await self.store.append(
            key, [{"type": "user", "uuid": text, "customTitle": text, "message": {"content": text}}]
        )
        await self.store.append({**key, "subpath": text}, [{"type": "user", "uuid": text}])


@pytest.mark.parametrize("change", CHANGES)
def test_claudes_uuids_summaries_and_listings_follow_the_tape(tmp_path, settle, change):
    pytest.importorskip("claude_agent_sdk")

    def listings():
        store = live.driver.store
        [summary], [listed] = asyncio.run(store.list_session_summaries("p")), asyncio.run(store.list_sessions("p"))
        assert summary["mtime"] == listed["mtime"]
        return summary["data"]["custom_title"], asyncio.run(store.list_subkeys({"project_key": "p", "session_id": "s"}))

    live = Live(ClaudeByText, tmp_path)
    assert listings() == ("mine", ["one", "mine"])
    settle()
    expected = change(live)
    assert listings() == (expected[-1], expected)
    live.add("mine")
    live.add(expected[0])
    assert live.read() == live.on_the_tape() == list(dict.fromkeys([*expected, "mine"]))


@pytest.mark.parametrize("change", CHANGES)
def test_claude_stores_an_entry_again_once_the_tape_lacks_it(tmp_path, settle, change):
    pytest.importorskip("claude_agent_sdk")
    live = Live(ClaudeByText, tmp_path)
    settle()
    expected = change(live)
    live.add("mine")
    assert live.on_the_tape() == list(dict.fromkeys([*expected, "mine"]))


def test_an_append_takes_one_bookmark_and_checks_one(live, monkeypatch):
    live.add("again")
    calls = []
    for name in ("bookmark", "holds"):
        real = getattr(tapehead.Reader, name)
        monkeypatch.setattr(tapehead.Reader, name, lambda *args, n=name, f=real: calls.append(n) or f(*args))
    live.add("counted")
    assert calls == ["holds", "bookmark"]
