"""Inputs that have broken other agents."""

import base64
import random
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

from tapehead.messages.dialects.base import MAY_HAVE_RUN, NOT_RUN
from tapehead.session import Session, SessionError, run
from tests.messages import rules
from tests.session.speak import assistant, outline, reasoning, results, states, stored, user

PRELUDE = """
import os, sys
from tapehead.session import Session, run
from tests.session.speak import *
def die(): os.kill(os.getpid(), 9)
s = Session(sys.argv[1], dialect=sys.argv[2])
"""


def killed(path, dialect, code):
    done = subprocess.run([sys.executable, "-c", PRELUDE + code, path, dialect], cwd=Path(__file__).parents[2])
    assert done.returncode == -signal.SIGKILL


def test_killed_between_two_calls(path, dialect):
    code = "s.add(user('go')); s.add(assistant(s.dialect, None, 'ab')); s.result('a', 'A'); s.dispatch('b'); die()"
    killed(path, dialect, code)
    with Session(path, readonly=True) as reader:
        unmended = reader.context()
        assert states(reader) == ["returned", "dispatched"]
    rules.check(dialect, unmended.messages)
    Session(path).close()
    with Session(path) as s:
        s.add(user("and?"))
        assert [frame.kind for frame in s.tape].count("session.mend") == 1
        assert states(s) == ["returned", "unknown"]
        messages = s.context().messages
    assert messages[:-1] == unmended.messages
    assert outline(messages)[-3:] == [("result", "a", "A"), ("result", "b", MAY_HAVE_RUN), ("user", "and?")]
    assert "interrupted" in MAY_HAVE_RUN


def test_no_cut_parts_a_mended_call_from_its_stand_in(path, dialect, tmp_path):
    with Session(path, dialect=dialect) as s:
        s.add(user("go"))
        s.add(assistant(dialect, "on it", "a"))
        s.dispatch("a")
    with Session(path) as s:
        mended = len(s.tape) - 1
        for turn in "12":
            s.add(user(f"question {turn}"))
            s.add(assistant(dialect, f"answer {turn}"))
        assert len(s.cuts()) >= 6
        for cut in s.cuts():
            with Session(s.fork(tmp_path / f"{cut}.tape")) as copy:
                copy.compact(user("so far"), keep_from=cut)
                rules.check(dialect, copy.context().messages)
                lines = outline(copy.context().messages)
            assert (("call", "a") in lines) == (("result", "a", MAY_HAVE_RUN) in lines) == (cut < mended)
        with pytest.raises(SessionError, match=f"cannot start at frame {mended}"):
            s.compact(user("so far"), keep_from=mended)


def test_reasoning_with_nothing_after_it(path):
    killed(path, "responses", "s.add(user('go')); s.add(reasoning('lone')); die()")
    with Session(path) as s:
        again = s.add(user("again"))
        assert s.context().messages == [user("go"), user("again")]
        items = assistant("responses", "looking", "a", thinking="kept")
        for item in items:
            s.add(item)
        s.result("a", "A")
        assert s.context().messages[2:5] == items and items[0] == reasoning("kept")
        assert s.cuts() == [1, again, again + 1]
    assert b"sig-lone" in stored(path)


def test_empty_and_blank_messages(s, dialect):
    blank = [{"type": "output_text" if dialect == "responses" else "text", "text": ""}]
    s.add(user("go"))
    given = [{"role": "assistant", "content": blank}, {"role": "assistant", "content": []}]
    seqs = [s.add(message) for message in given]
    s.add(assistant(dialect, " \n", "a"))
    s.result("a", "A")
    s.add(user("next"))
    rules.check(dialect, s.context().messages)
    assert outline(s.context().messages) == [("user", "go"), ("call", "a"), ("result", "a", "A"), ("user", "next")]
    assert [s.tape[seq].json()["message"] for seq in seqs] == given


LOOP = """
def count():
    point("after dispatch")
    with open(sys.argv[1] + ".count", "a") as counter: counter.write("ran\\n")
    point("after the side effect")
    return "counted"
def model(context, delta):
    if results(context.messages): point("after the result")
    return assistant(s.dialect, None, [("a", "count", {})])
def approve(call):
    point("before dispatch")
    return True
s.add(user("count"))
run(s, model, {"count": count}, approve)
"""


