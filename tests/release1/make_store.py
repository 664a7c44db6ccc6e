"""How store/ and answers.json were made. Only release 1 (commit 3190762) may write them, so they are never made again.

It ran as `python -m tests.release1.make_store` on release 1, in a folder that held only these tests.
"""

import asyncio
import gzip
import json
import os
import re
import shutil
from pathlib import Path

import tapehead
from tapehead.interop.claude_agent import TapeSessionStore
from tapehead.interop.openai_agents import TapeSession
from tapehead.interop.scrub import scrub
from tapehead.interop.transcripts import import_file
from tapehead.memory import Memory
from tapehead.session import Session
from tests.release1 import answers

HERE = Path(__file__).resolve().parent
SCRATCH = Path("/tmp/shop")  # an import records its source's absolute path
START = 1_772_357_400  # 2026-03-01T09:30:00Z
CLAUDE_ID = "5d1c2f0e-7b3a-4e19-8c44-2a9f6d0b7e31"


def fill(tape):
    for n in range(8):
        tape.append_json({"step": n, "log": f"test {n} " + ("Timeout" if n == 5 else "passed")}, time=START + n)
    tape.append_json({"z": "café 文件", "a": [2**70, 0.5, None]}, kind="note", time=START + 8.25)
    tape.append(b"\xff\x00binary", kind="blob", time=START + 9)
    tape.extend([b"plain\ntext", b""], kind="step", time=START + 10)
    with tape.batch() as batch:
        batch.append(b"call", kind="tool", time=START + 11)
        batch.append_json({"ok": True}, kind="tool", time=START + 11)


def flip(path, text):
    data = bytearray(Path(path).read_bytes())
    data[data.index(text)] ^= 1
    Path(path).write_bytes(data)


def plain_tapes():
    for name, compression in (("zstd", "zstd"), ("raw", None)):
        options = {"compression": compression, "segment_size": 200, "meta": {"agent": "builder"}}
        with tapehead.open(f"plain/{name}.tape", "x", **options) as tape:
            fill(tape)
    with tapehead.open("plain/torn.tape", "x", compression=None) as tape:
        fill(tape)
        shutil.copy(tape.path, "plain/unclosed.tape")
        tape.append(b"cut short by a crash", time=START + 12)
        end = tape.size
    os.truncate("plain/torn.tape", end - 5)
    shutil.copy("plain/torn.tape", "plain/repaired.tape")
    with tapehead.open("plain/repaired.tape", "a") as tape:
        tape.append(b"after the repair", time=START + 13)
    shutil.copy("plain/raw.tape", "plain/damaged.tape")
    flip("plain/damaged.tape", b"test 1 ")
    shutil.copy("plain/unclosed.tape", "plain/rotten-end.tape")
    flip("plain/rotten-end.tape", b"binary")
    tapehead.salvage("plain/damaged.tape", "plain/salvaged.tape")
    shutil.copy("plain/zstd.tape", "plain/scrubbed.tape")
    scrub("plain/scrubbed.tape", ["café"])
    for key in ("user/42", "Ünï"):
        with tapehead.Store("keyed").open(key, "a") as tape:
            tape.append(key.encode())


def calling(dialect, id, name, **arguments):
    if dialect == "anthropic":
        return {"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": name, "input": arguments}]}
    function = {"name": name, "arguments": json.dumps(arguments)}
    if dialect == "responses":
        return {"type": "function_call", "call_id": id} | function
    return {"role": "assistant", "content": None, "tool_calls": [{"id": id, "type": "function", "function": function}]}


def said(role, text):
    return {"role": role, "content": text}


