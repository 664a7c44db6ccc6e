"""What the providers answer 400 to. It shares no code with the dialects that it judges.

Each rule names its source. That is a page of the provider's manual, an SDK, or a thread on github.com that quotes the
provider's own refusal. A rule that has none is marked UNSOURCED, and errs on the strict side.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from functools import cache


class Refused(AssertionError):
    pass


TYPES = "the SDK's request types and their docstrings"  # `check_types` also applies them directly
RUNNER = "openai-agents, in agents/items.py and agents/run_internal/items.py"
_MANUAL = "platform.claude.com/docs/en"
CALLS = f"{_MANUAL}/agents-and-tools/tool-use/handle-tool-calls"
SERVER = f"{_MANUAL}/agents-and-tools/tool-use/server-tools"
PREFIX = f"{_MANUAL}/build-with-claude/preserved-thinking"
FALLBACK = f"{_MANUAL}/build-with-claude/refusals-and-fallback"
COMPACTION = f"{_MANUAL}/build-with-claude/compaction-background"

NO_MESSAGE = "langgenius/dify#25953, CopilotKit/CopilotKit#529"
# Anthropic's refusals
BLANK = "anthropics/claude-code#2663, home-assistant/core#175637"
SYSTEM_PLACE = "anthropics/claude-code#73821, maximhq/bifrost#3945"
CACHE_MARKS = "continuedev/continue#6937"
TRAILING_SPACE = "langchain-ai/langchain#35071"
ID_PATTERN = "HKUDS/nanobot#4356"
ID_TWICE = "trycua/cua#524"
THINKING_LAST = "tailcallhq/forgecode#2107"
FAILURE_TEXT = "its error, as many projects quote it: all content must be type `text` if `is_error` is true"
SURROGATE = "anthropics/claude-code#60394"
# Chat Completions'
NO_CALL = "FoundationAgents/OpenManus#744"
NO_RESULT = "openai/openai-agents-python#1061"
NO_CALLS = "openai/openai-python#2061"
RESULT_TWICE = "agno-agi/agno#5116"
ID_40 = "agno-agi/agno#5382"
# Responses'
NO_CALL_ITEM = "microsoft/agent-framework#5546"
NO_OUTPUT = "openai/openai-agents-python#673"
ITEM_TWICE = "vercel/ai#13307"
ID_64 = "AnswerDotAI/fastllm#45"
VOICE = "jeremychone/rust-genai#119"
REASONING_MISSING = "continuedev/continue#11309"
# These three are reported only of other servers that speak OpenAI's APIs.
ADJACENT = "deepseek-ai/awesome-deepseek-integration#740"
CALL_ID_TWICE = "earendil-works/pi#9057"
NO_TOOLS = "runebookai/tome#87"

UNSOURCED = "no source is known"


def require(condition, why, source):
    if not condition:
        raise Refused(f"{why} ({source})")


def check(dialect, messages):
    try:
        json.dumps(messages, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise Refused(f"the body is not valid JSON: no low surrogate in string ({SURROGATE})") from None
    {"openai": _chat, "anthropic": _anthropic, "responses": _responses}[dialect](messages)


@cache
def _adapter(dialect):
    import pydantic

    if dialect == "anthropic":
        from anthropic.types import MessageParam as Param
    elif dialect == "beta":
        from anthropic.types.beta import BetaMessageParam as Param
    elif dialect == "openai":
        from openai.types.chat import ChatCompletionMessageParam as Param
    else:
        from openai.types.responses import ResponseInputItemParam as Param
    return pydantic.TypeAdapter(Param)


def check_types(dialect, messages):
    """Each message fits the SDK's request type, and has no field that the type lacks."""
    for message in messages:
        beta = dialect == "anthropic" and any(b["type"] in ("compaction", "fallback") for _, b in _blocks([message]))
        try:
            known = _settled(_adapter("beta" if beta else dialect).validate_python(message))
        except ValueError as error:
            raise Refused(f"{message} does not fit the SDK's type: {str(error)[:500]}") from None
        require(known == message, f"unknown fields in {message}; the SDK knows {known}", TYPES)


def _settled(value):
    """Pydantic checks an Iterable only as it is read. A union may hold a model, which keeps fields that it lacks."""
    if hasattr(value, "model_fields_set"):
        value = {key: getattr(value, key) for key in value.model_fields_set & type(value).model_fields.keys()}
    if isinstance(value, dict):
        return {key: _settled(item) for key, item in value.items()}
    return [_settled(item) for item in value] if isinstance(value, list | Iterator) else value


