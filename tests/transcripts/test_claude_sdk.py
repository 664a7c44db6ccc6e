"""The prompts in real Claude Code contexts, against those that the Claude Agent SDK reads from the same files."""

import json
import shutil
import uuid

import pytest

from tapehead.session import Session, describe_context
from tapehead.transcripts import format_named, import_file

sdk = pytest.importorskip("claude_agent_sdk")
typed = format_named("claude-code").typed

# An old release hung a local command on an earlier parent. The SDK then loses the turns between, and we do not.
HUNG_ON_AN_EARLIER_PARENT = "71c9afe9"


def prompts_in(contents):
    blocks = (block for each in contents for block in ([{"text": each}] if isinstance(each, str) else each))
    return [text for block in blocks if (text := typed(block.get("text", "")))]


def test_the_prompts_are_the_sdks_and_those_typed_during_a_call(transcripts, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    (project := tmp_path / "projects" / "any").mkdir(parents=True)
    compared = 0
    for source in sorted((transcripts / "claude-code").glob("*.jsonl")):
        if source.name.startswith("agent-"):  # the SDK reads no subagent's file as a session
            continue
        shutil.copy(source, project / f"{(name := uuid.uuid4())}.jsonl")
        messages = sdk.get_session_messages(str(name))
        theirs = prompts_in(each.message["content"] for each in messages if each.type == "user")
        records = list(map(json.loads, source.read_bytes().splitlines()))
        queued = [each["attachment"] for each in records if each.get("attachment", {}).get("type") == "queued_command"]
        during_a_call = prompts_in(each["prompt"] for each in queued)
        # The context has the harness's own messages too, and the SDK leaves them out.
        notices = prompts_in(each["message"]["content"] for each in records if each.get("isMeta") and "message" in each)
        with Session(import_file(source, tmp_path / f"{source.stem}.tape").tape, readonly=True) as session:
            items = [item for seq, each in describe_context(session.context()) if seq is not None for item in each]
        ours = prompts_in(item.text for item in items if (item.type, item.role) == ("message", "user"))
        ours = [text for text in ours if text in theirs or text not in during_a_call + notices]
        if source.name.startswith(HUNG_ON_AN_EARLIER_PARENT):
            assert set(theirs) < set(ours)
        else:
            assert ours == theirs, source.name
        compared += len(theirs)
    assert compared
