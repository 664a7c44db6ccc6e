"""A scripted model on loopback, for Anthropic's Messages API and the Responses API."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

SUMMARY = "A summary of the work so far."


@dataclass
class Reply:
    text: str
    calls: list = field(default_factory=list)  # of (name, arguments). Text arguments are for a custom tool
    tokens: int = 10  # of input, as reported
    status: int = 200
    to: str = ""  # it waits for a request whose last messages hold this


class Model(ThreadingHTTPServer):
    """Gives the replies in `script` in turn, and then "Done.". `requests` has the bodies that came with tools."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.requests, self.numbers = [], [], count(1)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def reply(self, body):
        messages = body.get("input") or body["messages"]
        if not body.get("tools") and not any(each.get("tools") for each in messages):
            return Reply(SUMMARY)  # a side request, such as for a title
        self.requests.append(body)
        last = json.dumps(messages[-3:])
        if (reply := next((reply for reply in self.script if reply.to in last), None)) is None:
            return Reply("Done.")
        self.script.remove(reply)
        return reply

    def handle_error(self, request, address):
        """Harnesses are killed on purpose."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if "count_tokens" in self.path:
            return self._send(200, "application/json", '{"input_tokens": 10}')
        reply = self.server.reply(body)
        if reply.status != 200:
            error = {"type": "error", "error": {"type": "invalid_request_error", "message": reply.text}}
            return self._send(reply.status, "application/json", json.dumps(error))
        events = (_responses if "input" in body else _anthropic)(reply, next(self.server.numbers), body["model"])
        text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return self._send(200, "text/event-stream", text)

    def _send(self, status, content_type, text):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.end_headers()
        self.wfile.write(text.encode())


def _anthropic(reply, n, model):
    usage = {"input_tokens": reply.tokens, "output_tokens": 7}
    message = {"id": f"msg_{n}", "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage}
    yield {"type": "message_start", "message": message}
    blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text})]
    for index, (name, arguments) in enumerate(reply.calls):
        block = {"type": "tool_use", "id": f"toolu_{n}_{index}", "name": name, "input": {}}
        blocks.append((block, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}))
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if reply.calls else "end_turn"}, "usage": usage}
    yield {"type": "message_stop"}


def _responses(reply, n, model):
    yield {"type": "response.created", "response": {"id": f"resp_{n}"}}
    content = [{"type": "output_text", "text": reply.text}]
    items = [{"type": "message", "id": f"msg_{n}", "role": "assistant", "content": content}]
    for index, (name, arguments) in enumerate(reply.calls):
        namespace, _, name = name.rpartition(".")
        call = {"call_id": f"call_{n}_{index}", "name": name} | ({"namespace": namespace} if namespace else {})
        if isinstance(arguments, str):
            items.append(call | {"type": "custom_tool_call", "input": arguments})
        else:
            items.append(call | {"type": "function_call", "arguments": json.dumps(arguments)})
    for item in items:
        yield {"type": "response.output_item.done", "item": item}
    usage = {"input_tokens": reply.tokens, "output_tokens": 7, "total_tokens": reply.tokens + 7}
    yield {"type": "response.completed", "response": {"id": f"resp_{n}", "usage": usage}}
