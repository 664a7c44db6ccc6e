"""A handover says which frames it lacks."""

import os
import re
import warnings as python_warnings

import pytest

import tapehead
from tapehead.memory import Memory, frames
from tapehead.memory.home import MEMORIES
from tapehead.scrub import scrub
from tapehead.session import Session
from tests.memory.conftest import spawn_hook

pytestmark = pytest.mark.filterwarnings("ignore:.*closing a torn tail")


def unclosed_copy(source, path):
    """The frames in plain chunks of their own, which no sync vouches for. Returns the file's bytes."""
    with tapehead.open(source) as old, tapehead.open(path, "x", compression=None, sync_interval=None) as new:
        for frame in old[:]:
            new.copy_frame(frame)
        return path.read_bytes()


def flip(path, data=None):
    data = data or path.read_bytes()
    assert data.count(b"number 5.") == 1
    path.write_bytes(data.replace(b"number 5.", b"number 4."))


def damage(path, unclosed, seq, count):
    flip(path)
    return f"frame {seq} (damaged)"


def salvage(path, unclosed, seq, count):
    flip(path)
    os.replace(tapehead.salvage(path, "salvaged.tape").path, path)
    return f"frame {seq} (lost to damage)"


def tear(path, unclosed, seq, count):
    flip(path, unclosed)
    return f"{count - seq - 1} whole frames (voided or torn off at frame {seq})"


def void(path, *facts):
    told = tear(path, *facts)
    tapehead.recover(path)
    return told


def void_and_salvage(path, *facts):
    told = void(path, *facts)
    os.replace(tapehead.salvage(path, "salvaged.tape").path, path)
    return told


def tear_and_scrub(path, *facts):
    told = tear(path, *facts)
    scrub(path, detect=True, drop_voids=True)
    return told


@pytest.fixture(params=[damage, salvage, tear, void, void_and_salvage, tear_and_scrub])
def harm(request):
    return request.param


def harmed(source, path, harm):
    """The tape's path, and the words that must name its loss."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unclosed = unclosed_copy(source, path)
    with tapehead.open(path) as tape:
        [seq] = [frame.seq for frame in tape if b"number 5." in frame.data]
        count = len(tape)
    return path, harm(path, unclosed, seq, count)


@pytest.fixture
def session_tape():
    with Session("source.tape", dialect="anthropic") as session:
        for n in range(10):
            session.add({"role": "assistant" if n % 2 else "user", "content": f"Message number {n}."})
    return "source.tape"


@pytest.fixture(params=["session", "memories"])
def loss(request, store, session_tape, harm):
    if request.param == "session":
        return harmed(session_tape, store / "s1.tape", harm)
    with tapehead.open("memories.tape", "x") as tape:
        for n in range(10):
            frames.append(tape, frames.Remember("decision", f"Decision number {n}.", "s1"))
    return harmed("memories.tape", store / MEMORIES, harm)


@pytest.mark.parametrize("which", [{"session": "s1"}, {"since": 0}], ids=str)
def test_one_warning_and_the_text_name_the_frames(loss, which):
    path, named = loss
    for _ in ("as the index is built", "from the index"):
        with pytest.warns(UserWarning) as caught:
            handover = Memory().handover(**which)
        [warning] = caught
        assert str(warning.message).startswith(f"{path}: this handover lacks {named}")
        assert warning.category is tapehead.TapeWarning
        assert named in handover.text() and "number 2." in handover.text()
        assert named in handover.to_json()["rest"][0]["text"]


def test_the_command_warns_on_standard_error(cli, loss):
    done = cli("handover", "--session", "--session-id", "s1", "--json")
    assert (done.status, len(done.objects), done.err.count("\n"), loss[1] in done.err) == (0, 1, 1, True)


@pytest.mark.parametrize("harm", [salvage, void])
def test_the_hook_tells_the_model_and_keeps_its_output_clean(loss):
    done = spawn_hook({"hook_event_name": "SessionStart"}, env=os.environ | {"PYTHONWARNINGS": "error"})
    [reply] = done.objects
    assert (done.status, loss[1] in reply["hookSpecificOutput"]["additionalContext"]) == (0, True)
    assert loss[1] in done.err


def test_the_loss_is_the_last_thing_that_a_limit_drops(memory, store, session_tape):
    _, named = harmed(session_tape, store / "s1.tape", salvage)
    for n in range(30):
        memory.remember(f"a fix that is long enough to take up room, number {n}", kind="fix", session="s1")
    short = memory.handover(session="s1").fit(150)
    assert (named in short.text(), len(short.rest), 0 < len(short.fixes) < 30) == (True, 1, True)


@pytest.mark.parametrize("which", [{"session": "s1"}, {"since": 0}], ids=str)
def test_a_tape_that_has_lost_every_frame(memory, store, warnings, which):
    with tapehead.open("source.tape", "x", durability="buffered", compression=None) as tape:
        tape.extend(b"number %d." % n for n in range(400))
    flip(store.with_name("work") / "source.tape")
    store.mkdir()
    tapehead.salvage("source.tape", store / "s1.tape")
    assert "frames 0-399 (lost to damage)" in memory.handover(**which).text()
    assert len(warnings) == 1 and "frames 0-399" in warnings[0]


def test_another_sessions_loss_and_a_void_with_no_frames_go_unmentioned(store, session_tape):
    harmed(session_tape, store / "other.tape", salvage)
    (store / "s1.tape").write_bytes(unclosed_copy(session_tape, store / "s1.tape")[:-5])
    tapehead.recover(store / "s1.tape")
    with python_warnings.catch_warnings(action="error"):
        text = Memory().handover(session="s1").text()
    assert "number 8." in text and "lacks" not in text


@pytest.mark.parametrize("closed", [False, True])
def test_a_zeroed_void_is_named_as_a_context_names_it(memory, store, session_tape, closed):
    store.mkdir()
    data = unclosed_copy(session_tape, path := store / "s1.tape")
    path.write_bytes(data[: data.index(b"number 5.")].ljust(len(data), b"\0"))
    if closed:
        tapehead.recover(path)
    with pytest.warns(tapehead.TapeWarning) as caught, Session(path, readonly=True) as session:
        session.context()
    named = re.search(r"any frames torn off at frame \d+", str(caught[-1].message))[0]
    assert named in memory.handover(session="s1").text()


def test_a_remember_that_voids_frames_says_so_once(cli, store, session_tape):
    harmed(session_tape, store / MEMORIES, tear)
    with python_warnings.catch_warnings(action="always"):
        done = cli("remember", "walrus")
    assert (done.status, done.err.count("\n"), "whole frames" in done.err) == (0, 1, True)
