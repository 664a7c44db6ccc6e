"""`sessions` and `usage`."""

import json
import shutil
from datetime import UTC, datetime

import pytest

import tapehead
from tapehead import memory
from tapehead.memory.index import catalog
from tapehead.session import Session
from tapehead.transcripts import import_into

DAY = 86400
NOON = datetime(2026, 3, 1, 12, tzinfo=UTC).timestamp()
MODEL = "claude-sonnet-4-5"


def stamp(second):
    return datetime.fromtimestamp(NOON + second, UTC).isoformat()


def said(second, role, content, **more):
    record = {"type": role, "uuid": f"u{second}", "timestamp": stamp(second), "cwd": "/srv/shop"}
    return record | {"message": {"role": role, "content": content, **more}}


def answer(second, content="Done.", *, response=None, output=9):
    used = {
        "input_tokens": 10,
        "output_tokens": output,
        "cache_read_input_tokens": 25,
        "cache_creation_input_tokens": 5,
    }
    return said(second, "assistant", content, id=response or f"msg_{second}", model=MODEL, usage=used)


def edit(second, path, *, failed=False):
    call = {"type": "tool_use", "id": f"c{second}", "name": "Edit", "input": {"file_path": path}}
    result = {"type": "tool_result", "tool_use_id": f"c{second}", "content": "-", "is_error": failed}
    return [answer(second, [call]), said(second + 1, "user", [result])]


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("TAPEHEAD_HOME", str(tmp_path / "store"))
    return tmp_path / "store"


def keep(store, name, records, **fields):
    path = store.parent / f"{name}.jsonl"
    path.write_text("".join(json.dumps({"sessionId": name} | fields | record) + "\n" for record in records))
    return import_into(path, tapehead.Store(store)).tape


def tokens(*paths, by="session"):
    return {total.group: sum(total[1:5]) for total in memory.usage(paths or None, by=by, on_warning=lambda _: None)}


def test_sessions_come_newest_first_with_subagents_under_their_parent(store):
    first = [said(0, "user", "Fix the\nrounding"), *edit(1, "tax.py"), *edit(3, "/etc/hosts", failed=True)]
    tape = keep(store, "old", first)
    keep(store, "new", [said(DAY, "user", "Hi"), {"type": "custom-title", "customTitle": "Invoices"}])
    keep(
        store, "agent-1", [said(2 * DAY, "user", "Look"), *edit(2 * DAY + 1, "a.py")], sessionId="old", isSidechain=True
    )
    memory.Memory().remember("A memory is no session.")
    new, old, agent = memory.sessions()
    assert old == memory.Listing(
        "old", "claude-code", "Fix the rounding", "/srv/shop", NOON, NOON + 4, [MODEL], ["/srv/shop/tax.py"], tape
    )
    assert (new.title, agent.id, agent.parent) == ("Invoices", "agent-1", "old")
    assert memory.sessions(until=NOON + DAY) == memory.sessions(file="tax.py") == [old]
    assert memory.sessions(since=NOON + 2 * DAY) == memory.sessions(file="/srv/shop/a.py") == [old, agent]
    assert memory.sessions(file="/etc/hosts") == []


def test_a_title_is_masked_and_never_another_sessions_summary(store):
    other = {"type": "summary", "summary": "Another session", "leafUuid": "elsewhere"}
    keep(store, "a", [other, said(0, "user", "Use password=Zq81xkfh3Lm9 here")])
    keep(store, "b", [other | {"summary": "Own", "leafUuid": "u5"}, said(5, "user", "Hi")])
    own, masked = (listing.title for listing in memory.sessions())
    assert own == "Own" and masked.startswith("Use password=") and "Zq81" not in masked


def test_a_response_on_several_lines_counts_once_with_its_last_count(store):
    keep(store, "a", [answer(0, response="m", output=1), answer(1, response="m", output=9), answer(DAY)])
    assert [total[1:5] for total in memory.usage()] == [(10, 9, 25, 5)] * 2
    assert tokens(by="model") == {MODEL: 98}


def test_forks_of_claude_code_count_once_for_the_original(store, tmp_path):
    history = [said(0, "user", "Hi"), answer(1)]
    for n in range(3):
        keep(store, f"fork{n}", [{"type": "queue-operation", "timestamp": stamp(50)}, *history])
    original = keep(store, "original", history)
    assert tokens() == {"original": 49}
    keep(store, "fork1", [{"type": "queue-operation", "timestamp": stamp(50)}, *history, answer(60)])
    assert tokens() == {"original": 49, "fork1": 49}
    shutil.move(original, tmp_path / "moved.tape")
    assert sum(tokens().values()) == 98
    assert tokens(store, tmp_path / "moved.tape") == {"original": 49, "fork1": 49}


def rollout(second, *payloads):
    return [{"timestamp": stamp(second), "type": kind, "payload": payload} for kind, payload in payloads]


def count(total):
    last = {"input_tokens": 40, "cached_input_tokens": 30, "output_tokens": 9}
    info = {"last_token_usage": last, "total_token_usage": {"total_tokens": total}}
    return "event_msg", {"type": "token_count", "info": info}


