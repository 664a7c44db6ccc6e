"""Small transcripts in each format, made up for these tests."""

import json

START = 1_780_000_000  # 2026-05-28T20:26:40Z


def when(n):
    return f"2026-05-28T20:{27 + n // 60:02}:{n % 60:02}.000Z"


def seconds(n):
    return START + 20 + n


def jsonl(records):
    return b"".join(json.dumps(r, ensure_ascii=False, separators=(",", ":")).encode() + b"\n" for r in records)


def claude(n, role, content, **more):
    message = {"role": role, "content": content}
    if role == "assistant":
        message |= {"id": more.pop("response", f"msg_{n}"), "model": "claude-x", "usage": {"output_tokens": n}}
    record = {"parentUuid": f"u{n - 1}", "sessionId": "s1", "type": role, "message": message}
    return record | {"uuid": f"u{n}", "timestamp": when(n)} | more


def boundary(n, **details):
    record = {"type": "system", "subtype": "compact_boundary", "sessionId": "s1", "parentUuid": None}
    return record | {"uuid": f"u{n}", "timestamp": when(n), "compactMetadata": {"trigger": "auto"} | details}


def text(words):
    return {"type": "text", "text": words}


def use(call_id, name="Bash", **arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def result(call_id, content, **more):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content} | more


def talk(count, word="message"):
    return [claude(n, "assistant" if n % 2 else "user", [text(f"{word} {n}")]) for n in range(count)]


def codex(n, kind, **payload):
    return {"timestamp": when(n), "type": kind, "payload": payload}


def item(role, words):
    kind = "output_text" if role == "assistant" else "input_text"
    return {"type": "message", "role": role, "content": [{"type": kind, "text": words}]}


def pi(n, role, content, **more):
    message = {"role": role, "content": content} | more
    return {"type": "message", "id": f"e{n}", "parentId": f"e{n - 1}", "timestamp": when(n), "message": message}


def chat_call(call_id, name="lookup", arguments='{"q":"x"}'):
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


CLAUDE = [
    {"type": "summary", "summary": "Counting files", "leafUuid": "u5"},
    claude(0, "user", "How many files are in the café folder? 文件"),
    claude(1, "assistant", [{"type": "thinking", "thinking": "List them.", "signature": "c2ln"}], response="m"),
    claude(2, "assistant", [use("toolu_1", command="ls café")], response="m"),
    claude(3, "user", [result("toolu_1", "a.txt\nb.txt")], toolUseResult={"stdout": "only for the screen"}),
    {"type": "a-record-of-next-year", "sessionId": "s1"},
    claude(4, "assistant", [text("Two."), use("toolu_2", command="wc -l a.txt")]),
]
CODEX = [
    codex(0, "session_meta", id="c1", cwd="/w", base_instructions={"text": "You write code."}),
    codex(1, "response_item", **item("developer", "Ask before deleting.")),
    codex(2, "response_item", **item("user", "How many files are in the café folder? 文件")),
    codex(3, "event_msg", type="user_message", message="How many files?"),
    codex(4, "response_item", type="function_call", name="shell", arguments='{"cmd":"ls"}', call_id="call_1"),
    codex(5, "response_item", type="function_call_output", call_id="call_1", output="a.txt\nb.txt"),
    codex(6, "response_item", **item("assistant", "Two.")),
    codex(7, "response_item", type="custom_tool_call", name="apply_patch", input="***", call_id="call_2"),
]
PI = [
    {"type": "session", "version": 3, "id": "p1", "timestamp": when(0), "cwd": "/w"},
    pi(1, "user", [text("How many files are in the café folder? 文件")]),
    pi(2, "assistant", [{"type": "toolCall", "id": "t1", "name": "bash", "arguments": {"command": "ls"}}]),
    pi(3, "toolResult", [text("a.txt\nb.txt")], toolCallId="t1", toolName="bash", isError=False),
    pi(4, "assistant", [text("Two."), {"type": "toolCall", "id": "t2", "name": "read", "arguments": {}}]),
]
CHAT = [
    {"role": "system", "content": "You count things."},
    {"role": "user", "content": "How many files are in the café folder? 文件"},
    chat_call("c1"),
    {"role": "tool", "tool_call_id": "c1", "content": "a.txt\nb.txt"},
    chat_call("c1", "measure"),
]
TOOLS = [{"type": "function", "function": {"name": "lookup", "parameters": {"type": "object"}}}]

# Each has two calls, and the second is unanswered.
RECORDS = {"claude-code": CLAUDE, "codex": CODEX, "pi": PI, "openai-chat": CHAT}
