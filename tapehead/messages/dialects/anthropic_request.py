"""Turns a context's entries into messages that Anthropic accepts."""

import re
from collections.abc import Sequence

from tapehead.format import SCRUB_MARKER
from tapehead.messages.calls import ToolCall, ToolResult
from tapehead.messages.dialects import base
from tapehead.messages.dialects.anthropic_thinking import THINKING, Thoughts, has_thinking
from tapehead.messages.dialects.base import ContextMessage, Draft, without
from tapehead.messages.events import Json
from tapehead.messages.values import is_blank

CACHE_MARKS_MAX = 4

_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
_LEADING = frozenset(THINKING + _SERVER_CALLS)
_NOT_INPUT = (*THINKING, "tool_result")
_NOT_BEFORE_FALLBACK = (*THINKING, "connector_text", "tool_use")
_is_id = re.compile(r"[A-Za-z0-9_-]+").fullmatch


def render(entries: Sequence[ContextMessage], draft: Draft) -> None:
    request = _Request(entries, draft)
    thoughts, replaced = request.thoughts, draft.replaced
    response: list[ContextMessage] = []
    goes_on = False  # the response ends in a block that needs another after it
    edited = -1  # the last replacement of a result, which counts only after the response that it answers
    for entry in entries:
        message = entry.message
        content = message["content"]
        if not entry.results or len(entry.results) != len(content):
            is_assistants = message["role"] == "assistant"
            if response and not (is_assistants and (entry.joined or (goes_on and _continues(response[-1], entry)))):
                request.put_response(response, paused=is_assistants)
            if replaced:
                thoughts.newest = max(thoughts.newest, edited, replaced.get(entry.seq, -1))
            if is_assistants:
                response.append(entry)
                goes_on = type(content) is list and content != [] and content[-1]["type"] in _LEADING
            else:
                request.put_input(entry)
        elif replaced:
            edited = max(edited, replaced.get(entry.seq, -1))
    if response:
        request.put_response(response, paused=True)
    if request.running:
        draft.container = _container(entries)
    _place_system_messages(draft.messages)
    _limit_cache_marks(draft)
    _strip_prefill(draft.messages)