def check_tools(dialect, tools):
    import pydantic
    from anthropic.types import ToolParam
    from openai.types.chat import ChatCompletionToolUnionParam
    from openai.types.responses import CustomToolParam, FunctionToolParam

    kinds = {"openai": ChatCompletionToolUnionParam, "responses": FunctionToolParam | CustomToolParam}
    for tool in tools:
        known = _settled(pydantic.TypeAdapter(kinds.get(dialect, ToolParam)).validate_python(tool))
        require(known == tool, f"unknown fields in {tool}", TYPES)
        name = tool.get(tool.get("type"), tool)["name"]
        require(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name), f"tool name {name!r}", TYPES)


def _has_substance(content, source=BLANK):
    require(content, "content must not be empty", source)
    for block in [{"text": content}] if isinstance(content, str) else content:
        require(block.get("text", "x").strip(), "text content blocks must contain non-whitespace text", source)


def _chat(messages):
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            require(message["tool_call_id"] in waiting, "a tool message must respond to preceding tool_calls", NO_CALL)
            require(message["content"] is not None, "a tool message needs content", TYPES)
            parts = message["content"] if isinstance(message["content"], list) else []
            require(all(part["type"] == "text" for part in parts), "a tool message holds only text", TYPES)
            waiting.remove(message["tool_call_id"])
            continue
        require(not waiting, f"tool_calls must be followed by tool messages for {waiting}", NO_RESULT)
        require(message.get("tool_calls") != [], "tool_calls: empty array", NO_CALLS)
        waiting = [call["id"] for call in message.get("tool_calls") or ()]
        require(len(set(waiting)) == len(waiting), "duplicate tool call id", RESULT_TWICE)
        require(all(0 < len(id) <= 40 for id in waiting), "tool call id: wrong length", ID_40)
        if message.get("content") is not None or not waiting:
            _has_substance(message.get("content"), UNSOURCED)
    require(not waiting, f"tool_calls must be followed by tool messages for {waiting}", NO_RESULT)


