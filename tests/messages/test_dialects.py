"""What each provider needs of a request."""

import copy

import pytest

from tapehead.scrub.secrets import MARKER
from tapehead.session import Session
from tests.messages import rules
from tests.session.speak import assistant, outline, reasoning, result, stored, user


def context_of(path, dialect, *messages):
    with Session(path, dialect=dialect) as s:
        for message in messages:
            s.add(message)
        sent = s.context().messages
    rules.check(dialect, sent)
    return sent


def blocks(role, *content):
    return {"role": role, "content": list(content)}


def tool_result(id, **fields):
    return {"type": "tool_result", "tool_use_id": id, **fields}


TEXT = {"type": "text", "text": "words"}
SIGNED = {"type": "thinking", "thinking": " ", "signature": "c2ln"}


def test_lone_surrogates_are_replaced_only_in_the_context(s):
    s.configure(system="a\ud83d", tools=[{"name\udc00": "x"}])
    s.add(user("b\udc00 😀"))
    context = s.context()
    assert (context.system, context.tools, context.messages) == ("a�", [{"name�": "x"}], [user("b� 😀")])
    assert s.tape[-1].json()["message"] == user("b\udc00 😀")


def test_refused_ids_are_rewritten_the_same_way_each_time(s):
    s.add(assistant(s.dialect, None, ["fine", "call|" + "x" * 80, "twin", "twin"]))
    first = [line[1] for line in outline(s.context().messages) if line[0] == "call"]
    s.add(user("more"))
    with Session(s.tape.path, readonly=True) as reader:
        rules.check(s.dialect, reader.context().messages)
        assert [line[1] for line in outline(reader.context().messages) if line[0] == "call"] == first
    assert (first[0], first[2]) == ("fine", "twin")
    assert s.calls()[1].id == "call|" + "x" * 80


def test_anthropic_results_merge_into_one_message_ahead_of_text(path):
    a, b = tool_result("a", content="A"), tool_result("b", content="B")
    call = assistant("anthropic", None, "ab")
    sent = context_of(path, "anthropic", call, blocks("user", b), blocks("user", TEXT, a))
    assert sent == [call, blocks("user", a, b, TEXT)]


def test_anthropic_failures_have_content_and_no_blank_blocks(path):
    failed = tool_result("a", content=[{"type": "text", "text": ""}], is_error=True)
    sent = context_of(path, "anthropic", assistant("anthropic", None, "a"), blocks("user", failed))
    assert sent[1] == blocks("user", tool_result("a", content="Error", is_error=True))


def test_anthropic_keeps_only_its_own_signed_thinking(path):
    redacted = {"type": "redacted_thinking", "data": "c2VjcmV0"}
    others = [SIGNED | {"signature": signature} for signature in ("", None, '{"type":"reasoning"}')]
    others.append(SIGNED | {"thinking": f"The key is {MARKER}."})
    sent = context_of(path, "anthropic", blocks("assistant", *others, SIGNED, redacted, TEXT))
    assert sent == [blocks("assistant", SIGNED, redacted, TEXT)]


def test_anthropic_thinking_needs_something_after_it(path):
    thinking = blocks("assistant", SIGNED)
    sent = context_of(path, "anthropic", thinking, user("hm"), thinking, blocks("assistant", TEXT))
    assert sent == [user("hm"), blocks("assistant", SIGNED, TEXT)]


def test_anthropic_paused_turn_stays_only_while_it_is_last(path):
    paused = blocks("assistant", TEXT, {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}})
    assert context_of(path, "anthropic", paused) == [paused]
    assert context_of(path, "anthropic", user("stop")) == [blocks("assistant", TEXT), user("stop")]


def test_anthropic_paused_turn_stays_when_the_model_goes_on(path):
    paused = blocks("assistant", TEXT, {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}})
    found = blocks("assistant", {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}, TEXT)
    sent = context_of(path, "anthropic", paused, found, user("thanks"))
    assert sent == [blocks("assistant", *paused["content"], *found["content"]), user("thanks")]


