"""Every option that takes a session's id takes the same forms of it."""

import pytest

from tests.memory.samples import claude, codex, user

ID, TWIN = "71c9afe9-52d0-4c3b-9a41-0e6f2b7d8c15", "71c9afe9-ffff-4c3b-9a41-0e6f2b7d8c15"
COMMANDS = [
    ["handover", "--session", "--session-id"],
    ["handover", "--session-id"],
    ["recall", "walrus", "--session-id"],
    ["restore"],
]


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_an_id_its_start_or_its_tape_s_name(cli, memory, command):
    said = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Feed the walrus."}]}
    memory.keep(codex("rollout", ID, said))
    for given in (ID, ID[:8], "rollout"):
        done = cli(*command, given)
        assert (done.status, "walrus" in done.out or ID in done.out) == (0, True)
    assert "no session has the id 'beef'" in cli(*command, "beef").err
    memory.keep(claude(TWIN, user("Paint the shed.")))
    done = cli(*command, ID[:8])
    assert (done.status, "2 sessions' ids start with" in done.err) == (1, True)


def test_remember_and_budget_take_the_start_of_a_harness_s_id(cli, memory):
    memory.keep(claude(ID, user("Feed the walrus.")))
    assert memory.remember("Prices are in cents", session=ID[:8]).session == ID
    assert memory.budget(prompt="prices in cents", session=ID[:8]) == memory.budget(
        prompt="prices in cents", session=ID
    )
    assert "no session has the id" in cli("remember", "Hello", "--session-id", "deadbeef").err


def test_a_new_session_is_not_taken_for_one_that_starts_alike(cli, memory, monkeypatch):
    memory.remember("Prices are in cents", session="run-10")
    done = cli("handover", "--session", "--session-id", "run-1")
    assert (done.status, done.out) == (0, "")
    monkeypatch.setenv("TAPEHEAD_SESSION", "run")
    assert memory.handover().items() == []
    assert memory.remember("Hello", session="ru").session == "ru"


def test_a_handover_of_a_period_says_that_it_ignores_a_session(cli):
    assert "--session-id is ignored" in cli("handover", "--since", "1h", "--session-id", "s1").err
