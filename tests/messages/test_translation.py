"""Another provider on the same history."""

import json
from itertools import permutations

import pytest

from tapehead.cli import main
from tapehead.session import CallStateError, Session, SessionError, describe_context, run
from tapehead.transcripts import import_file
from tests.messages import rules
from tests.messages.test_blocks import IMAGES
from tests.session.clients import TOOLS, client_for, model_for
from tests.session.provider import Provider, Reply
from tests.session.speak import DIALECTS, assistant, outline, reply_to, states, user

pairs = pytest.mark.parametrize(("dialect", "target"), list(permutations(DIALECTS, 2)))


def accepted(context):
    rules.check_request(context)
    rules.check_types(context.dialect, context.messages)
    rules.check_tools(context.dialect, context.tools)
    return context


def gist(context):
    """The calls, the results' words and the user's words."""
    items = [item for _, items in describe_context(context) for item in items]
    return (
        [(item.name, item.arguments) for item in items if item.type == "call"],
        [item.text for item in items if item.type == "result"],
        " ".join(item.text for item in items if item.type == "message" and item.role == "user"),
    )


@pairs
def test_all_that_both_have_crosses_and_the_rest_is_counted(s, dialect, target):
    s.configure("Be brief.", [*TOOLS[dialect], {"type": "web_search"}])
    s.add(user([IMAGES[dialect]]))
    s.add(reply_to(s.context(), "one", "Looking.", [("a", "touch", {"name": "ışık"}), ("b", "touch", {})]))
    s.result("a", [IMAGES[dialect]])
    s.add(user("Thanks."))
    frames, context = len(s.tape), accepted(s.context(dialect=target))
    assert (context.dialect, context.system, len(s.tape)) == (target, "Be brief.", frames)
    assert [json.dumps(tool).count('"touch"') for tool in context.tools] == [1]
    assert json.dumps(context.messages).count(json.dumps(IMAGES[target])) == 2
    assert gist(context)[0] == [("touch", {"name": "ışık"}), ("touch", {})]
    assert {("assistant", "Looking."), ("user", "Thanks.")} <= {x for x in outline(context.messages) if len(x) == 2}
    thought = {"anthropic": {"thinking": 1}, "responses": {"reasoning": 1}}.get(dialect, {})
    assert context.left_out == {"tool web_search": 1} | thought
    assert s.context(dialect=dialect) == s.context()


@pairs
def test_a_fork_goes_on_and_runs_no_call_twice(s, path, dialect, target):
    s.configure("Be brief.", TOOLS[dialect])
    s.add(user("Touch them."))
    s.add(reply_to(s.context(), "one", calls=[(id, "touch", {"name": id}) for id in "abcde"]), defer=["c"])
    s.result("a", "It broke.", error=True)
    at = s.dispatch("b")
    s.dispatch("e")
    with Session(s.fork(path.with_name("fork.tape"), at, dialect=target)) as fork:
        assert fork.dialect == target and fork.tape.label.meta["parent"]["at"] == at
        assert states(fork) == ["returned", "unknown", "deferred", "not_run", "unknown"] and fork.calls()[0].error
        ran = []
        with Provider(lambda _: Reply("Done.")) as provider, client_for(target, provider.url) as client:
            run(fork, model_for(target, client, False), {"touch": lambda name: ran.append(name)}, lambda call: True)
        assert ran == ["c", "d"] and provider.refusals == []


@pairs
def test_a_cut_call_does_not_run_in_a_fork(s, path, dialect, target):
    s.add(reply_to(s.context(), "one", calls=["a"], cut=True))
    with Session(s.fork(path.with_name("fork.tape"), dialect=target)) as fork, pytest.raises(CallStateError):
        fork.dispatch("a")


@pytest.mark.parametrize(("dialect", "target"), [("responses", "openai"), ("responses", "anthropic")])
def test_groups_of_tools_and_tools_that_take_text(s, dialect, target):
    grammar = {"type": "grammar", "syntax": "regex", "definition": ".*"}
    group = {"type": "namespace", "name": "billing", "description": "", "tools": [{"type": "function", "name": "f"}]}
    s.configure(tools=[group, {"type": "custom", "name": "patch", "format": grammar}])
    s.add(assistant("responses", None, [("a", "f", {})])[0] | {"namespace": "billing"})
    s.add({"type": "custom_tool_call", "call_id": "b", "name": "patch", "input": "+line"})
    context = accepted(s.context(dialect=target))
    assert gist(context)[0] == [("billing__f", {}), ("patch", "+line" if target == "openai" else {"input": "+line"})]
    assert "billing__f" in json.dumps(context.tools)


@pytest.mark.parametrize("dialect", ["openai", "responses"])
def test_instructions_that_open_a_conversation_join_anthropics_system_prompt(s):
    s.configure("Be brief.")
    s.add([{"role": "developer", "content": "No emoji."}, user("Hi."), {"role": "developer", "content": "Later."}])
    context = accepted(s.context(dialect="anthropic"))
    assert (context.system, context.messages) == ("Be brief.\n\nNo emoji.", [user("Hi."), user("Later.")])


def test_a_misspelt_dialect_is_refused(s, path):
    for attempt in (s.context, lambda dialect: s.fork(path.with_name("never.tape"), dialect=dialect)):
        with pytest.raises(SessionError, match="'claude' is not a dialect"):
            attempt(dialect="claude")


@pytest.mark.parametrize("dialect", ["anthropic"])
def test_the_commands_translate(s, path, capfd):
    def cli(*argv):
        assert main([*map(str, argv), "--dialect", "openai"]) == 0
        return capfd.readouterr()

    s.add(user("Hello."))
    s.add(reply_to(s.context(), "one"))
    shown, new = json.loads(cli("context", path, "--json").out), path.with_name("new.tape")
    assert (shown["messages"][-1], shown["left_out"]) == ({"role": "assistant", "content": "Done."}, {"thinking": 1})
    assert "left out: thinking (1)" in cli("context", path).err
    assert "left out: thinking (1)" in cli("fork", path, new).err
    with Session(new) as fork:
        assert fork.context().messages == shown["messages"]


def test_every_real_transcript_crosses(transcripts, tmp_path):
    folders = [transcripts / name for name in ("claude-code", "codex", "pi", "openai-chat")]
    sources = [source for folder in folders for source in sorted(folder.iterdir())]
    assert sources
    for index, source in enumerate(sources):
        import_file(source, path := tmp_path / f"{index}.tape")
        with Session(path, readonly=True) as s:
            calls, outputs, words = gist(s.context())
            for target in set(DIALECTS) - {s.dialect} if s.dialect else ():
                context = s.context(dialect=target)
                rules.check_request(context)
                rules.check_types(target, context.messages[:40])
                rules.check_tools(target, context.tools[:3])
                new_calls, new_outputs, new_words = gist(context)
                for (name, given), (new_name, new_given) in zip(calls, new_calls, strict=True):
                    assert name in new_name and new_given in (given, {"input": given})
                for old, new in zip([*outputs, words], [*new_outputs, new_words], strict=True):
                    rest = iter(new.split())
                    assert all(word in rest for word in old.split() if not _names_a_block(word)), (source, old)
                if index % 10 == 0:
                    with Session(s.fork(tmp_path / f"{index}-{target}.tape", dialect=target), readonly=True) as fork:
                        assert gist(fork.context()) == gist(context)


def _names_a_block(word):
    return word in ("[image]", "[input_image]", "[image_url]", "[tool_reference]", "[document]")