def test_anthropic_leaves_out_a_servers_result_without_its_call(path):
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
    assert context_of(path, "anthropic", blocks("assistant", found, TEXT)) == [blocks("assistant", TEXT)]


def test_anthropic_failure_of_white_space_has_content(path):
    failed = blocks("user", tool_result("a", content="\n", is_error=True))
    sent = context_of(path, "anthropic", assistant("anthropic", None, "a"), failed)
    assert sent[1]["content"][0]["content"] == "Error"


@pytest.mark.parametrize("form", [str, lambda text: [TEXT | {"text": text}]])
def test_anthropic_last_words_lose_their_white_space_only_while_they_are_last(path, form):
    said = {"role": "assistant", "content": form("words \n")}
    with Session(path, dialect="anthropic") as s:
        s.add(said)
        assert s.context().messages == [said | {"content": form("words")}]
        s.add(user("more"))
        assert s.context().messages == [said, user("more")]


def test_anthropic_system_message_goes_as_the_users_where_it_may_not_stand(path):
    note, said = {"role": "system", "content": "note"}, blocks("assistant", TEXT)
    with Session(path, dialect="anthropic") as s:
        s.configure(system="first")
        s.add([note, said, note, user("a"), note, said, user("b"), note])
        assert s.context().messages == [user("note"), said, user("note"), user("a"), note, said, user("b"), note]


def test_anthropic_keeps_the_newest_cache_marks_that_fit(path):
    marked = TEXT | {"cache_control": {"type": "ephemeral"}}
    with Session(path, dialect="anthropic") as s:
        s.add([blocks("user", marked)] * 5)
        assert s.context().messages == [blocks("user", TEXT), *[blocks("user", marked)] * 4]
        s.configure(system=[marked], tools=[{"name": "t", "cache_control": {"type": "ephemeral"}}])
        assert s.context().messages == [blocks("user", TEXT)] * 3 + [blocks("user", marked)] * 2
        s.configure(system=None, tools=None)
        assert s.context().messages[1] == blocks("user", marked)


def test_anthropic_system_prompt_has_no_blank_text(path):
    blank = TEXT | {"text": " "}
    with Session(path, dialect="anthropic") as s:
        for given, sent in [([blank, TEXT], [TEXT]), ([blank], None), ("\n", "")]:
            s.configure(system=given)
            assert s.context().system == sent


@pytest.mark.parametrize("dialect", ["openai", "responses"])
def test_openai_gets_no_name_that_it_refuses_unless_a_tool_has_it(path, dialect):
    def named(message):
        return message["tool_calls"][0]["function"] if dialect == "openai" else message

    call = assistant(dialect, None, "a")
    named(call if dialect == "openai" else call[0])["name"] = "tools.look up"
    with Session(path, dialect=dialect) as s:
        s.add(call)
        assert named(s.context().messages[0])["name"] == "tools_look_up"
        s.configure(tools=[{"name": "tools.look up"}])
        assert named(s.context().messages[0])["name"] == s.calls()[0].name == "tools.look up"


def test_responses_reasoning_that_broke_off_does_not_join_the_next_response(path):
    whole = [reasoning("b"), reasoning("c"), *assistant("responses", "hi")]
    assert context_of(path, "responses", user("go"), reasoning("a"), whole) == [user("go"), *whole]


def test_responses_dumped_items_lose_their_null_status(path):
    items = [reasoning("a"), *assistant("responses", None, "a"), result("responses", "a", "A")]
    assert context_of(path, "responses", [item | {"status": None} for item in items]) == [
        {key: value for key, value in item.items() if key != "status"} for item in items
    ]


def test_responses_text_has_the_type_of_its_speaker(path):
    asked, said = (blocks("user", TEXT | {"type": "output_text"}), blocks("assistant", TEXT | {"type": "input_text"}))
    sent = context_of(path, "responses", asked, said)
    assert [item["content"][0]["type"] for item in sent] == ["input_text", "output_text"]


