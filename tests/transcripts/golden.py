"""The golden tapes of imports. `python -m tests.transcripts.golden` writes the missing ones and changes no other."""

import base64
import io
import json
from pathlib import Path
from unittest import mock

import tapehead
from tapehead.session import Session
from tapehead.transcripts import export, import_file
from tests.transcripts import more_samples, samples
from tests.transcripts.samples import CHAT, TOOLS, boundary, claude, codex, item, jsonl

FOLDER = Path(__file__).resolve().parents[2] / "spec" / "golden" / "imports"

_CLAUDE = [*samples.CLAUDE, boundary(5), claude(6, "user", "So far: two files.", isCompactSummary=True)]
_CODEX = [*samples.CODEX, codex(8, "compacted", message="", replacement_history=[item("user", "Count on.")])]
_PI = [*samples.PI, {"type": "compaction", "id": "e5", "summary": "Two files.", "firstKeptEntryId": "e4"}]
_REQUEST = {"messages": CHAT[:4], "tools": TOOLS}


def _growing(records):
    """A file that is imported each time a record is there and its newline is not."""
    return [jsonl(records[: count + 1])[:-1] for count in range(len(records))]


def _document(value):
    return json.dumps(value, indent=1, ensure_ascii=False).encode()


# Each tape, with the versions of the source that are imported to it in turn.
VERSIONS = {
    "jsonl": [b'\xef\xbb\xbf{"a":1}\r\n\r\nnot json\r\n\0\0\0\n\xff\n{"b":2}'],
    "jsonl-utf-16": [b"", '{"a":"é"}\r\n'.encode("utf-16") + b"{"],
    "rewritten": [jsonl(samples.CLAUDE), jsonl(samples.CLAUDE[:2] + samples.CLAUDE[3:])],
    "line-ends": [jsonl(samples.PI), jsonl(samples.PI).replace(b"\n", b"\r\n", 2)],
    "unfinished": [jsonl(samples.PI)[:-30], jsonl(samples.PI)],
    "openai-chat": [jsonl([*CHAT, _REQUEST])],
    "openai-chat-growing": _growing([*CHAT[:2], _REQUEST]),
    "openai-chat-document": [_document([_REQUEST, {"tools": TOOLS, "messages": CHAT}])],
    "openai-chat-mixed": [_document([_REQUEST, CHAT[1]])],
}
for _name, _records in ({"claude-code": _CLAUDE, "codex": _CODEX, "pi": _PI} | more_samples.BY_FORMAT).items():
    VERSIONS[_name] = [jsonl(_records)]
    VERSIONS[f"{_name}-growing"] = _growing(_records)
    VERSIONS[f"{_name}-list"] = [_document([*_records, _records[1]])]


def write(path, versions):
    for data in versions:
        # From standard input, so that no label holds a path.
        with mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(data))):
            import_file("-", path)


def _spelled(data):
    try:
        return {"text": data.decode()}
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}


def contents(path):
    with tapehead.open(path) as tape:
        frames = [{"kind": f.kind, "time": f.time} | _spelled(f.data) for f in tape.replay(internal=True)]
        found = {"meta": tape.label.meta, "frames": frames, "export": _spelled(b"".join(export(tape)))}
    if path.stem.startswith("jsonl"):
        return found
    with Session(path, readonly=True) as session:
        context = session.context()
        calls = [[call.id, call.name, call.seq, call.result_seq, call.state] for call in session.calls()]
    # The words of a stand-in are no part of the format.
    messages = [
        message if seq is not None else None for message, seq in zip(context.messages, context.seqs, strict=True)
    ]
    request = {"system": context.system, "tools": context.tools, "messages": messages, "seqs": context.seqs}
    return found | {"context": request, "calls": calls}


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, versions in VERSIONS.items():
        if not (target := FOLDER / f"{name}.tape").exists():
            write(target, versions)
            target.with_suffix(".json").write_text(json.dumps(contents(target), indent=1) + "\n")