def test_the_files_that_a_codex_script_changed_are_listed(store):
    change = {"type": "FileChange", "status": "completed", "changes": {"/srv/shop/tax.py": {}}}
    payloads = [
        ("session_meta", {"id": "p"}),
        ("response_item", {"type": "custom_tool_call", "call_id": "c", "name": "exec", "input": "patch()"}),
        ("event_msg", {"type": "item_completed", "item": change}),
        ("response_item", {"type": "custom_tool_call_output", "call_id": "c", "output": "Script completed"}),
    ]
    keep(store, "p", rollout(0, *payloads))
    assert [listing.files for listing in memory.sessions()] == [["/srv/shop/tax.py"]]


@pytest.mark.parametrize("ids", [True, False])
def test_forks_of_codex_count_once_though_their_times_are_new(store, ids):
    def turn(name, total):
        context = {"model": "gpt-5"} | ({"turn_id": name.ljust(36, "0")} if ids else {})
        reply = {"type": "message", "role": "assistant", "content": []}
        asked = {"type": "user_message", "message": name}
        repeat = [count(total - 49)] if total > 49 else []
        return [("turn_context", context), ("event_msg", asked), *repeat, ("response_item", reply), count(total)]

    parent = [("session_meta", {"id": "p"}), *turn("p", 49)]
    keep(store, "p", rollout(0, *parent))
    for name in "ab":
        keep(store, name, rollout(9, ("session_meta", {"id": name, "forked_from_id": "p"}), *parent, *turn(name, 98)))
    keep(store, "c", rollout(9, ("session_meta", {"id": "c", "history_base": {"thread_id": "p"}}), *turn("c", 98)))
    keep(store, "unrelated", rollout(9, ("session_meta", {"id": "u"}), *turn("u" if ids else "p", 49)))
    assert tokens() == dict.fromkeys("pabcu", 49)
    assert tokens(by="model") == {"gpt-5": 5 * 49}


@pytest.mark.parametrize(
    ("dialect", "used"),
    [
        ("anthropic", {"input_tokens": 10, "cache_read_input_tokens": 30, "output_tokens": 9}),
        ("openai", {"prompt_tokens": 40, "prompt_tokens_details": {"cached_tokens": 30}, "completion_tokens": 9}),
        ("responses", {"input_tokens": 40, "input_tokens_details": {"cached_tokens": 30}, "output_tokens": 9}),
    ],
)
def test_forks_of_a_session_count_once(tmp_path, dialect, used):
    with Session(tmp_path / "z.tape", dialect=dialect) as session:
        session.add({"role": "user", "content": "Hi"})
        at = session.add({"role": "assistant", "content": "Hello"}, meta={"usage": used, "model": "m"})
        for name in "abc":
            session.fork(tmp_path / f"{name}.tape", at=at)
    assert [total[:5] for total in memory.usage(tmp_path, by="session", on_warning=lambda _: None)] == [
        ("z", 10, 9, 30, 0)
    ]
    assert not (tmp_path / "index").exists()


def test_cost_comes_from_the_table_and_is_null_without_it(store, monkeypatch):
    pytest.importorskip("genai_prices")
    unknown = answer(1)
    unknown["message"]["model"] = "home-made"
    keep(store, "a", [answer(0), unknown])
    warnings = []
    priced, unpriced = memory.usage(by="model", on_warning=warnings.append)
    assert priced.cost == pytest.approx((10 * 3 + 9 * 15 + 25 * 0.3 + 5 * 3.75) / 1e6)
    assert unpriced.cost is None and "home-made" in warnings[0]
    monkeypatch.setattr(catalog, "_prices_version", lambda: "")
    assert [total.cost for total in memory.usage()] == [None]


def test_an_unchanged_tape_is_not_read_again_and_junk_costs_only_itself(store, monkeypatch):
    monkeypatch.setattr(catalog.disk, "is_fresh", lambda status: False)
    keep(store, "a", [answer(0)])
    (store / "junk.tape").write_text("not a tape at all, but long enough to be judged as one" * 3)
    warnings = []
    assert [listing.id for listing in memory.sessions(on_warning=warnings.append)] == ["a"]
    assert len(warnings) == 1 and "junk.tape" in warnings[0]
    (store / "junk.tape").unlink()
    monkeypatch.setattr(catalog, "_read", None)
    assert tokens() == {"a": 49}


def test_commands_print_the_documented_keys(store, capfd):
    from tapehead.cli.group import run

    assert run(["usage"]) == run(["sessions"]) == 0 and not store.exists()
    keep(store, "a", [said(0, "user", "Hi"), answer(1)])
    capfd.readouterr()
    assert run(["sessions", "--json"]) == run(["usage", "--json", "--by", "model"]) == 0
    listed, total = map(json.loads, capfd.readouterr().out.splitlines())
    assert list(listed) == ["id", "format", "title", "folder", "start", "end", "models", "files", "tape", "parent"]
    assert list(total) == ["model", "input", "output", "cache_read", "cache_write", "cost"]
    assert run(["sessions", str(store / "missing")]) == 1