def test_chat_drops_an_empty_list_of_calls_and_keeps_a_refusal(path):
    said = {"role": "assistant", "content": "hi"}
    refusal = {"role": "assistant", "content": None, "refusal": "no"}
    sent = context_of(path, "openai", said | {"tool_calls": []}, refusal)
    assert sent == [said, refusal | {"content": [{"type": "refusal", "refusal": "no"}]}]


def test_chat_arguments_that_are_not_json_stay_text(path):
    call = assistant("openai", None, "ab")
    for each, arguments in zip(call["tool_calls"], ('{"cut', ""), strict=True):
        each["function"]["arguments"] = arguments
    with Session(path, dialect="openai") as s:
        s.add(call)
        assert [each.arguments for each in s.calls()] == ['{"cut', {}]


def test_responses_reasoning_without_id_or_ciphertext_is_left_out(path):
    bare, said = {"type": "reasoning", "summary": []}, assistant("responses", "hi")[0]
    assert context_of(path, "responses", bare, said, reasoning("x"), said) == [said, reasoning("x"), said]


@pytest.mark.parametrize(
    "call",
    [
        {"type": "custom_tool_call", "name": "patch", "input": "text"},
        {"type": "shell_call", "action": {"commands": ["ls"]}},
        {"type": "apply_patch_call", "status": "completed", "operation": {"type": "delete_file", "path": "x"}},
        {"type": "tool_search_call", "execution": "client", "arguments": {"query": "x"}},
        {"type": "computer_call", "action": {"type": "wait"}},
    ],
    ids=lambda call: call["type"],
)
def test_responses_stand_ins_fit_each_type_of_call(path, call):
    pytest.importorskip("openai")
    sent = context_of(path, "responses", call | {"call_id": "a"})
    assert len(sent) == 2
    rules.check_types("responses", sent[1:])


def test_responses_calls_that_the_provider_answers_pass_through(path):
    items = [{"type": "web_search_call", "status": "completed"}, {"type": "compaction", "encrypted_content": "x"}]
    assert context_of(path, "responses", items) == items


def test_a_dumped_response_is_stored_in_request_form(path):
    with Session(path, dialect="anthropic") as s:
        rest = {"id": "msg_1", "stop_reason": "end_turn", "usage": {"output_tokens": 3}}
        seq = s.add(blocks("assistant", TEXT) | rest | {"type": "message"}, meta={"took": 2})
        assert (s.context().messages, s.meta(seq)) == ([blocks("assistant", TEXT)], rest | {"took": 2})
    assert stored(path).count(b"words") == 1


@pytest.mark.parametrize("broken", ["no result", "no call", "blank", "surrogate"])
def test_the_rules_can_fail(s, broken):
    s.add(assistant(s.dialect, None, "a"))
    call, answer = s.context().messages
    messages = {"no result": [call], "no call": [answer], "blank": [user(" ")], "surrogate": [user("\ud800")]}
    with pytest.raises(rules.Refused):
        rules.check(s.dialect, messages[broken])


def test_no_part_of_a_context_is_shared_with_the_session(s):
    def spoil(value):
        if isinstance(value, dict | list):
            for each in list(value.values() if isinstance(value, dict) else value):
                spoil(each)
            value.clear()

    part = {"type": "input_text" if s.dialect == "responses" else "text", "text": "words"}
    s.configure(system=[part], tools=[{"name": "work"}])
    s.add(blocks("user", part, part | {"cache_control": {"type": "ephemeral"}}))
    s.add(assistant(s.dialect, "On it.", "abc", "plan"))
    s.result("a", "text")
    s.result("b", [part])
    if s.dialect == "anthropic":
        s.add(blocks("user", tool_result("c", content=[part]), part))
        s.add(blocks("assistant", TEXT, TEXT | {"citations": [{"type": "char_location"}]}))
    before = copy.deepcopy(s.context())
    context = s.context()
    spoil([context.system, context.tools, context.messages])
    assert s.context() == before
