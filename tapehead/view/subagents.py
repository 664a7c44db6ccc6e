"""Finds the call that started each subagent."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from tapehead import Reader
from tapehead.messages import CallKey
from tapehead.session import Item, history
from tapehead.transcripts import as_text, skip_damage

_STARTS_AGENT = re.compile(r"^task$|agent|delegate|investigator|generalist", re.IGNORECASE)
_PROMPT_KEYS = ("prompt", "message", "objective", "request", "task", "task_name")
# In a record, in JSON inside a record's text, or in plain words. Codex may name a subagent by a path of tasks.
_AGENT_ID = re.compile(rb'(?:agent_?id|agent_path|task_name)\\?"?: ?\\?"?([\w/-]+)', re.IGNORECASE)
_CLUE_SIZE = 2000


class Start(NamedTuple):
    """A call that may have started a subagent."""

    page: str
    call: CallKey
    prompt: str
    description: str
    agents: set[str]  # the ids that its result's frame names


class Subagent(NamedTuple):
    page: str
    ids: set[str]
    request: str  # its first


class _GeminiCall(msgspec.Struct, rename="camel"):
    id: str = ""
    agent_id: str | None = None


class _GeminiRecord(msgspec.Struct, rename="camel"):
    tool_calls: list[_GeminiCall] = []


def prompt_of(call: Item) -> str | None:
    """What a call tells a subagent to do, or None if its tool starts none."""
    if not isinstance(call.arguments, dict) or not _STARTS_AGENT.search(call.name or ""):
        return None
    return next((clue(text) for key in _PROMPT_KEYS if isinstance(text := call.arguments.get(key), str)), None)


def clue(text: str) -> str:
    """Enough of a request to tell it from others."""
    return text.strip()[:_CLUE_SIZE]


def survey(tape: Reader, page: str) -> tuple[str, list[Start]]:
    """A tape's first request, and the calls with which it may have started subagents."""
    request, notice, starts = "", "", dict[CallKey, Start]()
    for item in history(tape, on_damage=skip_damage):
        request = request or clue(item.typed)
        notice = notice or (clue(item.text) if item.notice else "")
        if item.type == "call" and (prompt := prompt_of(item)) is not None:
            starts[item.key] = Start(page, item.key, prompt, as_text(item.arguments.get("description")), set())
        elif item.type == "result" and item.call and item.format == "gemini-cli":
            if agents := _gemini_agents(tape, item):  # a subagent's tool may have any name
                starts.setdefault(item.call.key, Start(page, item.call.key, "", "", set())).agents.update(agents)
        elif item.type == "result" and item.call and (start := starts.get(item.call.key)):
            start.agents.update(agents_named(tape, item.seq))
    return request or notice, list(starts.values())


def agents_named(tape: Reader, seq: int) -> set[str]:
    """Harnesses keep these ids beside a message as often as in it, so this looks through the whole frame."""
    frames = tape.replay(seq, seq + 1, on_damage=skip_damage)
    return {found.decode() for frame in frames for found in _AGENT_ID.findall(frame.data)}


def _gemini_agents(tape: Reader, result: Item) -> set[str]:
    """One record holds all the calls of a response, each with the id of its own subagent."""
    try:
        calls = msgspec.json.decode(tape[result.seq].data, type=_GeminiRecord).tool_calls
    except (msgspec.DecodeError, UnicodeDecodeError):
        return set()
    return {call.agent_id for call in calls if call.id == result.call_id and call.agent_id}


def match(subagents: Iterable[Subagent], starts: list[Start]) -> Iterator[tuple[Subagent, Start | None]]:
    """Each subagent with the call whose result names it, or else with the first free call that has its request."""
    by_id: dict[str, list[Start]] = {}
    for start in starts:
        for agent in start.agents:
            by_id.setdefault(agent, []).append(start)
    unnamed, taken = [], set()
    for subagent in subagents:
        named = [start for id in subagent.ids for start in by_id.get(id, ()) if start.page != subagent.page]
        if named:  # one frame may hold the results of several calls
            start = next((start for start in named if start.prompt in subagent.request), named[0])
            taken.add((start.page, start.call))
            yield subagent, start
        else:
            unnamed.append(subagent)
    by_prompt: dict[str, deque[Start]] = {}
    for start in starts:
        if start.prompt and (start.page, start.call) not in taken:
            by_prompt.setdefault(start.prompt, deque()).append(start)
    for subagent in unnamed:
        free = by_prompt.get(subagent.request)
        yield subagent, free.popleft() if free and free[0].page != subagent.page else None