def _blocks(messages):
    for message in messages:
        content = message["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            yield message["role"], block


def _cache_marks(blocks):
    require(sum(bool(b.get("cache_control")) for b in blocks) <= 4, "over 4 blocks with cache_control", CACHE_MARKS)


def _anthropic_whole(messages):
    roles = [None, *(message["role"] for message in messages), "assistant"]
    for before, role, after in zip(roles, roles[1:], roles[2:], strict=False):
        require(
            role != "system" or (before, after) == ("user", "assistant"), "a system message is misplaced", SYSTEM_PLACE
        )
    blocks = list(_blocks(messages))
    _cache_marks(block for _, block in blocks)
    running, asked = set(), set()
    for index, (role, block) in enumerate(blocks):
        kind = block["type"]
        if kind in ("server_tool_use", "mcp_tool_use"):
            running.add(block["id"])
            asked.add(block["id"])
        elif kind.endswith("_tool_result"):
            require(block["tool_use_id"] in running, "a server's result needs its call before it", SERVER)
            running.remove(block["tool_use_id"])
        elif role != "assistant" and kind != "tool_result":
            require(not running, f"{running} was found without a corresponding result block", SERVER)
        if "tool_id" in block.get("caller", {}):
            require(block["caller"]["tool_id"] in asked, "the caller is not in the conversation", UNSOURCED)
        require(kind != "compaction" or not block.get("signature") or not index, "block misplaced", COMPACTION)
    if roles[-2] == "assistant":
        text = blocks[-1][1].get("text", "")
        require(text == text.rstrip(), "final assistant content cannot end with trailing whitespace", TRAILING_SPACE)


def _anthropic(messages):
    waiting, used = {}, set()
    for message in messages:
        require(message.keys() == {"role", "content"}, "extra inputs are not permitted", TYPES)
        _has_substance(message["content"])
        blocks = message["content"] if isinstance(message["content"], list) else []
        kinds = [block["type"] for block in blocks]
        answers = [block for block in blocks if block["type"] == "tool_result"]
        require(blocks[: len(answers)] == answers, "tool_result blocks must come first", CALLS)
        require(
            sorted(block["tool_use_id"] for block in answers) == sorted(waiting),
            f"each tool_use needs one tool_result in the next message, and no other: {list(waiting)}",
            CALLS,
        )
        for block in answers:
            require(message["role"] == "user", "tool_result blocks belong to the user", CALLS)
            require(block.get("toolset_name") == waiting[block["tool_use_id"]], "toolset_name differs", TYPES)
            if block.get("is_error") or (isinstance(block.get("content"), list) and block["content"]):
                _has_substance(block.get("content"))
            if block.get("is_error") and isinstance(block["content"], list):
                require(all(each["type"] == "text" for each in block["content"]), "a failure is text", FAILURE_TEXT)
        waiting = {}
        for block in blocks:
            if block["type"] == "tool_use":
                id = block["id"]
                require(
                    re.fullmatch(r"[a-zA-Z0-9_-]+", id), f"tool_use.id {id!r} does not match the pattern", ID_PATTERN
                )
                require(id not in used, "tool_use ids must be unique", ID_TWICE)
                used.add(id)
                waiting[id] = block.get("toolset_name")
            require(block["type"] != "thinking" or block.get("signature"), "thinking needs its signature", TYPES)
        for index in [index for index, kind in enumerate(kinds) if kind == "fallback"]:
            require(not {"thinking", "redacted_thinking", "tool_use"} & {*kinds[:index]}, "must be dropped", FALLBACK)
        require(not blocks or "thinking" not in kinds[-1], "the final block cannot be thinking", THINKING_LAST)
    require(not waiting, f"tool_use without tool_result: {list(waiting)}", CALLS)
    _anthropic_whole(messages)


def _thoughts(system, tools, messages):
    """Each thinking block, with a digest of its text and of all but thinking before it."""
    prefix = hashlib.sha256(json.dumps([system or None, tools or []], sort_keys=True).encode())
    for role, block in _blocks(messages):
        if block["type"] == "thinking":
            yield block, hashlib.sha256(prefix.digest() + block["thinking"].encode()).hexdigest()[:16]
        else:
            bare = {key: value for key, value in block.items() if key != "cache_control" and value is not None}
            prefix.update(json.dumps([role, bare], sort_keys=True).encode())


def sign(system, tools, messages, content):
    """Sign the thinking in a response to this request: each block with its prefix, and with the block before it."""
    before = ""
    for block, digest in _thoughts(system, tools, [*messages, {"role": "assistant", "content": content}]):
        if any(block is own for own in content):
            block["signature"] = f"{digest}.{before}"
        before = digest
    return content


def check_thinking(system, tools, messages):
    before = None
    for block, digest in _thoughts(system, tools, messages):
        signed, _, follows = block["signature"].partition(".")
        require(signed == digest, f"{block} is bound to a different conversation", PREFIX)
        require(before in (None, follows), f"the thinking before {block} was left out or moved", PREFIX)
        before = digest


_HOSTED = ("program", "program_output", "clock_call", "clock_call_output")


def _responses(items):
    waiting, used, ids, programs, answering = {}, set(), set(), set(), False
    for item, after in zip(items, [*items[1:], None], strict=False):
        kind = item.get("type", "message")
        if "id" in item:
            require(item["id"] not in ids, "duplicate item found", ITEM_TWICE)
            ids.add(item["id"])
        if kind == "program":
            programs.add(item["call_id"])
        elif kind == "program_output" or "caller_id" in (item.get("caller") or {}):
            require(item.get("caller", {}).get("caller_id", item["call_id"]) in programs, "no such program", RUNNER)
        if kind in _HOSTED or item.get("execution") == "server" or not (kind.endswith("_output") or "call_id" in item):
            require(not waiting, f"no tool output found for {list(waiting)}", ADJACENT)
        elif kind.endswith("_output"):
            require(item["call_id"] in waiting, "no tool call found for this output", NO_CALL_ITEM)
            require(item.get("caller") == waiting.pop(item["call_id"]), "an output repeats its caller", RUNNER)
            answering = bool(waiting)
        else:
            require(not answering, f"no tool output found for {list(waiting)}", ADJACENT)
            require(0 < len(item["call_id"]) <= 64, "call_id: wrong length", ID_64)
            require(item["call_id"] not in used, "duplicate call_id", CALL_ID_TWICE)
            used.add(item["call_id"])
            waiting[item["call_id"]] = item.get("caller")
        require(item.get("status", "") is not None, "unknown parameter: status", RUNNER)
        require("created_by" not in item, "unknown parameter: created_by", RUNNER)
        if kind == "message":
            _has_substance(item["content"], UNSOURCED)
            wrong = "input_text" if item["role"] == "assistant" else "output_text"
            parts = item["content"] if isinstance(item["content"], list) else []
            source = VOICE if item["role"] == "assistant" else TYPES
            require(all(part["type"] != wrong for part in parts), f"invalid value: {wrong}", source)
        if kind == "reasoning":
            require(item.get("id") or item.get("encrypted_content"), "reasoning needs an id or its content", TYPES)
            led_on = after and after.get("role", "assistant") == "assistant"
            require(led_on, "reasoning was provided without its required following item", RUNNER)
    require(not waiting, f"no tool output found for {list(waiting)}", NO_OUTPUT)


def check_request(context):
    """Every rule, for a context whose thinking `sign` has signed."""
    check(context.dialect, context.messages)
    if context.dialect == "anthropic":
        check_thinking(context.system, context.tools, context.messages)
        prompt = context.system if isinstance(context.system, list) else []
        _cache_marks([*context.tools, *prompt, *(block for _, block in _blocks(context.messages))])
