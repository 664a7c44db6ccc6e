"""The formats that this process knows. To add one, write its file and register it at the end of this one."""

import re

from tapehead.messages import DIALECTS
from tapehead.transcripts import parts
from tapehead.transcripts.formats.agent_sdks import ClaudeAgent, OpenAIAgents
from tapehead.transcripts.formats.base import Format, Hooks
from tapehead.transcripts.formats.claude_code import ClaudeCode
from tapehead.transcripts.formats.codex import Codex
from tapehead.transcripts.formats.copilot_cli import CopilotCli
from tapehead.transcripts.formats.gemini_cli import GeminiCli
from tapehead.transcripts.formats.langgraph import LangGraph
from tapehead.transcripts.formats.openai_chat import OpenAIChat
from tapehead.transcripts.formats.pi import Pi
from tapehead.transcripts.formats.qwen_code import QwenCode

GENERAL = Format()
CHAT = OpenAIChat()
REGISTERED: dict[str, Format] = {}
_ADAPTERS = {format.name: format for format in (ClaudeAgent(), OpenAIAgents(), LangGraph())}  # read, never imported
FORMATS = [GENERAL.name]  # every name that an import takes


def register(format: Format) -> None:
    """From now on, this process detects, imports and reads the format."""
    if format.name in (*FORMATS, *_ADAPTERS, "raw") or not re.fullmatch("[a-z0-9-]+", format.name):
        raise ValueError(f"a format needs a new name of lowercase letters, digits and hyphens, not {format.name!r}")
    if format.dialect not in DIALECTS:
        raise ValueError(f"a format's dialect must be one of {', '.join(DIALECTS)}, not {format.dialect!r}")
    parts.add_kinds(format.name, format.roles, linked=type(format).link is not Format.link)
    REGISTERED[format.name] = format
    FORMATS.insert(-1, format.name)


def format_named(name: str) -> Format:
    """The format of this name, or else the general reading."""
    return REGISTERED.get(name) or _ADAPTERS.get(name, GENERAL)


def format_of(kind: str) -> Format:
    """The format that reads frames of this kind. Those that no harness wrote get the general reading."""
    return format_named(part.format) if (part := parts.part_of(kind)) else GENERAL


def harnesses() -> dict[str, Hooks]:
    """The hook settings of each harness that can run the hook."""
    return {name: format.hooks for name, format in REGISTERED.items() if format.hooks}


register(ClaudeCode())
register(Codex())
register(Pi())
register(GeminiCli())
register(CopilotCli())
register(QwenCode())  # after Claude Code, whose records look like its own
register(CHAT)
parts.add_adapter_kinds(ClaudeAgent.name, ("entry", "subentry", "delete"), linked=("entry", "subentry"))
parts.add_adapter_kinds(OpenAIAgents.name, ("item", "cut"), linked=())
parts.add_adapter_kinds(LangGraph.name, ("checkpoint", "writes", "remove", "value", "list"), linked=("checkpoint",))
