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
from tapehead.scrub import scrub
from tapehead.session import CallStateError, MessageError, Session, SessionError, UnknownCallError
from tests.messages import rules
from tests.session.speak import DIALECTS, assistant, outline, reply_to, result, results, thoughts, user

texts = st.sampled_from(["hello", "ends in a space ", "", " \n", "half \ud83d of a pair", "ışık 缓存 😀"])
ids = st.sampled_from(["a", "b", "c", "call|fc_1", "x" * 70, ""])
servers = st.sampled_from([None, None, "finished", "beside", "code", "paused"])
picks = st.integers(0, 1000)
IDLE = ("requested", "deferred", "not_run")


def sent(context):
    return context.system, context.tools, context.messages, context.seqs


def unthinking(context):
    """A stand-in that is reworded takes thinking with it."""
    return [line for line in outline(context.messages) if line != ("thinking",)]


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
        self.withheld = set()
        self.made = 0
        self.scrubs = 0

    def fresh(self, prefix):
        self.made += 1
        return f"{prefix}{self.made}"

    def secret(self):
        return f"hunter{self.scrubs}-correct-horse"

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

    @rule()
    def tell_a_secret(self):
        self.s.add(user(f"The key is {self.secret()}."))

    @rule(text=st.none() | texts, calls=st.lists(ids, max_size=3), thinks=st.booleans(), how=st.integers(0, 3))
    def respond(self, text, calls, thinks, how):
        message = assistant(self.dialect, text, calls, self.fresh("t") if thinks else None)
        if self.dialect == "anthropic":
            asked = self.s.context()
            rules.sign(asked.system, asked.tools, asked.messages, message["content"])
        if how == 0 and isinstance(message, list):
            for item in message:
                self.s.add(item)
            return
        with self.s.streaming() as out:
            out.delta("a delta")
            out.commit(message, defer=calls[:1] if how == 1 else ())

    @rule(
        calls=st.lists(ids, max_size=2),
        server=servers,
        cut=st.booleans(),
        meanwhile=st.sampled_from([None, None, "speak", "configure"]),
    )
    def respond_whole(self, calls, server, cut, meanwhile):
        with self.s.streaming() as out:
            reply = reply_to(self.s.context(), self.fresh("t"), "So.", calls, server, cut=cut)
            if meanwhile == "speak":
                self.s.add(user("Wait."))
            elif meanwhile == "configure":
                self.s.configure(self.fresh("prompt "))
            first = len(self.s.tape)
            out.commit(reply)
        if cut:
            self.withheld |= {key(call) for call in self.s.calls() if call.seq >= first}

    @rule(dialect=st.sampled_from(DIALECTS))
    def translate(self, dialect):
        context = self.s.context(dialect=dialect)
        rules.check_request(context)
        assert len(results(context.messages)) == len(results(self.s.context().messages))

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
        if (call := self.pick_call(pick)) and call.state in IDLE and key(call) not in self.withheld:
            self.s.dispatch(call)
            self.runs[key(call)] += 1
            assert self.runs[key(call)] == 1
        elif call:
            self.refused(CallStateError, self.s.dispatch, call)

    @rule(pick=picks)
    def defer(self, pick):
        if (call := self.pick_call(pick)) and call.state in IDLE and key(call) not in self.withheld:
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
        for new, old in zip(unthinking(now), unthinking(then), strict=True):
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
        self.withheld = {call for call in self.withheld if call[0] <= at}
        self.runs = Counter({call: count for call, count in self.runs.items() if call[0] <= at})

    @rule()
    def scrub(self):
        self.s.close()
        self.watcher.close()
        scrub(self.path, [self.secret()])
        self.s, self.watcher = Session(self.path), Session(self.path, readonly=True)
        self.scrubs += 1
        self.contexts = {}

    @invariant()
    def all_agree_on_a_valid_context(self):
        context, calls = self.s.context(), self.s.calls()
        rules.check_request(context)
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
        rules.check_request(expected)
        with Session(path, readonly=True) as reader:
            assert reader.context() == expected
        with Session(path) as writer:
            assert sent(writer.context()) == sent(expected)
            writer.add(user("go on"))
            rules.check_request(writer.context())

    def teardown(self):
        try:
            frames = self.s.tape[:]
            for count in range(1, len(frames) + 1):
                self.check_cut_after(frames[:count])
        finally:
            self.s.close()
            self.watcher.close()
            shutil.rmtree(self.folder)


class Appender(RuleBasedStateMachine):
    """A session that only appends, with crashes and with words that come during a response."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.s = Session(self.folder / "0.tape", dialect="anthropic", durability="buffered")
        self.s.configure("Be brief.", [{"name": "work"}])
        self.s.add(user("Go."))
        self.kept = []

    @rule(text=texts)
    def speak(self, text):
        self.s.add(user(text))

    @rule(text=texts, calls=st.lists(ids, max_size=2), server=servers, interrupted=st.booleans())
    def respond(self, text, calls, server, interrupted):
        name = f"t{len(self.s.tape)}"
        with self.s.streaming() as out:
            reply = reply_to(self.s.context(), name, text if text.strip() else "So. ", calls, server)
            if interrupted:
                self.s.add(user("Wait."))
            out.commit(reply)
        self.kept += thoughts([reply])

    @rule(how=st.sampled_from(["result", "refuse", "dispatch", "defer"]))
    def settle(self, how):
        for call in [call for call in self.s.last_calls() if call.state in IDLE][:1]:
            getattr(self.s, how)(call, *["told"] * (how in ("result", "refuse")))

    @rule()
    def crash(self):
        self.s.close()
        self.s = Session(self.folder / "0.tape", durability="buffered")

    @invariant()
    def all_thinking_is_accepted(self):
        context = self.s.context()
        rules.check_request(context)
        assert thoughts(context.messages) == self.kept

    def teardown(self):
        self.s.close()
        shutil.rmtree(self.folder)


def test_a_session_that_only_appends_keeps_all_its_thinking():
    examples = max(20, settings().max_examples // 3)
    run_state_machine_as_test(Appender, settings=settings(max_examples=examples, stateful_step_count=20))


def test_any_history_cut_anywhere(dialect):
    examples = max(20, settings().max_examples // 5)
    run_state_machine_as_test(
        lambda: Machine(dialect), settings=settings(max_examples=examples, stateful_step_count=40)
    )