def sessions():
    tools = {
        "openai": {"type": "function", "function": {"name": "deploy", "parameters": {"type": "object"}}},
        "responses": {"type": "function", "name": "deploy", "parameters": {"type": "object"}},
        "anthropic": {"name": "deploy", "input_schema": {"type": "object"}},
    }
    for dialect, tool in tools.items():
        with Session(f"sessions/{dialect}.tape", dialect=dialect) as s:
            s.configure(system="Be brief.", tools=[tool])
            s.add(said("user", "Deploy the quince shop."))
            s.add(calling(dialect, "c1", "deploy", to="staging"), meta={"usage": {"output_tokens": 40}})
            s.dispatch("c1")
            s.result("c1", "No space left.", error=True)
            s.add(calling(dialect, "c2", "deploy", to="spare"))
            s.dispatch("c2")  # and the process dies
    with Session("sessions/edited.tape", dialect="anthropic") as s:
        s.add(said("user", "List the folder."))
        s.add(calling("anthropic", "c1", "ls"))
        s.result("c1", "notes.txt")
        s.add(said("assistant", "One file."))
        asked = s.add(said("user", "Delete it."))
        s.compact(said("user", "So far: there is one file."), keep_from=asked)
        replaced = s.replace(asked, said("user", "Archive it."))
        s.add(said("assistant", "Taken back."))
        s.rewind(replaced)
        s.add(calling("anthropic", "c2", "archive", path="notes.txt"), defer=["c2"])
        s.fork("sessions/fork.tape", at=3)
    with Session("sessions/thinking.tape", dialect="anthropic") as s:
        s.add(said("user", "List the folder."))
        reply = calling("anthropic", "c1", "ls")
        reply["content"].insert(0, {"type": "thinking", "thinking": "Use ls.", "signature": "c2ln"})
        s.add(reply)
        s.result("c1", "notes.txt")


def transcripts():
    """Each ends with one more request of the user's, which the tests import as a line that was added later."""

    def when(n):
        return f"2026-03-01T09:30:{n:02}.000Z"

    def text(words, type="text"):
        return [{"type": type, "text": words}]

    def claude(n, role, content):
        message = said(role, content) | ({"id": f"msg_{n}", "model": "m"} if role == "assistant" else {})
        place = {"parentUuid": f"u{n - 1}" if n else None, "uuid": f"u{n}", "sessionId": CLAUDE_ID, "cwd": "/src/shop"}
        return place | {"type": role, "message": message, "timestamp": when(n)}

    def codex(n, type="response_item", /, **payload):
        return {"timestamp": when(n), "type": type, "payload": payload}

    def pi(n, role, content, **more):
        place = {"id": f"e{n}", "parentId": f"e{n - 1}" if n > 1 else None, "timestamp": when(n)}
        return {"type": "message"} | place | {"message": said(role, content) | more}

    later = "Now update the changelog."
    return {
        "claude-code": [
            claude(0, "user", "Fix the rounding of invoices."),
            claude(1, "assistant", calling("anthropic", "toolu_1", "Bash", command="pytest")["content"]),
            claude(2, "user", [{"type": "tool_result", "tool_use_id": "toolu_1", "content": "3 passed"}]),
            claude(3, "assistant", text("Totals now use whole cents.")),
            claude(4, "user", later),
        ],
        "codex": [
            codex(0, "session_meta", id="codex-1", cwd="/src/shop", base_instructions={"text": "You write code."}),
            codex(1, type="message", role="user", content=text("Print the parcel labels.", "input_text")),
            codex(2, **calling("responses", "call_1", "shell", command=["make", "print"])),
            codex(3, type="function_call_output", call_id="call_1", output="2 pages"),
            codex(4, type="message", role="assistant", content=text("Printed.", "output_text")),
            codex(5, type="message", role="user", content=text(later, "input_text")),
        ],
        "pi": [
            {"type": "session", "version": 3, "id": "pi-1", "timestamp": when(0), "cwd": "/src/shop"},
            pi(1, "user", text("Count the files.")),
            pi(2, "assistant", [{"type": "toolCall", "id": "t1", "name": "bash", "arguments": {"command": "ls"}}]),
            pi(3, "toolResult", text("a.txt"), toolCallId="t1", toolName="bash", isError=False),
            pi(4, "assistant", text("One.")),
            pi(5, "user", text(later)),
        ],
        "openai-chat": [
            said("system", "You look things up."),
            said("user", "Is the café open?"),
            calling("openai", "c1", "hours", place="café"),
            {"role": "tool", "tool_call_id": "c1", "content": "9 to 5"},
            calling("openai", "c2", "clock"),
            said("user", later),
        ],
    }


