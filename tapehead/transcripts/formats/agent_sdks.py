"""The tapes of the adapters for the Claude Agent SDK and the OpenAI Agents SDK. spec/adapters.md has the frames."""

from collections.abc import Iterable, Iterator
from typing import Any

from tapehead import Reader
from tapehead.messages import Compaction, Event, Json, Message, Rewind
from tapehead.transcripts import parts
from tapehead.transcripts.formats.base import Format, Link, SessionInfo, Usage
from tapehead.transcripts.formats.claude_code import ClaudeCode
from tapehead.transcripts.records import as_dict, as_text


class ClaudeAgent(ClaudeCode):
    """Its entries are Claude Code's records, and those of subagents lie on the same tape."""

    name = "claude-agent"
    link_keys: Any = None

    def link(self, record: Json) -> Link | None:
        return Link(subagent=True) if "subpath" in record else super().link(record)

    def line_events(self, found: list[Json], role: str, tape: Reader, seq: int) -> list[Event]:
        if role != "subentry":
            return super().line_events(found, role, tape, seq)
        entries = [as_dict(record.get("entry")) for record in found]
        messages: list[Event] = []
        for event in super().line_events(entries, role, tape, seq):
            if isinstance(event, Message):
                event.notice = event.message["role"] == "user"  # its requests come from the agent
                messages.append(event)
        return messages

    def session(self, record: Json, key: str) -> SessionInfo:
        return SessionInfo(key.partition("/")[2], False, as_text(record.get("cwd")), as_text(record.get("gitBranch")))

    def usages(self, records: Iterable[Json]) -> Iterator[Usage]:
        return super().usages(as_dict(record.get("entry", record)) for record in records)


class OpenAIAgents(Format):
    name = "openai-agents"
    dialect = "responses"

    def line_events(self, found: list[Json], role: str, tape: Reader, seq: int) -> list[Event]:
        if role != "cut":
            return [Message(self.dialect, record) for record in found]
        start = found[0].get("from") if found else None
        if type(start) is not int or not 0 <= start < seq:
            return []
        # Only a compaction removes several items at once. Popping removes one.
        before = tape.replay(max(0, seq - 1), seq, kinds=parts.AGENTS_CUT, on_damage=parts.skip_damage)
        is_compaction = start == 0 and seq > 1 and next(before, None) is None
        return [Compaction(self.dialect) if is_compaction else Rewind(start - 1, self.dialect)]
