"""Playback, and forks whose calls run again."""

import threading

import pytest

from tapehead.messages.dialects.base import MAY_HAVE_RUN
from tapehead.session import Playback, PlaybackError, Session, run
from tapehead.session.loop import WITHHELD
from tests.session.speak import assistant, outline, results, states, user
from tests.session.test_loop import asks_once

TURNS = [
    [("a", "add", {"x": 1, "y": 2}), ("b", "fail", {}), ("c", "missing", {}), ("no", "add", {"x": 0, "y": 0})],
    [("a", "add", {"x": 3, "y": 4}), ("d", "add", {"x": 5, "y": 6})],
]
TOOLS = {"add": lambda x, y: {"sum": x + y}, "fail": lambda: 1 / 0}


def scripted(turns=TURNS):
    def model(context, delta):
        calls = {0: turns[0], len(turns[0]): turns[1]}.get(len(results(context.messages)), ())
        return assistant(context.dialect, "On it." if calls else "Done.", calls, thinking=f"t{len(calls)}")

    return model


def approve(call):
    return call.id != "no"


@pytest.fixture
def program(tmp_path, dialect):
    def program(model, tools, loop=run, system="Be brief.", approve=approve, **options):
        with Session(tmp_path / f"{len(list(tmp_path.iterdir()))}.tape", dialect) as s:
            s.configure(system=system)
            s.add(user("go"))
            return loop(s, model, tools, approve, **options).messages

    return program


@pytest.fixture
def tape(tmp_path, program):
    program(scripted(), TOOLS)
    return tmp_path / "0.tape"


def words(messages):
    """Without the ids, since one that is used twice is rewritten by its frame's number."""
    return [line[0] if line[0] == "call" else line[-1] for line in outline(messages)]


def final(tape):
    with Session(tape, readonly=True) as s:
        return s.context().messages


@pytest.mark.parametrize("parallel", [1, 3])
def test_a_run_plays_back_the_same(program, tape, loop, parallel):
    before, playback = tape.read_bytes(), Playback(tape)
    assert playback.remaining == 3
    played = program(playback.model, playback.tools, loop, parallel=parallel, on_error=lambda *_: "worded twice")
    assert words(played) == words(final(tape))
    assert playback.remaining == 0 and tape.read_bytes() == before


def test_either_half_can_be_real(program, tape):
    assert program(Playback(tape).model, TOOLS) == final(tape)
    other_ids = [[(id if id == "no" else f"new-{id}", *rest) for id, *rest in reversed(turn)] for turn in TURNS]
    assert sorted(results(program(scripted(other_ids), Playback(tape).tools))) == sorted(results(final(tape)))
    playback = Playback(tape)
    assert words(program(playback.model, {**playback.tools, "add": TOOLS["add"]})) == words(final(tape))


def test_another_request_shows_the_frame_and_the_first_difference(program, tape, loop):
    playback = Playback(tape)
    with pytest.raises(PlaybackError, match=r"frame 3 .*system was 'Be brief\.', and is now 'Be kind\.'") as raised:
        program(playback.model, playback.tools, loop, system="Be kind.")
    assert raised.value.seq == 3
    with pytest.raises(PlaybackError, match=r"messages\[\d\]\S+ was '.*3}', and is now '.*2}'"):
        program(Playback(tape).model, TOOLS | {"add": lambda x, y: {"sum": x * y}}, loop)


def test_a_difference_deep_in_a_long_text_is_shown(program, tmp_path):
    program(scripted(), TOOLS, system="x" * 5000 + " old " + "y" * 5000)
    with pytest.raises(PlaybackError, match=r"x old y.*x new y") as raised:
        program(Playback(tmp_path / "0.tape").model, TOOLS, system="x" * 5000 + " new " + "y" * 5000)
    assert len(raised.value.problem) < 400


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (("a", "add", {"x": 1, "y": 9}), r"frame \d+: arguments.y was 2, and is now 9"),
        (("a", "add", {"x": True, "y": 2}), "arguments.x was 1, and is now True"),
        (("a", "add", {"x": 3, "y": 4}), "arguments.x was 1, and is now 3"),
        (("a", "delete", {}), "name was 'add', and is now 'delete'"),
    ],
)
def test_another_call_is_an_error_and_not_a_result(program, tape, loop, call, problem):
    with pytest.raises(PlaybackError, match=problem):
        program(asks_once([call]), Playback(tape).tools, loop, parallel=2)