def imports():
    for name, records in transcripts().items():
        *lines, later = (json.dumps(record, ensure_ascii=False) + "\n" for record in records)
        Path(f"sources/{name}.jsonl").write_text("".join(lines))
        Path(f"sources/{name}.later").write_text(later)
    events = Path("sources/events.jsonl")
    for version in (b'{"step": 0}\n{"step": 1}\n{"st', b'{"step": 1}\nnot json\r\n\n{"step": 2}\n'):
        events.write_bytes(version)  # the second is a rewrite, which leaves bookkeeping on the tape
        import_file(events, "imports/events.tape")
    Path("sources/events.later").write_text('{"step": 3}\n')
    for name in transcripts():
        import_file(f"sources/{name}.jsonl", f"imports/{name}.tape")
    Path("sources/wide.jsonl.gz").write_bytes(gzip.compress('{"name": "文件"}\r\n'.encode("utf-16"), mtime=0))
    import_file("sources/wide.jsonl.gz", "imports/wide.tape")


def memories():
    memory = Memory("memory")
    memory.remember("Keep sessions in cookies", kind="decision", session="monday")
    memory.remember("Keep sessions in Redis: cookies overflow", kind="decision", supersedes="m0", session="monday")
    memory.remember("The flaky login test needed a frozen clock", kind="fix", session="monday")
    memory.remember("The ışık theme clears its 页面缓存目录", session="monday")
    memory.remember("Deploy from the staging mirror", kind="decision", session="tuesday")
    memory.remember("Deploy from tags", kind="decision", supersedes="m4", session="tuesday")
    memory.archive()
    memory.restore("m0")
    memory.remember("Prices are floats", kind="decision", session="tuesday")
    memory.remember("Prices are whole pennies", kind="decision", supersedes="m9", session="tuesday")
    memory.set_model(None)
    memory.keep("sources/claude-code.jsonl")
    memory.keep("sources/codex.jsonl", session="wednesday")
    shutil.copy("sessions/openai.tape", "memory/deploy.tape")
    memory.work()


async def adapters():
    graph, saver = answers.graph("adapters/langgraph")
    for words in ("Plant a quince.", "Water it."):
        graph.invoke({"messages": [("user", words)]}, answers.THREAD)
    saver.close()

    session = TapeSession("demo", "adapters/openai-agents")
    await session.add_items([said("user", "Plant a quince."), said("assistant", "Planted.")])
    await session.add_items([said("user", "Taken back.")])
    await session.pop_item()
    session.close()

    store, entries = TapeSessionStore("adapters/claude-agent"), transcripts()["claude-code"]
    await store.append(answers.CLAUDE_KEY, entries[:2])
    await store.append(answers.CLAUDE_KEY | {"subpath": "subagents/agent-a"}, entries[:1])
    await store.append(answers.CLAUDE_KEY, entries[1:4])
    store.close()


def questions():
    yield from (f"tape {path}" for path in sorted(Path().rglob("*.tape")))
    yield from (f"plain plain/{name}.tape" for name in ("zstd", "raw", "unclosed", "torn", "repaired", "scrubbed"))
    yield from (f"session {path}" for path in sorted(Path("sessions").iterdir()))
    yield from (f"conversation imports/{name}.tape" for name in transcripts())
    yield from ("keys keyed", "memories memory")
    yield from (f"{path.name.replace('-', '_')} {path}" for path in sorted(Path("adapters").iterdir()))


def main():
    SCRATCH.mkdir()
    os.chdir(SCRATCH)
    for folder in ("plain", "sessions", "sources", "imports"):
        os.mkdir(folder)
    plain_tapes()
    sessions()
    imports()
    memories()
    asyncio.run(adapters())
    shutil.copytree(SCRATCH, HERE / "store")
    lines = (f"{json.dumps(question)}: {json.dumps(answers.ask(question))}" for question in questions())
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    # The wording of a stand-in result is not promised.
    (HERE / "answers.json").write_text(re.sub(r'"This call [^"]*"', '"<str>"', text))
    shutil.rmtree(SCRATCH)


if __name__ == "__main__":
    main()
