import random
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tapehead
from tapehead.memory import RefusedError, frames
from tapehead.memory.index import search
from tapehead.memory.index.terms import terms
from tapehead.session import Session
from tapehead.transcripts import import_into
from tests.memory.conftest import injected, texts
from tests.memory.samples import START, assistant, call, claude, result, user


def test_remember_gives_the_item_and_its_frame(cli, store):
    (item,) = cli("remember", "Use Redis", "--kind", "decision", "--session-id", "s1", "--json").objects
    assert list(item) == ["id", "kind", "text", "session", "time", "source"]
    assert (item["kind"], item["text"], item["session"]) == ("decision", "Use Redis", "s1")
    with tapehead.open(item["source"]["tape"]) as tape:
        assert (tape[item["source"]["frame"]].json()["text"], tape.was_closed) == ("Use Redis", True)
    assert cli("recall", "redis", "--json").objects == [{"hits": [item]}]
    assert cli("remember", "plain", "--json").objects[0]["kind"] == "note"


@pytest.mark.parametrize(
    "options",
    [
        {"text": " \n"},
        {"text": "x" * (2**20 + 1)},
        {"kind": "idea"},
        {"supersedes": "m7"},
        {"supersedes": "m" + "9" * 30},
    ],
    ids=["empty", "huge", "kind", "unknown id", "huge id"],
)
def test_a_refusal_writes_nothing(memory, store, options):
    with pytest.raises(RefusedError):
        memory.remember(**{"text": "fine", **options})
    assert not store.exists()


def test_text_may_start_with_a_dash(cli):
    assert cli("remember", "- never push with --force").status == 0
    assert "never push" in cli("recall", "--force").out
    assert "Example" in cli("remember", "-h").out


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("我们决定把缓存放在内存里", "缓存"),
        ("我们决定把缓存放在内存里", "缓"),
        ("用Redis做缓存", "redis"),
        ("データベースを移行する", "移行"),
        ("데이터베이스를 옮긴다", "데이터베이스"),
        ("ışık sensörü bozuk", "IŞIK"),
        ("IŞIK SENSÖRÜ", "ışık"),
        ("İstanbul office", "istanbul"),
        ("istanbul office", "İSTANBUL"),
        ("cafe\u0301 menu", "CAFÉ"),
        ("die Straße", "STRASSE"),
        ("ΟΔΟΣ", "οδός"),
        ("यह किताब है", "किताब"),
        ("call parse_user_config first", "config"),
        ("call parseUserConfig first", "user"),
        ("call parseUserConfig first", "parseuserconfig"),
        ("call parseUserConfig first", "parse_user_config"),
        ("the HTTPServer class", "server"),
        ("the ürünFiyatı field", "fiyati"),
        ("see src/auth/login.py", "login"),
        ("we cached the pages", "caching"),
        ("ship it 🚀", "🚀"),
        ("to be or not to be", "to be"),
        ("odd \ud800 bytes \x00 here", "here"),
    ],
)
def test_finds(memory, text, query):
    memory.remember("unrelated filler 其他 कुत्ता")
    item = memory.remember(text)
    assert memory.recall(query) == [item]


@pytest.mark.parametrize(
    "query",
    ['"cache', "cache*", "NOT cache", "cache AND", "terms:cache", "NEAR(cache", "^cache", "-cache", "cache'; --"],
)
def test_a_query_is_never_syntax(memory, query):
    item = memory.remember("the cache")
    assert memory.recall(query) == [item]


@given(st.text(st.characters()))
def test_no_term_can_leave_its_quotes(text):
    for term in terms(text) + terms(text, query=True):
        assert term and all(letter.isalnum() or not letter.isascii() for letter in term)


def test_reading_makes_no_store(cli, store):
    assert cli("recall", "anything", "--json").objects == [{"hits": []}]
    assert (cli("budget").status, cli("compact").status, cli("worker", "--once").status) == (0, 0, 0)
    assert not store.exists()


def test_best_first_and_limited(memory):
    both = memory.remember("flush the cache on deploy")
    for n in range(12):
        memory.remember(f"deploy step {n}")
    assert (memory.recall("cache deploy")[0], len(memory.recall("deploy")), len(memory.recall("deploy", limit=3))) == (
        both,
        10,
        3,
    )


def test_a_superseded_decision_ranks_after_its_successor(memory):
    old = memory.remember("Use cookies", kind="decision")
    new = memory.remember("Use Redis where we had cookies before", kind="decision", supersedes=old.id)
    assert memory.recall("cookies") == [new, old._replace(superseded_by=new.id)]


