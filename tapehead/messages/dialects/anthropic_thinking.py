"""Which of Anthropic's signed thinking may be sent back. spec/sessions.md gives the rule.

A signature binds a block to the system prompt, the tools and the messages that came before it. Blocks may be dropped
from the start of a conversation, but not from its middle.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from tapehead.format import SCRUB_MARKER
from tapehead.messages.dialects.base import ContextMessage, Draft
from tapehead.messages.events import Json
from tapehead.messages.values import json_text

THINKING = ("thinking", "redacted_thinking")


class Thoughts:
    """Follows a request as it is built, and takes out the thinking whose prefix has changed."""

    def __init__(self, entries: Sequence[ContextMessage], draft: Draft) -> None:
        self.newest = draft.settings_seq  # the latest frame that has had a say in the request so far
        self._held: list[tuple[list[Json], Json]] = []  # each block that is valid so far, and the content that has it
        self._entries, self._draft = entries, draft

    @cached_property
    def _marks(self) -> dict[ContextMessage, int]:
        return dict(marks(self._entries, self._draft))

    def admit(self, block: Json, entry: ContextMessage, content: list[Json]) -> bool:
        """Whether a block may be appended to `content`. One that is stale takes all earlier ones with it."""
        if not is_signed(block):
            return False
        event = entry.event
        if (
            event.imported  # bound to a harness's own prompt and tools, which no transcript has
            or self.newest > (entry.seq if event.after is None else event.after)
            or (self._draft.marked and (self._marks[entry] != event.marks or _count(block)))
        ):
            for holder, held in self._held:
                holder[:] = [each for each in holder if each is not held]
            self._held.clear()
            return False
        self._held.append((content, block))
        return True


def is_signed(block: Json) -> bool:
    if block["type"] == "redacted_thinking":
        return bool(block.get("data"))
    # Harnesses that switch providers keep OpenAI's reasoning item, as JSON, in this field.
    signature = block.get("signature")
    return isinstance(signature, str) and signature[:1] not in ("", "{")


def has_thinking(message: Json) -> bool:
    content = message["content"]
    return type(content) is list and any(block["type"] in THINKING for block in content)


def marks(entries: Sequence[ContextMessage], draft: Draft) -> Iterator[tuple[ContextMessage, int]]:
    """For each entry with thinking, how many markers of scrubbing and lost frames lie before that thinking.

    Scrubbing and damage change old frames without adding one, so only such a count shows that they have happened.
    """
    count = _count(draft.system) + _count(draft.tools)
    for entry in entries:
        content = entry.message["content"]
        if has_thinking(entry.message):
            last = max(index for index, block in enumerate(content) if block["type"] in THINKING)
            count += _count([block for block in content[:last] if block["type"] not in THINKING])
            yield entry, count + sum(len(frames) for frames in draft.lost if frames.start < entry.seq)
            count += _count(content[last + 1 :])
        elif not entry.event.unmarked:
            count += _count(content)


def _count(value: Any) -> int:
    return json_text(value).count(SCRUB_MARKER)
