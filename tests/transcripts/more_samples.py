"""Small transcripts of Gemini CLI, Copilot CLI and Qwen Code. Each asks, calls `ls`, answers and is compacted."""

SESSION = "5e55104e-0000-4000-8000-000000000001"


def when(n):
    return f"2026-03-01T09:30:{n:02}Z"


def gemini(n, kind, content, **more):
    return {"id": f"{n:036}", "timestamp": when(n), "type": kind, "content": content, **more}


def answer(call, **response):
    return {"functionResponse": {"id": call, "name": "ls", "response": response}}


def gemini_set(*messages):
    return {"$set": {"messages": list(messages), "lastUpdated": when(0)}}


def copilot(n, kind, agent=None, **data):
    event = {"type": kind, "data": data, "id": f"e{n}", "timestamp": when(n), "parentId": f"e{n - 1}" if n else None}
    return event | ({"agentId": agent} if agent else {})


def qwen(n, kind, *parts, parent=None, **more):
    record = {"uuid": f"q{n}", "parentUuid": f"q{n - 1 if parent is None else parent}" if n else None}
    record |= {"sessionId": SESSION, "timestamp": when(n), "type": kind, "cwd": "/srv/shop", **more}
    message = {"role": "model" if kind == "assistant" else "user", "parts": list(parts)}
    return record | ({"message": message} if parts else {})


GEMINI_HEADER = {"sessionId": SESSION, "projectHash": "0f", "startTime": when(0), "lastUpdated": when(0)}
_TOKENS = {"tokens": {"input": 40, "output": 4, "cached": 30, "thoughts": 5, "tool": 0, "total": 49}, "model": "m"}
_LS = {"id": "c1", "name": "ls", "args": {"path": "."}}
GEMINI = [
    GEMINI_HEADER,
    gemini(1, "user", [{"text": "What is here?"}]),
    gemini(2, "gemini", "", **_TOKENS),
    gemini(2, "gemini", "", **_TOKENS, toolCalls=[_LS | {"result": [answer("c1", output="a.txt")]}]),
    gemini(3, "user", [answer("c1", output="a.txt")]),
    gemini(4, "gemini", "One file."),
    gemini_set(gemini(5, "user", "<state_snapshot>So far: one file.</state_snapshot>")),
]
_USED = {"inputTokens": 40, "outputTokens": 9, "cacheReadTokens": 30}
COPILOT = [
    copilot(0, "session.start", sessionId=SESSION, context={"cwd": "/srv/shop"}),
    copilot(1, "system.message", role="system", content="Be brief."),
    copilot(2, "user.message", content="What is here?"),
    copilot(
        3,
        "assistant.message",
        model="m",
        outputTokens=6,
        toolRequests=[{"toolCallId": "c1", "name": "ls", "arguments": {"path": "."}}],
    ),
    copilot(4, "tool.execution_complete", toolCallId="c1", success=True, result={"content": "a.txt"}),
    copilot(5, "assistant.message", content="One file.", model="m", outputTokens=3),
    copilot(6, "session.shutdown", modelMetrics={"m": {"usage": _USED}}),
    copilot(7, "session.compaction_complete", success=True, summaryContent="So far: one file."),
]
_COUNTED = {"promptTokenCount": 40, "candidatesTokenCount": 9, "thoughtsTokenCount": 5, "totalTokenCount": 49}
QWEN = [
    qwen(0, "user", {"text": "What is here?"}),
    qwen(1, "system", subtype="ui_telemetry", systemPayload={}),
    qwen(2, "assistant", {"functionCall": _LS}, model="m", usageMetadata=_COUNTED | {"cachedContentTokenCount": 30}),
    qwen(3, "tool_result", answer("c1", output="a.txt")),
    qwen(4, "assistant", {"text": "One file."}),
    qwen(
        5,
        "system",
        subtype="chat_compression",
        systemPayload={"compressedHistory": [{"role": "user", "parts": [{"text": "So far: one file."}]}]},
    ),
]
BY_FORMAT = {"gemini-cli": GEMINI, "copilot-cli": COPILOT, "qwen-code": QWEN}