def test_imports_and_appends_are_found_without_a_worker(memory, store):
    memory.remember("first")
    records = [user("where is the walrus"), call("c", "Bash", command="grep tusk"), result("c", "iceberg.py")]
    import_into(claude("s1", *records), tapehead.Store(store))
    assert "where is the walrus" in injected(memory, "UserPromptSubmit", prompt="walrus")
    assert [memory.recall(word)[0].kind for word in ("walrus", "tusk", "iceberg")] == ["user", "call", "result"]
    import_into(claude("s1", *records, assistant("under the narwhal")), tapehead.Store(store))
    (hit,) = memory.recall("narwhal")
    assert (hit.id, hit.session, hit.source) == ("s1:3", "s1", (str(store / "s1.tape"), 3))
    assert len(memory.recall("walrus")) == 1


def test_a_question_finds_the_answer_beside_the_message_that_matches(memory):
    asked = user("Which port does the walrus service use?")
    memory.keep(claude("s1", asked, call("c", "Read"), result("c", "yaml"), assistant("It is 8443."), user("Thanks")))
    assert texts(memory.recall("walrus port")) == ["Which port does the walrus service use?", "It is 8443."]
    assert len(memory.recall("walrus")) == 1


def test_a_match_ranks_higher_in_a_session_that_is_about_the_matter(memory):
    filler = [assistant(f"filler {n}") for n in range(9)]
    memory.keep(claude("s1", user("walrus tusk survey"), *filler, user("tusk one")))
    memory.keep(claude("s2", *filler, user("tusk two"), start=START + 99))
    found = texts(memory.recall("walrus tusk"))
    assert found.index("tusk one") < found.index("tusk two")


def test_since_until_and_session_id(cli, memory):
    memory.keep(claude("s1", user("walrus herd one"), assistant("beside it")))
    memory.keep(claude("s2", user("walrus herd two"), start=START + 99))
    memory.remember("walrus herd three", session="s1")

    def found(*options):
        return {hit["text"].split()[-1] for hit in cli("recall", "walrus herd", "--json", *options).objects[0]["hits"]}

    assert [found("--since", START + 99), found("--until", START + 1)] == [{"two", "three"}, {"one"}]
    assert [found("--session-id", "s1"), found("--session-id", "s1", "--since", "1h")] == [
        {"one", "it", "three"},
        {"three"},
    ]


def test_the_end_of_a_long_result_is_found(memory):
    memory.keep(claude("s1", call("c", "Read"), result("c", "line of text\n" * 20_000 + "platypus")))
    (hit,) = memory.recall("platypus")
    assert hit.text.endswith("platypus") and len(hit.text) <= 1200


def test_notices_and_injected_text_are_not_recalled(memory):
    memory.remember("the heron decision")
    block = injected(memory, "UserPromptSubmit", prompt="heron")
    memory.keep(claude("s1", user(f"{block}<system-reminder>heron</system-reminder>go on"), user("heron", isMeta=True)))
    assert texts(memory.recall("heron")) == ["the heron decision"]


def test_common_words_still_find_the_best(memory, store, monkeypatch):
    monkeypatch.setattr(search, "SCORED_MAX", 20)
    with frames.writing(str(store)) as tape:
        for text in ["alpha beta", "alpha rare", "gamma rare", *["alpha x y", "beta x y"] * 100, *["delta"] * 30]:
            frames.append(tape, frames.Remember("note", text))
    assert texts(memory.recall("alpha beta", limit=1)) == ["alpha beta"]
    assert texts(memory.recall("alpha rare", limit=2)) == ["alpha rare", "gamma rare"]
    assert len(memory.recall("alpha", limit=500)) == 102


@pytest.mark.parametrize("scored_max", [search.SCORED_MAX, 6])
def test_every_answer_is_the_same_after_a_rebuild(memory, store, monkeypatch, scored_max):
    monkeypatch.setattr(search, "SCORED_MAX", scored_max)
    rng, words = random.Random(3), ["red", "green", "blue", "cyan", "teal"]
    for step in range(40):
        text = " ".join(rng.choices(words, k=3))
        if step % 3:
            memory.remember(text, kind=rng.choice(["decision", "note"]), session="s1")
        with Session(memory.keep(claude("s1", user("start"))).replace("s1", f"t{step % 4}"), dialect="openai") as run:
            run.add({"role": "user", "content": text})
        if step == 20:
            memory.restore(memory.archive()[0].id)
            (store / "t1.tape").unlink()

    def answers():
        found = [memory.recall(query, limit=15) for query in (*words, "red blue", "teal cyan green")]
        return found, memory.handover(since=0), memory.compact(), memory.archived(), memory.budget()

    before = answers()
    shutil.rmtree(store / "index")
    assert answers() == before and all(before[0])


def test_an_empty_session_id_narrows_nothing(memory):
    item = memory.remember("walrus", session="s1")
    assert memory.recall("walrus", session="") == [item]
