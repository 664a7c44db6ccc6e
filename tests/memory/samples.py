"""Small transcripts in the harnesses' own forms."""

import json
from datetime import UTC, datetime
from pathlib import Path

START = 1_760_000_000


def _stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def user(text, **fields):
    return {"type": "user", "message": {"role": "user", "content": text}, **fields}


def assistant(text):
    return {"type": "assistant", "message": {"role": "assistant", "content": [{"type": "text", "text": text}]}}


def call(id, name, **arguments):
    block = {"type": "tool_use", "id": id, "name": name, "input": arguments}
    return {"type": "assistant", "message": {"role": "assistant", "content": [block]}}


def result(id, text, error=False):
    return user([{"type": "tool_result", "tool_use_id": id, "content": text, "is_error": error}])


def claude(name, *records, session=None, start=START, **fields):
    common = {"sessionId": session or name, "parentUuid": None, "cwd": "/src/shop", **fields}
    return _write(name, [{**common, "timestamp": _stamp(start + n), **record} for n, record in enumerate(records)])


def codex(name, session, *items):
    records = [("session_meta", {"id": session, "cwd": "/src/shop"}), *(("response_item", item) for item in items)]
    return _write(
        name,
        [{"timestamp": _stamp(START + n), "type": type, "payload": body} for n, (type, body) in enumerate(records)],
    )


def _write(name, records):
    path = Path(f"{name}.jsonl").absolute()
    path.write_text("".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records))
    return str(path)