def blocks_of(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def is_signed_summary(block: Json) -> bool:
    return block["type"] == "compaction" and bool(block.get("signature"))


def _container(entries: Sequence[ContextMessage]) -> str | None:
    for entry in reversed(entries):
        if isinstance(container := (entry.event.meta or {}).get("container"), dict):
            return container.get("id")
    return None


def _continues(before: ContextMessage, entry: ContextMessage) -> bool:
    """Whether a message is the rest of one that ends in thinking or in a server's call."""
    if before.calls:
        return False
    if before.message["content"][-1]["type"] in _SERVER_CALLS:
        return True
    return not has_thinking(entry.message) and not (before.event.meta or {}).get("stop_reason")


class _Request:
    def __init__(self, entries: Sequence[ContextMessage], draft: Draft) -> None:
        self.draft = draft
        self.thoughts = Thoughts(entries, draft)
        self.used: set[str] = set()  # the ids of calls, the server's too
        self.running: dict[str, Json] = {}  # the server's calls that have no result yet

    def put_response(self, parts: list[ContextMessage], *, paused: bool) -> None:
        """Put the parts of a response as one message, and its calls' results as the next. Empties `parts`."""
        draft, thoughts, used = self.draft, self.thoughts, self.used
        first = parts[0]
        is_start = not self.running
        content: list[Json] = []
        results: list[Json] = []
        results_seq, answered = None, -1
        for entry in parts:
            given = entry.message["content"]
            calls = iter(entry.calls)
            for block in given if type(given) is list else blocks_of(given):
                kind = block["type"]
                if kind == "text":
                    if block["text"] and not block["text"].isspace():
                        content.append(block)
                elif kind == "tool_use":
                    call = next(calls)
                    call_id = call.id
                    if call_id in used or not _is_id(call_id):
                        call_id = base.usable_id(call, False, used)
                        block = {**block, "id": call_id}
                    used.add(call_id)
                    content.append(self._with_caller(block) if "caller" in block else block)
                    answer = draft.answers.get(call)
                    if answer and call_id == answer.id and not answer.error and type(answer.part.get("content")) is str:
                        result = answer.part  # most results, so without a call
                    else:
                        result = _result_block(call, call_id, answer)
                    results.append({**result, "toolset_name": call.namespace} if call.namespace else result)
                    if answer is not None and (results_seq is None or answer.seq < results_seq):
                        results_seq = answer.seq
                    if call.since > answered:
                        answered = call.since
                elif kind in THINKING:
                    if draft.messages and draft.messages[-1]["role"] == "assistant":
                        _strip_prefill(draft.messages)  # as it was sent when this was thought
                    if thoughts.admit(block, entry, content):
                        content.append(block)
                elif kind == "fallback":
                    self._take_back(content)
                    content.append(block)
                    results, results_seq = [], None
                else:
                    self._put_other(block, content)
            if entry.seq > thoughts.newest:
                thoughts.newest = entry.seq
        if answered > thoughts.newest:
            thoughts.newest = answered
        if content and content[-1]["type"] in _LEADING:
            self._trim(content, paused=paused or bool(results))
        if content:
            if is_start:
                draft.starts.append(first)
            as_text = type(given) is str and len(parts) == 1
            # Not through draft.put, since this runs for every response at each request.
            draft.messages.append({"role": "assistant", "content": given if as_text else content})
            draft.seqs.append(first.seq)
        if results:
            draft.messages.append({"role": "user", "content": results})
            draft.seqs.append(results_seq)
        parts.clear()

    def _with_caller(self, block: Json) -> Json:
        """A call that the server's code made counts as the model's own once that code has left the context."""
        caller = block["caller"]
        known = isinstance(caller, dict) and ("tool_id" not in caller or str(caller["tool_id"]) in self.used)
        return block if known else without(block, "caller")

    def _put_other(self, block: Json, content: list[Json]) -> None:
        kind = block["type"]
        if "caller" in block:
            block = self._with_caller(block)
        if kind in _SERVER_CALLS:
            self.used.add(str(block.get("id")))
            self.running[str(block.get("id"))] = block
        elif kind.endswith("_tool_result"):
            if self.running.pop(str(block.get("tool_use_id")), None) is None:
                return
        elif is_signed_summary(block):  # it must come first, in place of all that it sums up
            for made in (self.draft.messages, self.draft.seqs, self.draft.starts, self.used, self.running, content):
                made.clear()
            if SCRUB_MARKER in str(block.get("content")):  # scrubbing breaks a signature
                block = {"type": "text", "text": block["content"]}
        content.append(block)

    def _take_back(self, content: list[Json]) -> None:
        """Another model took over, and of what the first began only its text and finished work may be sent."""
        content[:] = [
            block
            for block in content
            if block["type"] not in _NOT_BEFORE_FALLBACK and self.running.pop(str(block.get("id")), None) is None
        ]

    def _trim(self, content: list[Json], *, paused: bool) -> None:
        """Drop the end of a response that broke off: thinking that led to nothing, a server's unanswered call."""
        while content and (content[-1]["type"] in THINKING or (content[-1]["type"] in _SERVER_CALLS and not paused)):
            self.running.pop(str(content.pop().get("id")), None)

    def put_input(self, entry: ContextMessage) -> None:
        draft, content = self.draft, entry.message["content"]
        if isinstance(content, list):
            content = [block for block in base.without_blanks(content) if block["type"] not in _NOT_INPUT]
        if not content or (isinstance(content, str) and content.isspace()):
            return
        if entry.seq > self.thoughts.newest:
            self.thoughts.newest = entry.seq
        if self.running:  # input ends the turn, and the server's calls must have their results by then
            draft.put({"role": "assistant", "content": list(map(_server_stand_in, self.running.values()))}, None)
            self.running.clear()
        if entry.results and _follows_own_results(entry, draft):
            draft.messages[-1]["content"].extend(content)
            return
        draft.starts.append(entry)
        draft.put({"role": entry.message["role"], "content": content}, entry.seq)


def _server_stand_in(call: Json) -> Json:
    """The failure that the SDK's types give each of the server's tools.

    Anthropic documents no way to close such a call. github.com/vellum-ai/vellum-assistant/pull/40137 reports that it
    takes this one for a web search, and that a result may stand in a later message than its call.
    """
    named = {"tool_use_id": call.get("id")}
    if call["type"] == "mcp_tool_use":
        return {"type": "mcp_tool_result", **named, "is_error": True, "content": base.MAY_HAVE_RUN}
    name = str(call.get("name"))
    kind = f"{'tool_search' if name.startswith('tool_search') else name}_tool_result"
    return {"type": kind, **named, "content": {"type": f"{kind}_error", "error_code": "unavailable"}}


def _result_block(call: ToolCall, call_id: str, answer: ToolResult | None) -> Json:
    if answer is None:
        return {"type": "tool_result", "tool_use_id": call_id, "content": base.stand_in(call), "is_error": True}
    block = {**answer.part, "tool_use_id": call_id}
    content = block.get("content")
    if isinstance(content, list):
        content = block["content"] = base.result_content(content)
    elif content is None:
        block.pop("content", None)
    if answer.error and isinstance(content, list) and any(each["type"] != "text" for each in content):
        block.pop("is_error", None)  # with this flag, anything but text is refused
        block["content"] = [{"type": "text", "text": "The call failed."}, *content]
    elif answer.error:
        if "status" not in block:
            block["is_error"] = True
        if is_blank(content) if isinstance(content, str) else not content:
            block["content"] = "Error"  # a failure without content is refused
    return block


def _follows_own_results(entry: ContextMessage, draft: Draft) -> bool:
    """Whether the draft ends in a message of results that holds one of this entry's."""
    if len(draft.messages) < 2 or draft.messages[-1]["role"] != "user":
        return False
    asked = draft.messages[-2]["content"]
    ids = [block["id"] for block in blocks_of(asked) if block["type"] == "tool_use"]
    first = draft.seqs[-2]
    return bool(ids) and any(r.call and first is not None and r.call.seq >= first for r in entry.results)


def _place_system_messages(messages: list[Json]) -> None:
    """A system message may stand only between the user and the assistant. Elsewhere it goes as the user's."""
    for index in [index for index, message in enumerate(messages) if message["role"] == "system"]:
        after_user = index > 0 and messages[index - 1]["role"] == "user"
        if not after_user or (index + 1 < len(messages) and messages[index + 1]["role"] != "assistant"):
            messages[index]["role"] = "user"


def _limit_cache_marks(draft: Draft) -> None:
    """A program that marks each newest message would pass the limit, since the older marks stay on the tape."""
    marked = [
        (content, block)
        for message in draft.messages
        if type(content := message["content"]) is list
        for block in content
        if block.get("cache_control")
    ]
    settings = [*draft.tools, *(draft.system if isinstance(draft.system, list) else ())]
    room = CACHE_MARKS_MAX - sum(isinstance(each, dict) and bool(each.get("cache_control")) for each in settings)
    for content, block in marked[: max(0, len(marked) - max(0, room))]:
        content[next(i for i, each in enumerate(content) if each is block)] = without(block, "cache_control")


def _strip_prefill(messages: list[Json]) -> None:
    """The provider goes on from a last message of the assistant, and refuses one that ends in white space."""
    if not messages or messages[-1]["role"] != "assistant":
        return
    content = messages[-1]["content"]
    if isinstance(content, str):
        messages[-1]["content"] = content.rstrip()
    elif content[-1]["type"] == "text" and content[-1]["text"][-1].isspace():
        content[-1] = {**content[-1], "text": content[-1]["text"].rstrip()}
