"""What the size of the store costs: `python -m bench.memory [TRANSCRIPTS]`.

Items are 12 to 40 words, drawn by Zipf's law from 30,000: the commonest words of the transcripts (without
them, made-up words) after a few English function words. A fifth are memories, and the rest are messages on
Session tapes of 400 each. Commands run as new processes, taking turns, and the median counts.
"""

import argparse
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from pathlib import Path

from bench.common import child_seconds, keep_bytecode, seconds
from tapehead.memory import Memory, frames
from tapehead.memory.hooks.injection import program
from tapehead.memory.index.terms import STOP_WORDS
from tapehead.memory.item import KINDS
from tapehead.session import Session, history

SIZES = (100, 100_000)
VOCABULARY_SIZE = 30_000
TAPE_SIZE = 400
FUNCTION_WORDS = ["the", "to", "and", "a", "of", "in", "is", "it"]
IDLE_SECONDS = 10


def vocabulary(transcripts: Path | None, scratch: Path) -> list[str]:
    from tapehead.transcripts import import_file

    counts = Counter[str]()
    for number, path in enumerate(sorted(transcripts.rglob("*.jsonl")) if transcripts else ()):
        tape = import_file(path, scratch / f"words-{number}.tape").tape
        for item in history(tape):
            counts.update(re.findall(r"[a-z]{3,12}", item.text.lower()))
    real = [word for word, _ in counts.most_common() if word not in STOP_WORDS]
    rng = random.Random(0)
    made_up = ["".join(rng.choices("bdfgklmnprtvaeiou", k=rng.randint(5, 9))) for _ in range(VOCABULARY_SIZE)]
    return list(dict.fromkeys(FUNCTION_WORDS + real + made_up))[:VOCABULARY_SIZE]


def writer(words: list[str]) -> Callable[[], str]:
    rng, weights = random.Random(1), list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    return lambda: " ".join(rng.choices(words, cum_weights=weights, k=rng.randint(12, 40)))


def fill(root: Path, memories: int, messages: int, text: Callable[[], str]) -> Memory:
    with frames.writing(str(root)) as tape:
        frames.append(tape, frames.Model(None))
        for number in range(memories):
            frames.append(tape, frames.Remember(KINDS[number % 3], text(), f"session-{number // 100}"))
    for start in range(0, messages, TAPE_SIZE):
        with Session(root / f"session-{start // TAPE_SIZE}.tape", dialect="openai", durability="buffered") as session:
            roles = (("user", "assistant")[number % 2] for number in range(min(TAPE_SIZE, messages - start)))
            session.add([{"role": role, "content": text()} for role in roles])
    return Memory(root)


