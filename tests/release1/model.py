"""A model on loopback for the official clients. It answers with the fruits that the request names."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def _chat(text):
    choice = {"index": 0, "finish_reason": "stop"}
    message = {"role": "assistant", "content": text}
    common = {"id": "chatcmpl-1", "created": 1, "model": "m"}
    whole = common | {"object": "chat.completion", "choices": [choice | {"message": message}]}
    return whole, [common | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}]


def _responses(text):
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"id": "msg_1", "type": "message", "role": "assistant", "status": "completed", "content": [part]}
    whole = {"id": "resp_1", "object": "response", "status": "completed", "output": [item]}
    return whole, [{"type": "response.completed", "sequence_number": 0, "response": whole}]


def _messages(text):
    usage, stop = {"input_tokens": 1, "output_tokens": 1}, {"stop_reason": "end_turn"}
    empty = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    return empty | stop | {"content": [{"type": "text", "text": text}]}, [
        {"type": "message_start", "message": empty},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        request = self.rfile.read(int(self.headers["content-length"])).decode()
        reply = _chat if "/chat/" in self.path else _responses if "/responses" in self.path else _messages
        whole, events = reply(" ".join(fruit for fruit in ("quince", "medlar") if fruit in request) or "none")
        if json.loads(request).get("stream"):
            kind = "text/event-stream"
            body = "".join(f"event: {event.get('type', '')}\ndata: {json.dumps(event)}\n\n" for event in events)
        else:
            kind, body = "application/json", json.dumps(whole)
        self.send_response(200)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(body.encode())


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
