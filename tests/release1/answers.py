"""Questions to the store in the current folder, through release 1's interface. The answers are JSON values.

They leave out what a release may improve: wording, ranking, and what a handover draws from a transcript.
"""

import asyncio
import hashlib
import os
from operator import attrgetter

import tapehead
from tapehead.interop.transcripts import export
from tapehead.memory import Memory
from tapehead.session import Session, history

CALL = "id name arguments seq result_seq error state nth freeform"
HISTORY = "seq time type role text call_id name arguments error call_seq target"
MEMORY = "id kind text session time source.frame superseded_by"
CLAUDE_KEY = {"project_key": "shop", "session_id": "0b0e7a52-1c1d-4c58-9d0a-5f3a7e6b2c11"}
THREAD = {"configurable": {"thread_id": "demo"}}


def fields(value, names):
    return {name: attrgetter(name)(value) for name in names.split()}


def frames(path):
    """Each frame that can be read, the tape's own too."""
    with tapehead.open(path) as tape:
        return [(f.seq, f.time, f.kind, f.data) for f in tape.replay(internal=True, on_damage=lambda error: None)]


def tape(path):
    found = frames(path)
    with tapehead.open(path) as reader:
        return {
            "label": fields(reader.label, "id created meta version size"),
            "length": len(reader),
            "frames' sha256": hashlib.sha256(ascii(found).encode()).hexdigest(),
            "report": {key: value for key, value in tapehead.verify(path).to_json().items() if key != "path"},
        }


def plain(path):
    with tapehead.open(path) as reader:

        def numbers(**filters):
            return " ".join(str(frame.seq) for frame in reader.replay(**filters))

        return {
            "segments": [fields(s, "first stop offset end raw kinds time_min time_max") for s in reader.segments()],
            "state": fields(reader, "size was_closed writing"),
            "all": numbers(),
            "backwards": numbers(start=3, stop=-2, reverse=True, internal=True),
            "kinds": numbers(kinds=["note", "tool"]),
            "times": numbers(since=reader[2].time, until=reader[6].time),
            "values": [frame.json() for frame in reader.replay(kinds="note")],
        }


def conversation(path):
    def context(at=None):
        found = session.context(at)
        pending = [fields(call, CALL) for call in found.pending]
        return fields(found, "dialect system tools messages seqs") | {"pending": pending}

    said = [item for item in history(path) if item.type in ("message", "thinking", "call", "result")]
    with Session(path, readonly=True) as session:
        return {
            "context": context(),
            "context at the first call": context(session.calls()[0].seq),
            "calls": [fields(call, CALL) for call in session.calls()],
            "history": [fields(item, HISTORY) for item in said],
        }


def session(path):
    with Session(path, readonly=True) as s:
        own = {"cuts": s.cuts(), "meta": s.meta(s.calls()[0].seq), "types": " ".join(i.type for i in history(path))}
    return conversation(path) | own


def exported(path):
    with tapehead.open(path) as reader:
        return b"".join(export(reader))


def memories(root):
    memory = Memory(root)
    handover = memory.handover(session="monday")

    def listed(items):
        return [fields(item, MEMORY) for item in items]

    def found(query, text):
        hit = next(hit for hit in memory.recall(query) if text in hit.text)
        return fields(hit, "session source.frame") | {"tape": os.path.relpath(hit.source.tape, root)}

    return {
        "decisions": listed(handover.decisions),
        "fixes": listed(handover.fixes),
        "notes": listed(item for item in handover.rest if item.kind == "note"),
        "everyone's decisions": listed(memory.handover(since=0).decisions),
        "archived": listed(memory.archived()),
        "candidates": listed(memory.compact(older_than=1e10)),
        "an archived memory is recalled": any(hit.id == "m4" for hit in memory.recall("staging mirror")),
        "a memory": found("why redis", "Redis"),
        "stemming": found("freezing clocks", "frozen clock"),
        "case and accents": found("IŞIK", "ışık"),
        "unspaced text": found("缓存", "缓存"),
        "a kept transcript": found("invoices rounding", "invoices"),
        "a linked transcript": found("parcel labels", "parcel"),
        "a session": found("quince", "quince"),
    }


def graph(root):
    from langgraph.graph import START, MessagesState, StateGraph

    from tapehead.interop.langgraph import TapeSaver

    saver = TapeSaver(root)
    # Long enough that a later checkpoint refers to the list and does not repeat it.
    builder = StateGraph(MessagesState).add_node("reply", lambda state: {"messages": [("ai", "Noted. " * 40)]})
    return builder.add_edge(START, "reply").compile(checkpointer=saver), saver


def langgraph(root):
    return [
        {
            "id": state.config["configurable"]["checkpoint_id"],
            "step": state.metadata["step"],
            "next": list(state.next),
            "messages": [f"{m.type} {m.id} {len(m.content)} {m.content[:20]}" for m in state.values["messages"]],
        }
        for state in graph(root)[0].get_state_history(THREAD)
    ]


def openai_agents(root):
    from tapehead.interop.openai_agents import TapeSession

    session = TapeSession("demo", root)
    return {"all": asyncio.run(session.get_items()), "last": asyncio.run(session.get_items(limit=1))}


def claude_agent(root):
    from tapehead.interop.claude_agent import TapeSessionStore

    async def ask(store):
        return {
            "entries": await store.load(CLAUDE_KEY),
            "subkeys": await store.list_subkeys(CLAUDE_KEY),
            "subagent": await store.load(CLAUDE_KEY | {"subpath": "subagents/agent-a"}),
            "sessions": [found["session_id"] for found in await store.list_sessions("shop")],
            "summaries": [found["session_id"] for found in await store.list_session_summaries("shop")],
        }

    return asyncio.run(ask(TapeSessionStore(root)))


def keys(root):
    store = tapehead.Store(root)
    return [[key, store.path(key).name] for key in sorted(store.keys())]


def ask(question):
    """A question is a function's name and a path, as in "plain plain/zstd.tape"."""
    name, path = question.split()
    return globals()[name](path)
