"""Calls, refusals, and going back."""

import json
import threading

import pytest

import tapehead
from tapehead.messages.dialects.base import MAY_HAVE_RUN, NOT_RUN
from tapehead.session import CallStateError, MessageError, Session, SessionError, UnknownCallError, history
from tests.messages import rules
from tests.session.speak import DIALECTS, assistant, outline, result, results, states, stored, user


def asked(s, ids="a"):
    s.add(user("go"))
    return s.add(assistant(s.dialect, None, ids))


def test_a_call_from_request_to_result(s):
    seq = asked(s)
    assert [(c.id, c.name, c.arguments, c.seq, c.state) for c in s.calls()] == [
        ("a", "work", {"n": 1}, seq, "requested")
    ]
    s.dispatch("a")
    assert s.tape.synced == len(s.tape)
    assert [call.state for call in s.context().pending] == ["dispatched"]
    done = s.result("a", {"ok": False}, error=True)
    assert [(c.state, c.result_seq, c.error) for c in s.calls()] == [("returned", done, True)]
    assert (s.calls(open=True), results(s.context().messages)) == ([], ['{"ok":false}'])


def test_a_late_result_takes_the_place_of_its_stand_in(s):
    asked(s, "ab")
    s.mend()
    later = s.add(user("later"))
    s.result("b", "B")
    assert outline(s.context().messages)[-3:] == [("result", "a", NOT_RUN), ("result", "b", "B"), ("user", "later")]
    assert later not in s.cuts()


def test_an_id_used_again_names_its_newest_open_call(s):
    asked(s)
    asked(s)
    s.result("a", "second")
    assert states(s) == ["requested", "returned"]
    s.add(result(s.dialect, "a", "first"))
    assert results(s.context().messages) == ["first", "second"]
    rules.check(s.dialect, s.context().messages)


def test_a_result_without_a_call_is_kept_but_answers_nothing(s):
    s.add(result(s.dialect, "a", "stray"))
    assert s.context().messages == [] and b"stray" in stored(s.tape.path)
    asked(s)
    assert (states(s), results(s.context().messages)) == (["requested"], [NOT_RUN])


def test_deferring_with_the_message_takes_no_frame_of_its_own(s):
    seq = s.add(assistant(s.dialect, None, "ab"), defer=["a"])
    assert len(s.tape) == seq + 1
    s.mend()
    assert states(s) == ["deferred", "not_run"]


def test_a_compacted_call_can_still_run_once(s, path):
    asked(s)
    s.mend()
    s.compact(user("summary"), s.add(user("kept")))
    s.dispatch("a")
    s.compact(user("summary"), s.add(user("kept")))
    s.close()
    with Session(path) as again:
        assert states(again) == ["unknown"]
        again.result("a", "late")
        assert (states(again), results(again.context().messages)) == (["returned"], [])


def test_the_context_is_the_callers_own_copy(s):
    message = user([{"type": "file", "file": {"id": "one"}}])
    s.add(message)
    message["content"][0]["file"]["id"] = "two"
    s.context().messages[0]["content"][0]["file"]["id"] = "three"
    assert s.context().messages == [user([{"type": "file", "file": {"id": "one"}}])]


@pytest.mark.parametrize("reopened", [False, True])
def test_no_dict_or_list_of_a_context_is_the_sessions(s, path, reopened):
    asked(s, "ab")
    s.result("a", "one")
    s.add(assistant(s.dialect, "Done."))
    s.add(user([{"type": "file", "file": {"ids": [["one"]]}}]))
    expected = json.dumps(s.context().messages)
    if reopened:
        s.close()
        s = Session(path)
    with s:
        holders = [s.context().messages]
        for holder in holders:
            parts = holder.values() if type(holder) is dict else holder
            holders += [part for part in parts if type(part) in (dict, list)]
            holder.clear()
        assert json.dumps(s.context().messages) == expected


def test_meta_is_read_back_and_never_sent(s):
    plain, seq = s.add(user("a")), s.add([user("b"), user("c")], meta={"cost": 2})
    assert (s.meta(plain), s.meta(seq)) == (None, {"cost": 2})
    assert s.context().messages == [user("a"), user("b"), user("c")]


def test_a_leading_system_message_is_the_system_prompt(s):
    system, later = {"role": "system", "content": "Be brief."}, {"role": "system", "content": "Hurry."}
    s.add([system, user("go"), later])
    assert (s.context().system, s.context().messages) == ("Be brief.", [user("go"), later])


def test_replace_and_back(s):
    asked(s)
    seq = s.result("a", "long " * 100)
    before = s.context()
    s.replace(seq, result(s.dialect, "a", "short"))
    assert (results(s.context().messages), s.context().seqs) == (["short"], before.seqs)
    s.replace(seq, None)
    assert s.context() == before


