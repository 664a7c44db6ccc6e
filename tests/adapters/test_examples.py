"""Each example runs twice, against a model on this machine, and the second run knows of the first."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def anthropic_reply(text, n):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{n}", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    events = [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]
    return "text/event-stream", "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)


def openai_reply(text, n):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    item = {"id": f"msg_{n}", "type": "message", "role": "assistant", "status": "completed", "content": content}
    return "application/json", json.dumps({"id": f"resp_{n}", "status": "completed", "output": [item]})


class Model(BaseHTTPRequestHandler):
    """Answers with the fruits that it was told of."""

    def log_message(self, *args):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        said = json.dumps(body.get("messages") or body.get("input"))
        fruits = [fruit for fruit in ("quince", "medlar") if fruit in said]
        reply = openai_reply if "responses" in self.path else anthropic_reply
        content_type, text = reply(" ".join(fruits), len(fruits))
        self.send_response(200)
        self.send_header("content-type", content_type)
        self.end_headers()
        self.wfile.write(text.encode())


@pytest.fixture
def run(tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    env = {
        "PATH": os.defpath,
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "OPENAI_BASE_URL": url,
        "OPENAI_API_KEY": "dummy",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "LANGSMITH_TRACING": "false",
        # Whatever else a client tries to reach is refused here.
        "HTTPS_PROXY": url,
        "HTTP_PROXY": url,
        "NO_PROXY": "127.0.0.1",
    }
    (tmp_path / "work").mkdir()

    def example(name, word):
        home = tmp_path / word  # a new one each time, so that only the tape remembers
        home.mkdir()
        command = [sys.executable, EXAMPLES / name, word]
        done = subprocess.run(
            command, cwd=tmp_path / "work", env={**env, "HOME": str(home)}, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    yield example
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("package", "name", "answers"),
    [
        ("claude_agent_sdk", "claude_agent_store.py", ["quince", "quince medlar"]),
        ("agents", "openai_agents_session.py", ["quince", "quince medlar"]),
        ("langgraph", "langgraph_saver.py", [f"That is message {n} of this thread." for n in (1, 3)]),
    ],
)
def test_the_second_run_goes_on_from_the_first(run, package, name, answers):
    pytest.importorskip(package)
    assert [run(name, word) for word in ("quince", "medlar")] == answers
