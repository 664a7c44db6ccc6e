"""Every operation in any order, and then a crash after every frame."""

import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import tapehead
from tapehead.messages.dialects.base import MAY_HAVE_RUN, NOT_RUN
from tapehead.session import CallStateError, MessageError, Session, SessionError, UnknownCallError
from tests.messages import rules
from tests.session.speak import assistant, outline, result, results, user

texts = st.sampled_from(["hello", "ends in a space ", "", " \n", "half \ud83d of a pair", "ışık 缓存 😀"])
ids = st.sampled_from(["a", "b", "c", "call|fc_1", "x" * 70, ""])
picks = st.integers(0, 1000)
IDLE = ("requested", "deferred", "not_run")


def sent(context):
    return context.system, context.tools, context.messages, context.seqs


def key(call):
    return call.seq, call.id, call.nth


class Machine(RuleBasedStateMachine):
    def __init__(self, dialect):
        super().__init__()
        self.dialect = dialect
        self.folder = Path(tempfile.mkdtemp())
        self.path = self.folder / "0.tape"
        self.s = Session(self.path, dialect=dialect)
        self.watcher = Session(self.path, readonly=True)
        self.contexts = {}  # by frame, as each was when that frame was the last
        self.runs = Counter()
        self.made = 0

    def fresh(self, prefix):
        self.made += 1
        return f"{prefix}{self.made}"

    def pick_call(self, pick):
        calls = self.s.calls()
        return calls[-1 - pick % len(calls)] if calls else None

    def refused(self, error, operation, *arguments):
        before = len(self.s.tape)
        with pytest.raises(error):
            operation(*arguments)
        assert len(self.s.tape) == before

    @rule(system=st.sampled_from([..., None, "one", "two"]), tools=st.sampled_from([..., [], [{"name": "t"}]]))
    def configure(self, system, tools):
        self.s.configure(system, tools)
        assert self.s.configure(system, tools) is None
        assert system in (..., self.s.context().system) and tools in (..., self.s.context().tools)

    @rule(text=texts)
    def speak(self, text):
        self.s.add(user(text))

    @rule(text=st.none() | texts, calls=st.lists(ids, max_size=3), thinks=st.booleans(), how=st.integers(0, 3))
    def respond(self, text, calls, thinks, how):
        message = assistant(self.dialect, text, calls, self.fresh("t") if thinks else None)
        if how == 0 and isinstance(message, list):
            for item in message:
                self.s.add(item)
            return
        with self.s.streaming() as out:
            out.delta("a delta")
            out.commit(message, defer=calls[:1] if how == 1 else ())

    @rule()
    def abort(self):
        before = self.s.context()
        with pytest.raises(OSError), self.s.streaming():
            raise OSError("gone")
        assert self.s.context() == before

    @rule(pick=picks, error=st.booleans(), blank=st.booleans())
    def answer(self, pick, error, blank):
        if (call := self.pick_call(pick)) is None:
            self.refused(UnknownCallError, self.s.result, "nobody", "x")
        elif call.state == "returned":
            self.refused(CallStateError, self.s.result, call, "x")
        else:
            seq = self.s.result(call, "" if blank else self.fresh("output "), error)
            assert [(key(c), c.error) for c in self.s.calls() if c.result_seq == seq] == [(key(call), error)]

    @rule(id=ids, with_call=st.booleans())
    def add_result(self, id, with_call):
        call = assistant(self.dialect, None, [id]) if with_call else []
        self.s.add([*(call if isinstance(call, list) else [call]), result(self.dialect, id, self.fresh("raw "))])

    @rule(pick=picks)
    def dispatch(self, pick):
        if (call := self.pick_call(pick)) and call.state in IDLE:
            self.s.dispatch(call)
            self.runs[key(call)] += 1
            assert self.runs[key(call)] == 1
        elif call:
            self.refused(CallStateError, self.s.dispatch, call)

    @rule(pick=picks)
    def defer(self, pick):
        if (call := self.pick_call(pick)) and call.state in IDLE:
            self.s.defer(call)
        elif call:
            self.refused(CallStateError, self.s.defer, call)

    @rule(reopen=st.booleans())
    def mend(self, reopen):
        before, calls = self.s.context(), self.s.calls()
        if reopen:
            self.s.close()
            self.s = Session(self.path)
        else:
            self.s.mend()
        closed = {"requested": "not_run", "dispatched": "unknown"}
        assert [call.state for call in self.s.calls()] == [closed.get(c.state, c.state) for c in calls]
        assert sent(self.s.context()) == sent(before)
        assert self.s.mend() is None

    @rule(pick=picks)
    def compact(self, pick):
        before, cuts = self.s.context(), self.s.cuts()
        if (other := pick % len(self.s.tape)) not in cuts:
            self.refused(SessionError, self.s.compact, user("summary"), other)
        if cuts:
            cut = cuts[pick % len(cuts)]
            seq = self.s.compact(user("summary"), cut)
            after, kept = self.s.context(), before.seqs.index(cut)
            assert after.seqs == [seq, *before.seqs[kept:]]
            assert results(after.messages) == results(before.messages[kept:])
            assert (after.system, after.tools, after.pending) == (before.system, before.tools, before.pending)

    @rule(pick=picks, how=st.integers(0, 3), id=ids)
    def replace(self, pick, how, id):
        before = self.s.context()
        if not (seqs := [seq for seq in before.seqs if seq is not None]):
            return
        seq = seqs[pick % len(seqs)]
        call = assistant(self.dialect, None, [id])
        try:
            self.s.replace(seq, [None, user("instead"), result(self.dialect, id, "short"), call][how])
        except MessageError:
            assert how >= 2 and self.s.context() == before
        else:
            assert how != 1 or ("user", "instead") in outline(self.s.context().messages)

    def same_but_for_stand_ins(self, now, then):
        """Going back may only turn "has not run" into "may have run"."""
        assert (now.system, now.tools, now.seqs) == (then.system, then.tools, then.seqs)
        for new, old in zip(outline(now.messages), outline(then.messages), strict=True):
            assert new == old or (new[2], old[2]) == (MAY_HAVE_RUN, NOT_RUN)
        assert all(call.state != "dispatched" for call in now.pending)

    @rule(pick=picks)
    def rewind(self, pick):
        seq = len(self.s.tape) - 1 - pick % len(self.s.tape)
        self.s.rewind(seq)
        self.same_but_for_stand_ins(self.s.context(), self.s.context(at=seq))

    @rule(pick=picks)
    def fork(self, pick):
        at = len(self.s.tape) - 1 - pick % len(self.s.tape)
        then = self.s.context(at=at)
        self.path = self.s.fork(self.folder / f"{self.fresh('fork')}.tape", at)
        self.s.close()
        self.watcher.close()
        self.watcher = Session(self.path, readonly=True)
        self.same_but_for_stand_ins(self.watcher.context(), then)
        self.s = Session(self.path)
        self.contexts = {seq: context for seq, context in self.contexts.items() if seq <= at}
        self.runs = Counter({call: count for call, count in self.runs.items() if call[0] <= at})

    @invariant()
    def all_agree_on_a_valid_context(self):
        context, calls = self.s.context(), self.s.calls()
        rules.check(self.dialect, context.messages)
        assert len(context.seqs) == len(context.messages)
        assert self.contexts.setdefault(len(self.s.tape) - 1, context) == context
        with Session(self.path, readonly=True) as reader:
            assert reader.context() == self.watcher.context() == context
            assert reader.cuts() == self.s.cuts()
        assert context.pending == [c for c in calls if c.state in ("requested", "deferred", "dispatched")]
        assert all(call.state not in IDLE for call in calls if self.runs[key(call)])

    def check_cut_after(self, frames):
        path = self.folder / f"cut{len(frames)}.tape"
        with tapehead.open(path, "x", durability="buffered") as tape:
            for frame in frames:
                tape.copy_frame(frame)
        expected = self.s.context(at=len(frames) - 1)
        assert self.contexts.get(len(frames) - 1, expected) == expected
        rules.check(self.dialect, expected.messages)
        with Session(path, readonly=True) as reader:
            assert reader.context() == expected
        with Session(path) as writer:
            assert sent(writer.context()) == sent(expected)
            writer.add(user("go on"))
            rules.check(self.dialect, writer.context().messages)

    def teardown(self):
        try:
            frames = self.s.tape[:]
            for count in range(1, len(frames) + 1):
                self.check_cut_after(frames[:count])
        finally:
            self.s.close()
            self.watcher.close()
            shutil.rmtree(self.folder)


def test_any_history_cut_anywhere(dialect):
    examples = max(20, settings().max_examples // 5)
    run_state_machine_as_test(
        lambda: Machine(dialect), settings=settings(max_examples=examples, stateful_step_count=40)
    )
