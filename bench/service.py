"""Sessions in one event loop: the loop's lag, parallel calls, and idle listeners.

python -m bench.service [--sessions N] [--rounds N]
"""

import argparse
import asyncio
import gc
import statistics
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from tapehead.session import Session, arun

TICK = 0.002
CALLS, CALL_SECONDS = 4, 0.5
LISTENERS, IDLE_SECONDS = 300, 3
ASK = {"role": "user", "content": "Go. " * 100}


async def model(context, delta):
    for _ in range(10):
        await asyncio.sleep(0.02)
        delta("word ")
    if context.messages[-1]["role"] == "tool":
        return {"role": "assistant", "content": "word " * 10}
    function = {"name": "work", "arguments": "{}"}
    calls = [{"id": f"c{n}", "type": "function", "function": function} for n in range(CALLS)]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def plain_tool():
    time.sleep(CALL_SECONDS)
    return "A result. " * 100


async def async_tool():
    await asyncio.sleep(CALL_SECONDS)
    return "A result. " * 100


async def drain(listener):
    async with listener:
        async for _ in listener:
            pass


async def request(path, options):
    async with Session.aopen(path, "openai", lock_timeout=60, **options) as s:
        listening = asyncio.create_task(drain(s.listen()))
        await s.aadd(ASK)
        await arun(s, model, {"work": plain_tool}, parallel=CALLS)
    await listening


async def blocking_request(path, options):
    """The same without the async forms. It cannot wait for a lock, since that would stop the lock's holder."""
    with Session(path, "openai", **options) as s:
        listening = asyncio.create_task(drain(s.listen()))
        s.add(ASK)
        await arun(s, model, {"work": plain_tool}, parallel=CALLS)
    await listening


async def worst_lag(requests):
    work, worst = asyncio.gather(*requests), 0.0
    while not work.done():
        start = time.perf_counter()
        await asyncio.sleep(TICK)
        worst = max(worst, time.perf_counter() - start - TICK)
    await work
    return worst * 1000


async def calls_seconds(path, tool, parallel):
    async with Session.aopen(path, "openai") as s:
        await s.aadd(ASK)
        await s.aadd(await model(s.context(), lambda chunk: None))
        start = time.perf_counter()
        await arun(s, model, {"work": tool}, max_steps=0, parallel=parallel)
        return time.perf_counter() - start


async def idle_percent(folder, sessions, readonly):
    async with AsyncExitStack() as stack:
        opened = []
        for n in range(sessions):
            Session(folder / f"{n}.tape", "openai").close()
            opened.append(await stack.enter_async_context(Session.aopen(folder / f"{n}.tape", readonly=readonly)))
        tasks = [asyncio.create_task(drain(opened[n % sessions].listen())) for n in range(LISTENERS)]
        await asyncio.sleep(1)
        start = time.process_time()
        await asyncio.sleep(IDLE_SECONDS)
        used = time.process_time() - start
    await asyncio.gather(*tasks)
    return 100 * used / IDLE_SECONDS


def measures(count):
    def lag(each, repeats=1, mirrored=False, **options):
        def measure(folder):
            settings = options | ({"mirror": folder / "mirror"} if mirrored else {})
            return worst_lag(each(folder / f"{n}.tape", settings) for n in range(count) for _ in range(repeats))

        return measure

    many = f"worst lag, ms: {count} sessions"
    yield "worst lag, ms: nothing to do", lambda folder: worst_lag([asyncio.sleep(1)])
    yield f"{many}, blocking `Session()` and `add`", lag(blocking_request, durability="sync")
    yield f"{many}, `aopen` and `aadd`", lag(request, durability="sync")
    yield f"{many}, two requests for each", lag(request, repeats=2, durability="sync")
    yield f"{many}, with a folder as mirror", lag(request, mirrored=True)
    calls = f"{CALLS} calls of {CALL_SECONDS} s, seconds"
    yield f"{calls}: one by one", lambda folder: calls_seconds(folder / "a.tape", plain_tool, 1)
    yield f"{calls}: parallel, plain", lambda folder: calls_seconds(folder / "a.tape", plain_tool, CALLS)
    yield f"{calls}: parallel, async", lambda folder: calls_seconds(folder / "a.tape", async_tool, CALLS)
    idle = f"{LISTENERS} idle listeners, % of a core"
    yield f"{idle}: one session", lambda folder: idle_percent(folder, 1, False)
    yield f"{idle}: a read-only session each", lambda folder: idle_percent(folder, LISTENERS, True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=100, help="how many start at the same instant")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", help="the rows whose names hold this text")
    args = parser.parse_args()
    rows = {row: [] for row in measures(args.sessions) if args.only in row[0]}
    for _ in range(args.rounds):
        for (_, measure), values in rows.items():
            gc.collect()
            with tempfile.TemporaryDirectory() as folder:
                values.append(asyncio.run(measure(Path(folder))))
    print("| measure | median | worst |\n| --- | ---: | ---: |")
    for (name, _), values in rows.items():
        print(f"| {name} | {statistics.median(values):.2f} | {max(values):.2f} |")


if __name__ == "__main__":
    main()
