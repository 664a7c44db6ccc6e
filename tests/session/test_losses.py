"""What a session does about frames that its tape has lost, and about a file that changes under it."""

import json
import os
import shutil

import pytest

import tapehead
from tapehead.cli import main
from tapehead.session import CallStateError, Session, run
from tests.engine.helpers import flip
from tests.session.speak import assistant, states, user
from tests.session.test_cost import noise

pytestmark = pytest.mark.filterwarnings("error")


def talk(path, count, **options):
    with Session(path, dialect="openai", durability="flush", **options) as s:
        for n in range(count):
            s.add(user(f"message {n}: {noise(n, 100)}"))


@pytest.fixture
def damaged(path):
    """A session with one flipped bit, and the frames that it costs."""
    talk(path, 400, segment_size=8192)
    flip(path, path.stat().st_size // 2)
    met = []
    with tapehead.open(path) as tape:
        list(tape.replay(on_damage=met.append))
    (error,) = met
    assert len(error.lost) > 1
    return error.lost


def test_a_context_names_the_frames_that_it_lacks(path, damaged, tmp_path, capfd):
    named = f"frames {damaged[0]}-{damaged[-1]}\\."
    tapehead.salvage(path, copy := tmp_path / "copy.tape")
    with Session(path, readonly=True, on_damage=lambda error: None) as s:
        fork = s.fork(tmp_path / "fork.tape")
    for tape in (path, copy, fork):
        for readonly in (True, False):
            with Session(tape, readonly=readonly, on_damage=lambda error: None) as s:
                for at in (None, None, 399):
                    with pytest.warns(tapehead.TapeWarning, match=named) as told:
                        s.context(at)
                    assert [each.filename for each in told] == [__file__]
                assert len(s.context(damaged[0] - 1).messages) == damaged[0] - 1
    assert main(["context", str(copy)]) == 0
    (line,) = capfd.readouterr().err.splitlines()
    assert f"frames {damaged[0]}-{damaged[-1]}." in line


def test_the_loop_warns_until_the_loss_has_left_the_context(path, damaged, tmp_path):
    tapehead.salvage(path, copy := tmp_path / "copy.tape")
    with Session(copy) as s:
        with pytest.warns(tapehead.TapeWarning, match="lacks"):
            run(s, lambda context, delta: assistant("openai", "Hello."), {})
        s.compact(user("So far"), keep_from=400)
        assert len(s.context().messages) == 3
    with Session(copy) as s:
        assert len(s.context().messages) == 3
        s.rewind(399)
        with pytest.warns(tapehead.TapeWarning, match="lacks"):
            s.context()


def test_a_lost_system_prompt_is_named_after_a_compaction(path, tmp_path):
    with Session(path, dialect="openai", durability="flush", compression=None) as s:
        seq = s.configure(system="Be brief.")
        s.add(user("old"))
        s.compact(user("So far"), keep_from=s.add(user("new")))
    flip(path, path.read_bytes().index(b"Be brief."))
    tapehead.salvage(path, copy := tmp_path / "copy.tape")
    with Session(copy) as s, pytest.warns(tapehead.TapeWarning, match=f"frame {seq}\\."):
        assert s.context().system is None


def test_whole_frames_in_a_void_are_never_left_out_in_silence(path, tmp_path, capfd):
    talk(path, 3000, parity=False)
    os.truncate(path, path.stat().st_size - 10)
    flip(path, 3000)
    with tapehead.open(path) as tape:
        count = f"{tape.torn.frames:,} whole frames"
        assert tape.torn.frames > 1000
    told = f"{count}.*salvage --voids"
    with Session(path, readonly=True) as s, pytest.warns(tapehead.TapeWarning, match=told):
        s.context()
    with pytest.warns(tapehead.VoidedFramesWarning, match=told):
        Session(path).close()
    with Session(path) as s:
        fork = s.fork(tmp_path / "fork.tape")
    for tape in (path, fork):
        with Session(tape) as s, pytest.warns(tapehead.TapeWarning, match=told):
            s.context()
    for part in ([], ["--stop", "3"]):
        assert main(["view", str(path), "-o", "-", *part]) == 0
        for text in capfd.readouterr():
            assert f"{count} in voids" in text and "salvage --voids" in text


def zero_a_dispatch(path):
    """Leaves the call whole, and puts zeros over its dispatch, its result and the closing mark."""
    with Session(path, dialect="openai") as s:
        s.add(user(noise(1, 9000)))
        asked = s.add(assistant("openai", None, "a"))
        s.add(user(noise(2, 9000)))
        s.dispatch("a")
        s.result("a", "done")
    with open(path, "r+b") as file:
        file.seek(-4096, os.SEEK_END)
        file.write(bytes(4096))
    return asked


def repair_as_release_1(path, asked, monkeypatch):
    """Its repair frame says nothing of a loss, and its Session then mends the call to not_run."""

    def payload(file, salt, void):
        return json.dumps({"offset": void.offset, "end": void.end, "frames": void.frames}).encode()

    with monkeypatch.context() as patch:
        patch.setattr("tapehead.engine.voids.repair_payload", payload)
        with tapehead.open(path, "a") as tape:
            tape.append_json({"states": {"not_run": [[asked, "a", 0]]}}, kind="session.mend")


@pytest.mark.parametrize("repairer", ["nobody", "session", "recover", "release 1"])
def test_a_call_is_unknown_when_zeros_may_hide_its_dispatch(path, tmp_path, monkeypatch, capfd, repairer):
    asked = zero_a_dispatch(path)
    if repairer == "session":
        Session(path).close()
    elif repairer == "recover":
        main(["recover", str(path)])
    elif repairer == "release 1":
        repair_as_release_1(path, asked, monkeypatch)
    capfd.readouterr()
    main(["calls", str(path), "--json"])
    assert json.loads(capfd.readouterr().out)["state"] == "unknown"
    main(["view", str(path), "-o", "-"])
    assert '"state":"unknown"' in capfd.readouterr().out
    with Session(path, readonly=True) as s:
        forks = [s.fork(tmp_path / "whole.tape"), s.fork(tmp_path / "early.tape", at=asked)]
        with pytest.warns(tapehead.TapeWarning, match="torn off"):
            assert s.context().pending == []
        forks.append(s.fork(tmp_path / "loaded.tape", at=asked))
    for tape in (path, *forks):
        with Session(tape) as s:
            for _ in range(2):
                assert states(s) == ["unknown"]
                with pytest.raises(CallStateError):
                    s.dispatch("a")
                s.rewind(asked)


def test_one_unfinished_last_chunk_leaves_calls_runnable(path):
    with Session(path, dialect="openai") as s:
        s.add(assistant("openai", None, "ab"), defer=["b"])
        s.add(user(noise(1)))
        crashed = path.read_bytes()[:-100]
    path.write_bytes(crashed)
    with Session(path, readonly=True) as s:
        assert s.tape.torn and states(s) == ["requested", "deferred"]
        assert len(s.context().pending) == 2
    with Session(path) as s:
        assert s.tape.repaired and states(s) == ["not_run", "deferred"]
        assert len(s.context().pending) == 1


def test_a_tail_that_looked_lost_counts_once_it_is_whole(path):
    with Session(path, dialect="openai") as s:
        s.add(assistant("openai", None, "a"))
        size = s.tape.size
        s.add(user(noise(1)))
    with open(path, "r+b") as file:
        rest = file.read()[size:]
        os.pwrite(file.fileno(), bytes(len(rest)), size)
        with Session(path, readonly=True) as s:
            with pytest.warns(tapehead.TapeWarning, match="torn off"):
                assert s.context().pending == []
            os.pwrite(file.fileno(), rest, size)
            assert [call.state for call in s.context().pending] == ["requested"]


@pytest.mark.parametrize("readonly", [False, True])
def test_a_change_of_folder_after_opening(path, tmp_path, monkeypatch, readonly):
    talk(path, 2)
    monkeypatch.chdir(tmp_path)
    with Session(path.name, readonly=readonly) as s:
        os.mkdir("elsewhere")
        os.chdir("elsewhere")
        with s.listen(start=-1) as events:
            assert next(events).seq == 2
        with tapehead.open(s.fork("new.tape")) as fork:
            assert fork.label.meta["parent"]["path"] == str(path)


@pytest.mark.parametrize("longer", [False, True])
def test_a_diverged_copy_written_over_the_tape_is_noticed(path, tmp_path, longer):
    talk(path, 2, compression=None)
    shutil.copy(path, other := tmp_path / "other.tape")
    for copy, text in ((path, "mine"), (other, "ours")):
        # Both copies get the same chunk at the same place, so only the bytes before it tell them apart.
        with tapehead.open(copy, "a", compression=None) as tape:
            for each in (text, "same", *["more"] * (longer and copy == other)):
                tape.append_json({"dialect": "openai", "message": user(each)}, kind="session.message", time=1.0)
    with Session(path, readonly=True) as s:
        assert s.context().messages[-2] == user("mine")
        path.write_bytes(other.read_bytes())
        for ask in (s.context, s.calls, s.listen):
            with pytest.raises(tapehead.TapeRewoundError):
                ask()