@pytest.mark.parametrize("how", ["rewind", "fork"])
@pytest.mark.parametrize("dispatches", [True, False])
def test_going_back_never_makes_a_call_that_ran_runnable(s, tmp_path, how, dispatches):
    seq = asked(s, "ab")
    if dispatches:
        s.dispatch("a")
    s.result("a", "A")
    if how == "rewind":
        s.rewind(seq)
    with s if how == "rewind" else Session(s.fork(tmp_path / "fork.tape", at=seq)) as back:
        assert results(back.context().messages) == [MAY_HAVE_RUN, NOT_RUN]
        with pytest.raises(CallStateError, match="may have run"):
            back.dispatch("a")
        back.dispatch("b")


def test_a_rewind_can_be_undone_and_can_undo_a_compaction(s):
    first = s.add(user("one"))
    compacted = s.compact(user("summary"), s.add(user("two")))
    s.rewind(first)
    assert s.context().messages == [user("one")]
    s.rewind(compacted)
    assert s.context().messages == [user("summary"), user("two")]


def test_pending_calls_outside_the_context_agree_with_calls(s):
    asked(s, "ba")
    s.rewind(1)
    asked(s, "c")
    s.defer("b")
    both = s.defer("a")
    s.rewind(1)
    assert s.context().pending == [] and states(s) == ["not_run"] * 3
    s.rewind(both)
    assert [call.id for call in s.context().pending] == ["b", "a", "c"]
    assert s.context().pending == s.calls()


def test_a_fork_knows_that_a_compacted_call_ran_later(s, tmp_path):
    asked(s)
    s.mend()
    at = s.compact(user("summary"), s.add(user("kept")))
    s.dispatch("a")
    with Session(s.fork(tmp_path / "fork.tape", at)) as fork:
        assert states(fork) == ["unknown"]


def test_no_cut_lies_among_parallel_calls(s):
    asked(s, "abc")
    s.mend()
    assert s.cuts() == [1, 2]


def test_a_fork_keeps_numbers_and_names_its_parent(tmp_path):
    with Session(tmp_path / "a.tape", dialect="openai", meta={"owner": "me"}) as s:
        s.tape.append(b"the application's own", kind="note")
        at = s.add(user("one"))
        s.add(user("two"))
        with tapehead.open(s.fork(tmp_path / "b.tape", at=at)) as fork:
            assert [(f.kind, f.time, f.data) for f in fork] == [(f.kind, f.time, f.data) for f in s.tape[: at + 1]]
            parent = {"id": s.tape.label.id, "path": str(tmp_path / "a.tape"), "at": at}
            assert fork.label.meta == {"owner": "me", "parent": parent}
        with pytest.raises(FileExistsError):
            s.fork(tmp_path / "b.tape")


