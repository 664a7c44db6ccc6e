"""A support agent as a web service, with streaming, an approval, and any number of workers.

    pip install ".[openai]" starlette uvicorn
    export OPENAI_API_KEY=... MODEL=NAME        # and OPENAI_BASE_URL for another server
    TAPES=disk-1 MIRROR=mirror uvicorn --app-dir examples service:app --port 8001
    TAPES=disk-2 MIRROR=mirror uvicorn --app-dir examples service:app --port 8002

    curl -N localhost:8001/sessions/ticket-7 --json '{"text": "Refund order 7."}'
    curl -N localhost:8002/sessions/ticket-7 --json '{"approve": {"THE CALL ID": true}}'
    curl -N localhost:8002/sessions/ticket-7 --json '{}'     # go on after a worker has died
    curl -N localhost:8002/sessions/ticket-7                 # reconnect, or read it all again

Each answer is a stream of server-sent events. The workers share only the mirror, which may be s3://bucket/agents. Kill
one and delete its disk, or send one approval to both: no refund is made twice. It has no login, so put yours in front.
"""

import asyncio
import json
import logging
import os
from contextlib import suppress

import msgspec
import openai
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse, StreamingResponse
from starlette.routing import Route

from tapehead import Store, TapeLockedError
from tapehead.session import Session, arun, current_call
from tapehead.session.clients.openai import chat

log = logging.getLogger("service")
store = Store(os.environ.get("TAPES", "tapes"), mirror=os.environ.get("MIRROR", "mirror"))
model = chat(openai.AsyncOpenAI(), os.environ["MODEL"])
running = {}  # by key: the sessions that this worker has open
turns = set()  # asyncio keeps no task alive by itself


async def look_up(order):
    """Say what an order cost, and where it is."""
    return {"order": order, "total": "12.50", "status": "lost in the post"}


def refund(order):
    """Pay an order back. A person must approve it."""
    # A real one would send the call's id to the payment provider, as an idempotency key.
    with open(os.environ.get("LEDGER", "ledger.jsonl"), "a") as ledger:
        ledger.write(json.dumps({"order": order, "call": current_call().id}) + "\n")
    return "Refunded."


SYSTEM = "You help customers with their orders. If a refund may have run, say so and do not ask for it again."
TOOLS = {"look_up": look_up, "refund": refund}
ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
DEFINITIONS = [
    {"type": "function", "function": {"name": name, "description": tool.__doc__, "parameters": ORDER}}
    for name, tool in TOOLS.items()
]


class Turn(msgspec.Struct, forbid_unknown_fields=True):
    text: str = ""
    approve: dict[str, bool] = {}  # by call id


def hide(call, error):
    log.error("%r failed", call.name, exc_info=error)
    return "The tool failed."


def prepare(s, turn):
    s.configure(system=SYSTEM, tools=DEFINITIONS)
    if turn.text:
        for call in s.context().pending:
            s.refuse(call, "The customer moved on, so this call was not run.")
        s.add({"role": "user", "content": turn.text})


async def take_turn(key, s, turn):
    """Returns the stream's last event, once the session is closed and so the mirror has all of it."""

    async def approve(call):
        return turn.approve.get(call.id) if call.name == "refund" else True

    try:
        async with s:
            try:
                await asyncio.to_thread(prepare, s, turn)
                context = await arun(s, model, TOOLS, approve, max_steps=20, parallel=4, timeout=60, on_error=hide)
            finally:
                del running[key]
    except Exception:  # TapeDivergedError, for one, if another worker went on with the session first
        log.exception("a turn of %r failed", key)
        return event("failed", "Send {} to go on.")
    waiting = [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in context.pending]
    return event("done", {"messages": len(context.messages), "waiting": waiting})


def event(name, data, seq=None):
    return ("" if seq is None else f"id: {seq}\n") + f"event: {name}\ndata: {json.dumps(data)}\n\n"


def stream(listener, task=None):
    async def events():
        async with listener:
            async for heard in listener:
                if heard.is_delta:
                    if text := "".join(choice.delta.content or "" for choice in heard.data.choices):
                        yield event("delta", text)
                elif heard.kind == "session.message":
                    yield event("message", heard.json()["message"], heard.seq)
        if task is not None:
            yield await asyncio.shield(task)

    return StreamingResponse(events(), media_type="text/event-stream")


async def post(request):
    key = request.path_params["key"]
    try:
        turn = msgspec.json.decode(await request.body(), type=Turn)
        s = await Session.ain_store(store, key, "openai", lock_timeout=30)
    except msgspec.DecodeError as error:
        return PlainTextResponse(str(error), 400)
    except TapeLockedError:
        return PlainTextResponse("The session is busy.", 409)
    running[key] = s
    # The turn is a task of its own, so that it goes on if the browser goes away.
    turns.add(task := asyncio.create_task(take_turn(key, s, turn)))
    task.add_done_callback(turns.discard)
    return stream(s.listen(), task)


async def get(request):
    key, start = request.path_params["key"], 0
    with suppress(KeyError, ValueError):
        start = int(request.headers["last-event-id"]) + 1
    if key in running:
        return stream(running[key].listen(start, partial=True))
    try:
        async with Session.ain_store(store, key, readonly=True) as s:
            return stream(s.listen(start))  # it ends where the tape did when the session closed
    except FileNotFoundError:
        return PlainTextResponse("There is no such session.", 404)


app = Starlette(routes=[Route("/sessions/{key}", post, methods=["POST"]), Route("/sessions/{key}", get)])
