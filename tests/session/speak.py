"""Messages in each dialect, and a way to read a context without knowing its dialect."""

import json

import tapehead

DIALECTS = ["openai", "anthropic", "responses"]


def user(text):
    return {"role": "user", "content": text}


def assistant(dialect, text=None, calls=(), thinking=None):
    """What `add` takes. A call is an id, or (id, name, arguments)."""
    calls = [(call, "work", {"n": 1}) if isinstance(call, str) else call for call in calls]
    if dialect == "openai":
        made = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for id, name, arguments in calls
        ]
        return {"role": "assistant", "content": text, **({"tool_calls": made} if made else {})}
    if dialect == "anthropic":
        blocks = [{"type": "thinking", "thinking": thinking, "signature": f"sig-{thinking}"}] if thinking else []
        blocks += [] if text is None else [{"type": "text", "text": text}]
        blocks += [{"type": "tool_use", "id": id, "name": name, "input": input} for id, name, input in calls]
        return {"role": "assistant", "content": blocks}
    items = [reasoning(thinking)] if thinking else []
    if text is not None or not (calls or thinking):
        items.append({"role": "assistant", "content": text or ""})
    return items + [
        {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(arguments)}
        for id, name, arguments in calls
    ]


def reasoning(name):
    return {"type": "reasoning", "id": f"rs_{name}", "summary": [], "encrypted_content": f"sig-{name}"}


def result(dialect, id, text):
    if dialect == "openai":
        return {"role": "tool", "tool_call_id": id, "content": text}
    if dialect == "anthropic":
        return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": text}]}
    return {"type": "function_call_output", "call_id": id, "output": text}


def outline(messages):
    """Each text as (role, text), call as ("call", id), result as ("result", id, content) and ("thinking",)."""
    lines = []
    for message in messages:
        kind, content = message.get("type", "message"), message.get("content")
        if kind == "reasoning":
            lines.append(("thinking",))
        elif kind.endswith("_output"):
            lines.append(("result", message["call_id"], message.get("output")))
        elif "call_id" in message:
            lines.append(("call", message["call_id"]))
        elif message.get("role") == "tool":
            lines.append(("result", message["tool_call_id"], content))
        elif isinstance(content, str):
            lines.append((message["role"], content))
        else:
            lines += [_block(message["role"], block) for block in content or ()]
        lines += [("call", call["id"]) for call in message.get("tool_calls") or ()]
    return lines


def _block(role, block):
    if block["type"] == "tool_use":
        return ("call", block["id"])
    if block["type"] == "tool_result":
        return ("result", block["tool_use_id"], block.get("content"))
    return ("thinking",) if "thinking" in block["type"] else (role, block.get("text"))


def results(messages):
    return [line[2] for line in outline(messages) if line[0] == "result"]


def states(session):
    return [call.state for call in session.calls()]


def stored(path):
    """Every payload on a tape, joined."""
    with tapehead.open(path) as tape:
        return b"\n".join(tape.payloads(internal=True))