def test_threads_share_a_session_and_one_of_them_gets_the_dispatch(s):
    asked(s)
    won = []

    def work(name):
        for n in range(50):
            s.add(user(f"{name} {n}"))
        try:
            won.append(s.dispatch("a"))
        except CallStateError:
            rules.check(s.dialect, s.context().messages)

    threads = [threading.Thread(target=work, args=(name,)) for name in "wxyz"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    with Session(s.tape.path, readonly=True) as reader:
        assert reader.context() == s.context()
    assert (len(won), len(s.context().messages)) == (1, 203)


def test_ctrl_c_between_the_write_and_the_bookkeeping(s, monkeypatch):
    def interrupt(*args):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr("tapehead.messages.context.Conversation.add", interrupt)
    with pytest.raises(KeyboardInterrupt):
        s.add(user("written"))
    assert s.context().messages == [user("written")]


@pytest.mark.filterwarnings("ignore:.*the context lacks")
def test_lost_frames_may_have_held_a_dispatch(path, tmp_path):
    with Session(path, dialect="openai", durability="sync", segment_size=1024, compression=None) as s:
        asked(s)
        s.add(user("before " * 200))
        s.dispatch("a")
        s.add(user("after " * 200))
        s.add(user("last"))
    data = bytearray(path.read_bytes())
    data[data.index(b'"dispatched"')] ^= 1
    path.write_bytes(data)
    with pytest.raises(tapehead.DamagedTapeError):
        Session(path)
    tapehead.salvage(path, tmp_path / "salvaged.tape")
    met = []
    with Session(path, on_damage=met.append) as s:
        assert states(s) == ["unknown"] and s.context().messages[-1] == user("last")
        s.fork(tmp_path / "fork.tape")
        seqs = s.context().seqs
    assert len(met) == 1
    for copy in ("salvaged.tape", "fork.tape"):
        with Session(tmp_path / copy) as s:
            assert (states(s), s.context().seqs) == (["unknown"], seqs)


MALFORMED = [
    "hello",
    None,
    7,
    [],
    {},
    {"content": "no role"},
    {"role": "robot", "content": "x"},
    {"role": ["user"], "content": "x"},
    {"role": "user"},
    {"role": "user", "content": 5},
    {"role": "user", "content": ["bare"]},
    {"role": "user", "content": [{"type": "text"}]},
    {"role": "user", "content": b"bytes"},
    {"role": "user", "content": "x", "n": float("nan")},
    {"role": "tool", "content": "no id"},
    {"role": "assistant", "content": None, "tool_calls": [{"id": "a"}]},
    {"role": "assistant", "content": [{"type": "tool_use", "name": "no id", "input": {}}]},
    {"type": "function_call", "name": "no id", "arguments": "{}"},
    [user("fine"), {"role": "robot"}],
    user("x") | {"deep": json.loads("[" * 300 + "]" * 300)},
]


def test_refusals_name_the_tape_and_append_nothing(s):
    seq = asked(s, "ab")
    done = s.result("b", "B")
    others = [d for d in DIALECTS if d != s.dialect]
    foreign = [assistant(d, None, "z") for d in others] + [result(d, "a", "x") for d in others]
    attempts = [(MessageError, s.add, message) for message in MALFORMED + foreign]
    attempts += [(UnknownCallError, step, "nobody") for step in (s.dispatch, s.defer)]
    attempts += [
        (UnknownCallError, s.result, "nobody", "x"),
        (UnknownCallError, s.add, assistant(s.dialect, None, "c"), ["nobody"]),
        (MessageError, s.add, user("no result"), (), True),
        (MessageError, s.add, user("x"), (), False, {"when": object()}),
        (MessageError, s.result, "a", {1, 2}),
        (MessageError, s.configure, 5),
        (MessageError, s.configure, "fine", ["bare"]),
        (MessageError, s.compact, assistant(s.dialect, None, "c"), 1),
        (MessageError, s.replace, 1, result(s.dialect, "a", "forged")),
        (CallStateError, s.result, "b", "again"),
        (CallStateError, s.dispatch, "b"),
        (SessionError, s.compact, user("summary"), done),
        (SessionError, s.compact, user("summary"), None),
        (SessionError, s.replace, 0, user("no message there")),
        (SessionError, s.rewind, 99),
        (SessionError, s.context, -1),
        (SessionError, s.fork, "never.tape", seq + 99),
    ]
    before = (s.tape.path, len(s.tape), s.context())
    for error, operation, *arguments in attempts:
        with pytest.raises(error, match=r"run\.tape"):
            operation(*arguments)
    assert (s.tape.path, len(s.tape), s.context()) == before


def test_a_read_only_session_writes_nothing_and_takes_no_lock(s, path):
    asked(s)
    before = path.read_bytes()
    with Session(path, readonly=True) as r:
        for write, *arguments in [
            (r.add, user("x")),
            (r.configure, "x"),
            (r.result, "a", "x"),
            (r.dispatch, "a"),
            (r.defer, "a"),
            (r.mend,),
            (r.compact, user("x"), 1),
            (r.replace, 1, None),
            (r.rewind, 1),
            (r.streaming().__enter__,),
        ]:
            with pytest.raises(SessionError, match="read-only"):
                write(*arguments)
    assert path.read_bytes() == before
    with pytest.raises(SessionError, match="closed"):
        r.context()


def test_a_wrong_or_missing_dialect(path):
    for name in (None, "gemini"):
        with pytest.raises(SessionError, match="'openai', 'anthropic', 'responses'"):
            Session(path, dialect=name)
    assert not path.exists()
    with Session(path, dialect="openai") as s:
        asked(s)
    before = path.read_bytes()
    for readonly in (False, True):
        with pytest.raises(SessionError, match="its dialect is 'openai', not 'anthropic'"):
            Session(path, dialect="anthropic", readonly=readonly)
    assert path.read_bytes() == before
    Session(path).close()


def test_history_reads_alike_in_every_dialect(s, path):
    s.configure(system="Be brief.")
    s.add(user("go"))
    call = s.add(assistant(s.dialect, "on it", "a"))
    s.dispatch("a")
    s.result("a", "broke", error=True)
    s.compact(user("so far"), s.add(user("next")))
    items = list(history(path))
    assert [(i.type, i.role, i.text, i.name, i.arguments, i.error, i.call_seq) for i in items] == [
        ("system", "system", "Be brief.", None, None, False, None),
        ("message", "user", "go", None, None, False, None),
        ("message", "assistant", "on it", None, None, False, None),
        ("call", "assistant", "", "work", {"n": 1}, False, None),
        ("state", None, "dispatched", "work", None, False, call),
        ("result", "tool", "broke", "work", None, True, call),
        ("message", "user", "next", None, None, False, None),
        ("compaction", None, "so far", None, None, False, None),
    ]
    assert all(item.time == s.tape[item.seq].time for item in items)
