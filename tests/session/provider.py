"""A provider on loopback. It speaks the three wire formats, streaming and not, and refuses what they refuse."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.messages import rules
from tests.session.speak import outline

_DIALECT_OF_PATH = {"/v1/chat/completions": "openai", "/v1/responses": "responses", "/v1/messages": "anthropic"}


@dataclass
class Reply:
    text: str
    calls: list = field(default_factory=list)  # of (id, name, arguments)
    cut_short: bool = False  # by the token limit, inside the last call
    stop: str | None = None  # a stop reason in place of the usual one
    container: str | None = None  # Anthropic's code in this container makes the calls
    drop_after: int | None = None  # end the stream after so many events


class Provider(ThreadingHTTPServer):
    """`script(outline)` gives the Reply to a request. `refusals` and `requests` keep what it saw."""

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.requests, self.refusals = script, [], []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """Clients are killed mid-request on purpose."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        dialect = _DIALECT_OF_PATH[self.path]
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        messages = body["input" if dialect == "responses" else "messages"]
        self.server.requests.append(body)
        try:
            rules.require(messages, "at least one message is required", rules.NO_MESSAGE)
            rules.require(body.get("tools") != [], "tools: empty array", rules.NO_TOOLS)
            rules.check_types(dialect, messages)
            rules.check(dialect, messages)
            _check_thinking(dialect, body, messages)
        except rules.Refused as why:
            self.server.refusals.append(str(why))
            error = {"type": "error", "error": {"type": "invalid_request_error", "message": str(why)}}
            return self._send(400, "application/json", json.dumps(error))
        reply = self.server.script(outline(messages))
        whole, events = _FORMATS[dialect](reply, len(self.server.requests), body)
        if not body.get("stream"):
            return self._send(200, "application/json", json.dumps(whole))
        lines = [
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
            for event in events
        ]
        lines += ["data: [DONE]\n\n"] if dialect == "openai" else []
        return self._send(200, "text/event-stream", "".join(lines[: reply.drop_after]))

    def _send(self, status, content_type, text):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.end_headers()
        self.wfile.write(text.encode())


def _check_thinking(dialect, body, messages):
    """Each reply began with signed thinking or reasoning, which must come back unchanged."""
    if dialect == "anthropic":
        rules.check_thinking(body.get("system"), body.get("tools"), messages)
    for before, message in zip([{}, *messages], messages, strict=False):
        if dialect == "responses" and message.get("id", "").startswith("msg_"):
            sealed = before.get("encrypted_content") == f"sealed-{message['id'].removeprefix('msg_')}"
            rules.require(sealed, "message without its reasoning item", rules.REASONING_MISSING)


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _chat(reply, n, request):
    calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for id, name, arguments in reply.calls
    ]
    if reply.cut_short:
        calls[-1]["function"]["arguments"] = calls[-1]["function"]["arguments"][:-3]
    finish = reply.stop or ("length" if reply.cut_short else "tool_calls" if calls else "stop")
    common = {"id": f"chatcmpl-{n}", "created": 1, "model": "m"}
    usage = {"prompt_tokens": 3, "completion_tokens": 7, "total_tokens": 10}
    message = {"role": "assistant", "content": reply.text, "refusal": None, "annotations": []}
    message |= {"tool_calls": calls} if calls else {}
    choice = {"index": 0, "message": message, "finish_reason": finish, "logprobs": None}
    deltas = [{"role": "assistant", "content": ""}, *({"content": half} for half in _halves(reply.text))]
    for index, call in enumerate(calls):
        first, second = _halves(call["function"]["arguments"])
        deltas.append({"tool_calls": [{**call, "index": index, "function": call["function"] | {"arguments": first}}]})
        deltas.append({"tool_calls": [{"index": index, "function": {"arguments": second}}]})
    chunk = common | {"object": "chat.completion.chunk"}
    events = [chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    events.append(chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    events.append(chunk | {"choices": [], "usage": usage})
    return common | {"object": "chat.completion", "choices": [choice], "usage": usage}, events


def _responses(reply, n, request):
    text = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}
    output = [
        {"type": "reasoning", "id": f"rs_{n}", "summary": [], "encrypted_content": f"sealed-{n}", "status": None},
        {"type": "message", "id": f"msg_{n}", "role": "assistant", "status": "completed", "content": [text]},
    ]
    for id, name, arguments in reply.calls:
        call = {"type": "function_call", "id": f"fc_{n}_{id}", "call_id": id, "name": name, "status": "completed"}
        output.append(call | {"arguments": json.dumps(arguments)})
    status = "incomplete" if reply.cut_short else "completed"
    output[-1]["status"] = status
    last_event, status = f"response.{'incomplete' if reply.stop else status}", reply.stop or status
    whole = {"id": f"resp_{n}", "object": "response", "created_at": 1, "model": "m", "status": status}
    whole |= {"output": output, "error": None, "instructions": "echoed", "tools": [], "tool_choice": "auto"}
    whole |= {"parallel_tool_calls": True, "usage": {"input_tokens": 3, "output_tokens": 7, "total_tokens": 10}}
    events = [{"type": "response.created", "response": whole | {"status": "in_progress", "output": []}}]
    place = {"item_id": f"msg_{n}", "output_index": 1, "content_index": 0, "logprobs": []}
    events += [{"type": "response.output_text.delta", "delta": half, **place} for half in _halves(reply.text)]
    events += [{"type": "response.output_item.done", "output_index": i, "item": it} for i, it in enumerate(output)]
    events.append({"type": last_event, "response": whole})
    return whole, [event | {"sequence_number": i} for i, event in enumerate(events)]


def _anthropic(reply, n, request):
    thought = f"thought {n}"
    content = [
        {"type": "thinking", "thinking": thought},
        {"type": "text", "text": reply.text, "citations": None},
        *({"type": "tool_use", "id": id, "name": name, "input": input} for id, name, input in reply.calls),
    ]
    rules.sign(request.get("system"), request.get("tools"), request["messages"], content)
    stop = {
        "stop_reason": reply.stop or ("max_tokens" if reply.cut_short else "tool_use" if reply.calls else "end_turn")
    }
    if reply.container:
        stop["container"] = {"id": reply.container, "expires_at": "2030-01-01T00:00:00Z"}
        for block in content[2:]:
            block["caller"] = {"type": "code_execution_20260120", "tool_id": f"srv_{n}"}
        content.insert(2, {"type": "server_tool_use", "id": f"srv_{n}", "name": "code_execution", "input": {}})
    start = {"id": f"msg_{n}", "type": "message", "role": "assistant", "model": "m", "stop_sequence": None}
    start |= {"content": [], "stop_reason": None, "usage": {"input_tokens": 3, "output_tokens": 7}}
    events = [{"type": "message_start", "message": start}]
    for index, block in enumerate(content):
        if block["type"] == "thinking":
            empty = {"thinking": "", "signature": ""}
            deltas = [{"type": f"{key}_delta", key: block[key]} for key in empty]
        elif block["type"] == "text":
            empty, deltas = ({"text": ""}, [{"type": "text_delta", "text": half} for half in _halves(reply.text)])
        else:
            halves = _halves(json.dumps(block["input"]))
            empty, deltas = ({"input": {}}, [{"type": "input_json_delta", "partial_json": half} for half in halves])
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events += [{"type": "message_delta", "delta": stop, "usage": {"output_tokens": 7}}, {"type": "message_stop"}]
    return start | {"content": content} | stop, events


_FORMATS = {"openai": _chat, "responses": _responses, "anthropic": _anthropic}