def test_a_call_that_was_refused_has_no_result_to_give(program, tape):
    playback = Playback(tape)
    with pytest.raises(PlaybackError, match="is now 0"):
        program(playback.model, playback.tools, approve=None)


def test_a_request_after_the_last_is_an_error(program, tape):
    playback = Playback(tape)
    program(playback.model, playback.tools)
    with pytest.raises(PlaybackError, match="tape ends"):
        program(playback.model, playback.tools)


def test_a_timeout_and_a_response_s_meta_play_back(program, tmp_path, s):
    release = threading.Event()
    s.add(user("go"))
    s.add(assistant(s.dialect, None, "a"), meta={"usage": 7})
    run(s, asks_once("a"), {"work": lambda n: release.wait(20)}, timeout=0.01)
    release.set()
    s.result("a", "late")
    playback = Playback(s.tape)
    with Session(tmp_path / "again.tape", s.dialect) as again:
        again.add(user("go"))
        assert results(run(again, playback.model, playback.tools).messages) == [MAY_HAVE_RUN]
        assert again.meta(again.calls()[0].seq) == {"usage": 7} and playback.remaining == 0


def test_a_run_that_compacts_and_rewinds_plays_back(tmp_path, dialect):
    def program(name, model):
        with Session(tmp_path / name, dialect) as s:
            asked = s.add(user("one"))
            run(s, model, {})
            s.rewind(asked)
            run(s, model, {})
            s.compact(user("summary"), s.add(user("two")))
            return run(s, model, {})

    replies = iter("xyz")
    recorded = program("a.tape", lambda *_: assistant(dialect, next(replies)))
    assert program("b.tape", Playback(tmp_path / "a.tape").model) == recorded


def test_a_rerun_goes_on_from_every_frame(tape, tmp_path):
    with Session(tape, readonly=True) as s:
        for at in range(2, len(s.tape)):
            if s.tape[at].kind == "session.message" and s.tape[min(at + 1, len(s.tape) - 1)].json().get("joined"):
                continue  # inside a response
            for name, tools in (("real", TOOLS), ("played", Playback(tape).tools)):
                with Session(s.fork(tmp_path / f"{name}{at}.tape", at, rerun=True)) as fork:
                    assert words(run(fork, Playback(tape).model, tools, approve).messages) == words(final(tape)), at


def test_only_a_rerun_frees_a_call_that_may_have_run(s, tmp_path):
    s.add(assistant(s.dialect, None, ["old"]))
    s.dispatch("old")
    s.abandon("old")
    s.add(user("go on"))
    s.add(assistant(s.dialect, None, "abcd"), defer=["d"])
    s.dispatch("a", "b")
    at = s.abandon("b")
    s.dispatch("c")
    with Session(s.fork(tmp_path / "plain.tape", at)) as fork:
        assert states(fork) == ["unknown"] * 4 + ["deferred"]
    with pytest.raises(TypeError, match="rerun must be True or False"):
        s.fork(tmp_path / "rerun.tape", at, rerun="no")
    with Session(s.fork(tmp_path / "rerun.tape", at, rerun=True, meta={"trial": 2})) as fork:
        assert states(fork) == ["unknown"] + ["not_run"] * 3 + ["deferred"]
        assert fork.tape.label.meta["trial"] == 2 and fork.tape.label.meta["parent"]["at"] == at
    with pytest.raises(ValueError, match="parent"):
        s.fork(tmp_path / "third.tape", meta={"parent": "me"})


def test_a_namespace_and_a_call_that_was_cut_short_play_back(tmp_path):
    def program(name, model, tools):
        with Session(tmp_path / name, "responses") as s:
            s.add(user("go"))
            return run(s, model, tools, max_steps=2).messages

    (call,) = assistant("responses", None, "a")
    cut = {"object": "response", "status": "incomplete", "output": [call | {"call_id": "b", "namespace": "billing"}]}
    replies = iter([[call | {"namespace": "billing"}], cut])
    recorded = program("a.tape", lambda *_: next(replies), {"billing.work": lambda n: "paid"})
    assert results(recorded) == ["paid", WITHHELD]
    playback = Playback(tmp_path / "a.tape")
    assert program("b.tape", playback.model, playback.tools) == recorded
    assert program("c.tape", Playback(tmp_path / "a.tape").model, {"billing.work": lambda n: "paid"}) == recorded
