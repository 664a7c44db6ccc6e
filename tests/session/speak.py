"""Messages in each dialect, and a way to read a context without knowing its dialect."""

import json

import tapehead
from tests.messages import rules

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


def reply_to(context, name, text="Done.", calls=(), server=None, *, cut=False):
    """A provider's whole response to a request, with its thinking signed.

    `server` adds the provider's own tool: "finished", "paused", "beside" the calls, or "code" that makes them.
    """
    calls = [] if server == "paused" else calls
    made = assistant(context.dialect, text, calls, name)
    if context.dialect == "openai":
        finish = "length" if cut else "tool_calls" if calls else "stop"
        return {"object": "chat.completion", "choices": [{"message": made, "finish_reason": finish}]}
    if context.dialect == "responses":
        if server == "code":
            made.insert(2, {"type": "program", "id": f"p_{name}", "call_id": name, "code": "", "fingerprint": "f"})
            made[3:] = [call | {"caller": {"type": "program", "caller_id": name}} for call in made[3:]]
        elif server:
            made.insert(1, {"type": "web_search_call", "id": f"ws_{name}", "status": "completed"})
        details = {"incomplete_details": {"reason": "max_output_tokens"}} if cut else {}
        return {"object": "response", "output": made, "status": "incomplete" if cut else "completed", **details}
    blocks = [
        block for message in context.messages if isinstance(message["content"], list) for block in message["content"]
    ]
    finished = {block.get("tool_use_id") for block in blocks}
    running = [block for block in blocks if block["type"] == "server_tool_use" and block["id"] not in finished]
    content = made["content"]
    tool = "code_execution" if server == "code" else "web_search"
    use = {"type": "server_tool_use", "id": f"srv_{name}", "name": tool, "input": {}}
    again = {"type": "thinking", "thinking": f"{name} again"}
    if server == "code":
        content[2:] = [
            call | {"caller": {"type": "code_execution_20260120", "tool_id": use["id"]}} for call in content[2:]
        ]
    if server:
        content[1:1] = {"finished": [use, _served(use), again], "beside": [use, again]}.get(server, [])
        content[2:2] = [use] if server in ("code", "paused") else []
    content[:0] = map(_served, running)
    rules.sign(context.system, context.tools, context.messages, content)
    stop = "max_tokens" if cut else "pause_turn" if server == "paused" else "tool_use" if calls else "end_turn"
    return {"type": "message", "role": "assistant", "content": content, "stop_reason": stop}


def _served(use):
    ran = {"type": "code_execution_result", "stdout": "", "stderr": "", "return_code": 0, "content": []}
    content = [] if use["name"] == "web_search" else ran
    return {"type": f"{use['name']}_tool_result", "tool_use_id": use["id"], "content": content}


def thoughts(messages):
    blocks = [block for message in messages if isinstance(message["content"], list) for block in message["content"]]
    return [block["thinking"] for block in blocks if block["type"] == "thinking"]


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
        elif kind in ("program", "program_output", "web_search_call"):
            lines.append((kind,))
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
