import time

import pytest

import tapehead
from tapehead.memory import frames
from tapehead.memory.home import MEMORIES
from tests.memory.conftest import injected

LONG = "Retry failed uploads with exponential backoff in the sync service"


def reasons(items):
    return [(item.id, item.reason) for item in items]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Use Redis for sessions", "use  redis for sessions."),
        ("Use Redis for sessions", "We use Redis for the sessions!"),
        ("Don't push to main", "Do not push to main"),
        (LONG, f"{LONG} everywhere"),
        (f"Always {LONG}", LONG),
        ("我们使用缓存。", "我们使用缓存"),
    ],
)
def test_near_duplicates_keep_the_newest(memory, old, new):
    for text in (old, old, new):
        memory.remember(text)
    assert reasons(memory.compact()) == [("m1", "near-duplicate of m2"), ("m0", "near-duplicate of m2")]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (f"{LONG} 3 times", f"{LONG} 5 times"),
        (f"{LONG} 1.5", f"{LONG} 15"),
        (f"{LONG} -1", f"{LONG} 1"),
        (f"{LONG} v2", LONG),
        (f"{LONG} twice", LONG),
        (LONG, f"Never {LONG}"),
        (f"Do {LONG}", f"Don’t {LONG}"),
        (f"We can {LONG}", f"We cannot {LONG}"),
        (f"{LONG} if n < m", f"{LONG} if n > m"),
        (f"{LONG} using Redis", f"{LONG} using SQLite"),
        ("Use tabs, not spaces", "Use spaces, not tabs"),
        ("我们使用缓存", "我们不使用缓存"),
        ("Мы будем хранить сессии пользователей в кэше", "Мы не будем хранить сессии пользователей в кэше"),
    ],
)
def test_no_duplicates(memory, old, new):
    memory.remember(old), memory.remember(new)
    assert memory.compact() == []


def test_a_decision_never_yields_to_a_note_or_to_what_is_superseded(memory):
    memory.remember(LONG, kind="decision"), memory.remember(LONG)
    memory.remember("other", kind="decision", supersedes=memory.remember(LONG, kind="decision").id)
    assert reasons(memory.compact()) == [("m2", "superseded by m3")]


def test_one_off_notes(cli, store):
    with frames.writing(str(store)) as tape:
        for kind, days in (("note", 31), ("note", 29), ("decision", 400), ("fix", 400)):
            frames.append(tape, frames.Remember(kind, f"{days} days"), time=time.time() - days * 86400)
    assert [(c["id"], c["reason"]) for c in cli("compact", "--json").objects[0]["candidates"]] == [
        ("m0", "one-off note")
    ]
    assert len(cli("compact", "--older-than", "7d", "--json").objects[0]["candidates"]) == 2


def test_report_archive_restore(cli, memory, store):
    old, new = (memory.remember("Feed the walrus", kind="decision") for _ in range(2))
    before = (store / MEMORIES).read_bytes()
    candidate = old.to_json() | {"reason": "near-duplicate of m1"}
    assert cli("compact", "--json").objects == [{"candidates": [candidate]}]
    assert (store / MEMORIES).read_bytes() == before

    assert cli("compact", "--archive", "--json").objects == [{"archived": [candidate]}]
    assert cli("compact", "--archived", "--json").objects == [{"archived": [candidate]}]
    assert "near-duplicate of m1" in cli("compact", "--archived").out
    assert (memory.recall("walrus"), memory.compact()) == ([new], [])
    assert "[m0" not in injected(memory, "SessionStart") + injected(memory, "UserPromptSubmit", prompt="walrus")

    assert cli("compact", "--restore", old.id, "--json").objects == [{"restored": old.to_json()}]
    assert (memory.recall("walrus"), memory.archived(), memory.compact()) == ([new, old], [], [])
    assert (store / MEMORIES).read_bytes().startswith(before)
    with tapehead.open(store / MEMORIES) as tape:
        assert [frame.kind for frame in tape][2:] == ["memory.archive", "memory.restore"]


@pytest.mark.parametrize(("id", "told"), [("m0", "not archived"), ("m9", "no memory"), ("x", "no memory")])
def test_restoring_what_is_not_archived(cli, memory, id, told):
    memory.remember("walrus")
    done = cli("compact", "--restore", id)
    assert (done.status, told in done.err) == (1, True)