@pytest.mark.parametrize(
    ("fatal", "before_resuming", "after", "lines"),
    [
        ("before dispatch", NOT_RUN, "counted", 1),
        ("after dispatch", MAY_HAVE_RUN, MAY_HAVE_RUN, 0),
        ("after the side effect", MAY_HAVE_RUN, MAY_HAVE_RUN, 1),
        ("after the result", "counted", "counted", 1),
    ],
)
def test_a_counter_never_passes_one(path, fatal, before_resuming, after, lines):
    counter = Path(f"{path}.count")
    counter.touch()
    killed(path, "openai", f"def point(name):\n    if name == {fatal!r}: die()\n{LOOP}")
    told = []

    def count():
        counter.write_text(counter.read_text() + "ran\n")
        return "counted"

    def model(context, delta):
        told.extend(results(context.messages))
        return assistant("openai", "done")

    for _ in range(2):
        with Session(path) as s:
            assert results(s.context().messages) == [after if told else before_resuming]
            run(s, model, {"count": count})
    assert told == [after]
    assert counter.read_text() == "ran\n" * lines


def test_a_deferred_call_outlasts_a_restart_and_a_new_message(path, dialect):
    with Session(path, dialect=dialect) as s:
        s.add(user("go"))
        s.add(assistant(dialect, None, "a"))
        s.defer("a")
    with Session(path) as s:
        s.add(user("use n=2 instead"))
        context = s.context()
    assert outline(context.messages)[-2:] == [("result", "a", NOT_RUN), ("user", "use n=2 instead")]
    assert "has not run" in NOT_RUN and context.seqs[-2] is None
    assert [(call.id, call.state) for call in context.pending] == [("a", "deferred")]


def test_compacting_does_not_copy_what_it_keeps(path):
    rng = random.Random(1)
    with Session(path, dialect="anthropic") as s:
        s.add(user("old"))
        for _ in range(10):
            source = {"type": "base64", "data": base64.b64encode(rng.randbytes(768 * 1024)).decode()}
            s.add(user([{"type": "image", "source": source}]))
        images, size = s.context().messages[1:], path.stat().st_size
        for n in range(200):
            s.compact(user(f"summary {n}"), keep_from=2)
    assert path.stat().st_size - size < 200 * 200
    tracemalloc.start()
    try:
        with Session(path, readonly=True) as s:
            messages = s.context().messages
        assert tracemalloc.get_traced_memory()[1] < 30 * 2**20
    finally:
        tracemalloc.stop()
    assert messages == [user("summary 199"), *images]


def test_twice_the_steps_take_twice_the_bytes(tmp_path):
    tools = [{"type": "function", "function": {"name": "only_once", "description": "x" * 2000}}]
    sizes = []
    for steps in (1000, 2000):
        rng, path = random.Random(2), tmp_path / f"{steps}.tape"
        with Session(path, dialect="openai") as s:
            said = [user(rng.randbytes(1024).hex()) for _ in range(steps)]
            seqs = []
            for step, message in enumerate(said):
                s.configure(system=f"It is day {step // 100}.", tools=tools)
                seqs.append(s.add(message))
            earlier = s.context(at=seqs[456])
        assert (earlier.system, earlier.tools, earlier.messages) == ("It is day 4.", tools, said[:457])
        assert stored(path).count(b"only_once") == 1
        sizes.append(path.stat().st_size)
    assert 1.9 < sizes[1] / sizes[0] < 2.1


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="counts the bytes read through /proc")
def test_opening_reads_the_live_context_and_not_the_tape(tmp_path):
    """bench.sessions does the same with 500 MB."""
    costs = []
    for megabytes in (2, 40):
        rng, path = random.Random(3), tmp_path / f"{megabytes}.tape"
        with Session(path, dialect="openai", durability="buffered") as s:
            s.configure(system="From the start.")
            while s.tape.size < megabytes * 10**6:
                s.add(user(rng.randbytes(10_000).hex()))
            kept = s.add(user("kept"))
            s.compact(user("summary"), keep_from=kept)
            for n in range(20):
                s.add(user(f"message {n}"))
        before = bytes_read()
        with Session(path) as s:
            context = s.context()
            costs.append(bytes_read() - before)
            s.add(user("one more"))
            before = bytes_read()
            assert len(s.context().messages) == 23
            assert bytes_read() - before < 200  # reading the count itself
        assert (context.system, len(context.messages)) == ("From the start.", 22)
        path.unlink()
    assert costs[1] < 2 * costs[0] and costs[1] < 2 * 10**6
