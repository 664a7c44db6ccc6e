"""Fails when an SDK gains a stop reason or a type of block or item that nothing here has judged.

To mend a failure, read what the SDK and the provider say of the new one, teach its dialect, and then list it.
"""

from types import UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

import pytest

pytest.importorskip("anthropic")
pytest.importorskip("openai")

from anthropic import types as claude
from anthropic.lib.tools._beta_runner import _STOP_REASON_STEPS
from anthropic.types import beta
from anthropic.types.tool_result_block_param import Content as ResultContent
from openai.types import chat as completions
from openai.types import responses as items
from openai.types.chat.chat_completion import Choice
from openai.types.responses.response import IncompleteDetails
from typing_extensions import get_type_hints

from tapehead.messages import blocks
from tapehead.messages.dialects import anthropic, chat, responses
from tests.messages import rules
from tests.session.speak import user


def members(hint):
    if get_origin(hint) is Annotated:
        return members(get_args(hint)[0])
    if get_origin(hint) in (Union, UnionType):
        return [member for each in get_args(hint) for member in members(each)]
    return [hint]


def words(hint):
    return {word for member in members(hint) if get_origin(member) is Literal for word in get_args(member)}


def fields(kind):
    if hasattr(kind, "model_fields"):
        return {field.alias or name: field.annotation for name, field in kind.model_fields.items()}
    return get_type_hints(kind)


def by_type(*unions):
    found = {}
    for kind in [member for union in unions for member in members(union)]:
        for name in words(fields(kind)["type"]):
            found.setdefault(name, set()).update(fields(kind))
    return found


def test_every_stop_reason_is_judged():
    assert words(claude.StopReason) | words(beta.BetaStopReason) == anthropic.ENDINGS.keys()
    assert words(fields(Choice)["finish_reason"]) == chat.ENDINGS.keys()
    assert words(items.ResponseStatus) == responses.ENDINGS.keys()
    # Only the first is a cut. The loop ends at the others.
    reasons = {"max_output_tokens", "content_filter", "max_messages", "steered", "reasoning_deadline_exceeded"}
    assert words(fields(IncompleteDetails)["reason"]) == reasons


def test_the_loop_follows_anthropics_own_runner():
    steps = {"whole": "run_tools", "paused": "resume", "cut": "stop", "halted": "stop"}
    ours = {reason: steps[ending] for reason, ending in anthropic.ENDINGS.items()}
    # Compatible servers end a turn with whole calls so, and release 1 ran them.
    assert ours == _STOP_REASON_STEPS | {"end_turn": "run_tools"}


ANTHROPIC = {
    "paired here": "tool_use tool_result",
    "paired by the server": """server_tool_use mcp_tool_use mcp_tool_result web_search_tool_result web_fetch_tool_result
        advisor_tool_result code_execution_tool_result bash_code_execution_tool_result
        text_editor_code_execution_tool_result tool_search_tool_result""",
    "bound to its prefix": "thinking redacted_thinking",
    "changes what comes before it": "compaction fallback",
    "sent as it is": """text image document search_result container_upload tool_addition tool_removal mcp_tool_listing
        tool_reference browser_state""",
}
RESPONSES = {
    "paired here": " ".join([*responses._CALLS, *responses._RESULTS]),
    "needs its neighbours": "reasoning program program_output",
    "the caller answers it with an item of their own": "mcp_approval_request",
    "sent as it is": """message file_search_call web_search_call image_generation_call code_interpreter_call mcp_call
        mcp_list_tools mcp_approval_response clock_call clock_call_output compaction compaction_trigger item_reference
        additional_tools configuration_update reasoning_deadline current_time_reminder""",
}
CHAT = {"paired here": "function custom", "sent as it is": "text image_url input_audio file refusal"}


@pytest.mark.parametrize(
    ("judged", "unions"),
    [
        (ANTHROPIC, [claude.ContentBlock, claude.ContentBlockParam, beta.BetaContentBlockParam, ResultContent]),
        (RESPONSES, [items.ResponseOutputItem, items.ResponseInputItemParam]),
        (
            CHAT,
            [
                completions.ChatCompletionMessageToolCallUnion,
                completions.ChatCompletionContentPartParam,
                completions.ChatCompletionContentPartRefusalParam,
            ],
        ),
    ],
)
def test_every_type_is_judged(judged, unions):
    assert by_type(*unions).keys() == set(" ".join(judged.values()).split())


def test_no_other_field_is_only_for_output():
    sent = by_type(items.ResponseInputItemParam)
    extra = {field for name, got in by_type(items.ResponseOutputItem).items() for field in got - sent[name]}
    assert extra == {"created_by"}


def test_a_results_blocks_have_the_fields_that_the_sdks_give_them():
    parts = by_type(ResultContent, items.ResponseInputContentParam)
    for name, known in parts.items():
        needed, optional = blocks._FIELDS[name]
        assert known - blocks._MARK - {"type"} == needed.keys() | optional


@pytest.mark.parametrize("name", ["mcp", *get_args(get_type_hints(beta.BetaServerToolUseBlockParam)["name"])])
@pytest.mark.parametrize("dialect", ["anthropic"])
def test_each_of_the_servers_tools_is_closed_in_a_form_that_the_sdk_knows(s, name):
    use = {"type": "server_tool_use", "id": "srv", "name": name, "input": {}}
    use |= {"type": "mcp_tool_use", "server_name": "crm"} if name == "mcp" else {}
    s.add([user("Go."), {"role": "assistant", "content": [use, {"type": "text", "text": "Wait."}]}, user("Well?")])
    _, _, closing, _ = s.context().messages
    assert closing["content"][0]["tool_use_id"] == "srv"
    rules.check_types("beta", [closing])