def queries(words: list[str]) -> dict[str, str]:
    common = words[len(FUNCTION_WORDS) :]
    return {
        "rare words": " ".join(words[rank] for rank in (150, 900, 4000)),
        "the commonest word": common[0],
        "five commonest words": " ".join(common[:5]),
        "function words alone": "the of and to",
        "a 40-word prompt": "how is the " + " ".join(common[rank * rank // 2 + rank] for rank in range(37)),
    }


def run(command: list[str], root: str, event: dict[str, str] | None, expected: bytes) -> None:
    environment = os.environ | {"TAPEHEAD_HOME": root}
    event = event and event | {"session_id": uuid.uuid4().hex}  # a hit comes only once in a session
    done = subprocess.run(command, input=json.dumps(event).encode(), env=environment, capture_output=True, check=True)
    if expected not in done.stdout or done.stderr:
        sys.exit(f"{command} found nothing in {root}: {done.stderr.decode()}")


def latency(stores: list[Memory], words: list[str], rounds: int) -> None:
    tapehead = program()
    cases = {}
    for name, query in queries(words).items():
        cases[f"recall, {name}"] = ([*tapehead, "recall", query, "--json"], None, b'"id"')
        event = {"hook_event_name": "UserPromptSubmit", "prompt": query}
        cases[f"prompt hook, {name}"] = ([*tapehead, "hook"], event, b"")
    known = {"hook_event_name": "UserPromptSubmit", "prompt": writer(words)()}  # each store's first memory
    cases["prompt hook, a prompt that gets a hit"] = ([*tapehead, "hook"], known, b"additionalContext")
    cases["session-start hook"] = ([*tapehead, "hook"], {"hook_event_name": "SessionStart"}, b"Handover")
    print(f"| | {SIZES[0]} items | {SIZES[1]:,} items | ratio | against `python -c pass` |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for name in sorted(cases):
        command, event, expected = cases[name]
        works = [partial(run, command, store.root, event, expected) for store in stores]
        works.append(partial(run, [sys.executable, "-c", "pass"], "", None, b""))
        turns = [[seconds(work) for work in works] for _ in range(rounds)]
        small, large, bare = map(statistics.median, zip(*turns, strict=True))
        print(f"| {name} | {small * 1000:.0f} ms | {large * 1000:.0f} ms | {large / small:.2f} | {large / bare:.1f} |")


def against(other: Path, stores: list[Memory], words: list[str], rounds: int) -> None:
    """The prompt hook beside that of another installation, which gets its own copy of each store."""
    prompts = {name: (query, b"") for name, query in queries(words).items() if name != "function words alone"}
    print(f"| prompt hook | items | this one | {other} | ratio | ratio of processor time |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for size, store in zip(SIZES, stores, strict=True):
        if not os.path.exists(copy := f"{store.root}-other"):
            shutil.copytree(store.root, copy, ignore=shutil.ignore_patterns("index"))
        run([str(other), "worker", "--once"], copy, None, b"")
        message = next(iter(history(os.path.join(store.root, "session-0.tape")))).text
        message = message.partition(" ")[2]  # a hit that only repeats the prompt is left out
        for name, (prompt, expected) in (prompts | {"a prompt that gets a message": (message, b"Context")}).items():
            event = {"hook_event_name": "UserPromptSubmit", "prompt": prompt}
            sides = ((program(), store.root), ([str(other)], copy))
            works = [partial(run, [*command, "hook"], root, event, expected) for command, root in sides]
            turns = [[cost for work in works for cost in child_seconds(work)] for _ in range(rounds)]
            ours, our_cpu, theirs, their_cpu = map(statistics.median, zip(*turns, strict=True))
            times = f"{ours * 1000:.0f} ms | {theirs * 1000:.0f} ms | {ours / theirs:.2f} | {our_cpu / their_cpu:.2f}"
            print(f"| {name} | {size:,} | {times} |")


def idle_share(memory: Memory) -> float:
    """The share of a core that a worker uses once its first round is over."""
    stop = threading.Event()
    rounds = memory.watch(stop=stop)
    next(rounds)
    threading.Timer(IDLE_SECONDS, stop.set).start()
    start = time.process_time()
    if list(rounds):
        sys.exit("the worker ran its jobs with nothing changed")
    return (time.process_time() - start) / IDLE_SECONDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("transcripts", type=Path, nargs="?", help="a folder of transcripts, for its words")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--against", type=Path, help="another tapehead program; only compare the prompt hooks")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        keep_bytecode(scratch)
        words = vocabulary(args.transcripts, scratch)
        stores = [fill(scratch / f"store-{size}", size // 5, size - size // 5, writer(words)) for size in SIZES]
        built = [seconds(store.work) for store in stores]
        if args.against:
            against(args.against, stores, words, args.rounds)
            return
        latency(stores, words, args.rounds)
        print("\n| | |\n| --- | ---: |")
        print(f"| building the index of {SIZES[1]:,} items | {built[1]:.1f} s |")
        print(f"| an idle worker on that store | {idle_share(stores[1]):.2%} of a core |")
        for count in (10_000, 100_000):
            memory = fill(scratch / f"memories-{count}", count, 0, writer(words))
            memory.work()
            print(f"| `compact`, {count:,} memories | {seconds(memory.compact):.2f} s |")


if __name__ == "__main__":
    main()
