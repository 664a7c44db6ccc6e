"""A LangGraph thread that grows to 2,000 messages, under TapeSaver and under SqliteSaver.

python -m bench.checkpoints [--messages N] [--state list|messages]

SqliteSaver writes over 3 GB to the temporary folder, which is removed afterwards.
"""

import argparse
import operator
import os
import random
import string
import tempfile
import time
from pathlib import Path
from typing import Annotated, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from tapehead.adapters.langgraph import TapeSaver

CONFIG = {"configurable": {"thread_id": "bench"}}
TEXT_SIZE = 1024
TURNS_AT_ONCE = 25


class ListState(TypedDict):
    messages: Annotated[list, operator.add]


def message(role, n):
    """Random letters, so that the saving is not compression's."""
    return {"role": role, "content": "".join(random.Random(n).choices(string.ascii_letters, k=TEXT_SIZE))}


class Runner:
    def __init__(self, name, saver, folder, state):
        self.name, self.folder, self.seconds, self.sizes = name, folder, 0.0, []
        builder = StateGraph(state).add_node("reply", self.reply).add_edge(START, "reply")
        self.graph = builder.compile(saver)

    @staticmethod
    def reply(state):
        return {"messages": [message("assistant", len(state["messages"]))]}

    def run(self, turns):
        start = time.perf_counter()
        for turn in turns:
            self.graph.invoke({"messages": [message("user", 2 * turn)]}, CONFIG)
        self.seconds += time.perf_counter() - start

    def weigh(self):
        self.sizes.append(sum(path.stat().st_size for path in self.folder.iterdir()))

    def texts(self):
        found = self.graph.get_state(CONFIG).values["messages"]
        return [item["content"] if isinstance(item, dict) else item.content for item in found]


def measure(runners, turns):
    for half in range(turns // 2), range(turns // 2, turns):
        for first in range(0, len(half), TURNS_AT_ONCE):
            for runner in runners:
                runner.run(half[first : first + TURNS_AT_ONCE])
        for runner in runners:
            runner.weigh()
    expected = [message("user", n)["content"] for n in range(2 * turns)]
    for runner in runners:
        assert runner.texts() == expected, runner.name


def report(runners, turns):
    peer = runners[0]
    print(f"| saver | {turns // 2 * 2:,} messages | {2 * turns:,} messages | growth | disk | time | time ratio |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    for runner in runners:
        half, whole = runner.sizes
        print(
            f"| {runner.name} | {half / 1e6:,.2f} MB | {whole / 1e6:,.2f} MB | {whole / half:.2f}x "
            f"| {whole / peer.sizes[1]:.2%} | {runner.seconds:.1f} s | {runner.seconds / peer.seconds:.2f} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=2000)
    parser.add_argument("--state", choices=["list", "messages"], default="list")
    args = parser.parse_args()
    os.environ["LANGSMITH_TRACING"] = os.environ["LANGCHAIN_TRACING_V2"] = "false"
    state = ListState if args.state == "list" else MessagesState
    with tempfile.TemporaryDirectory() as root:
        sqlite, synced, flushed = (Path(tempfile.mkdtemp(dir=root)) for _ in range(3))
        with (
            SqliteSaver.from_conn_string(str(sqlite / "checkpoints.db")) as peer,
            TapeSaver(synced, durability="sync") as syncing,
            TapeSaver(flushed) as flushing,
        ):
            runners = [
                Runner("`SqliteSaver` (syncs each commit)", peer, sqlite, state),
                Runner('`TapeSaver`, `durability="sync"`', syncing, synced, state),
                Runner("`TapeSaver`", flushing, flushed, state),
            ]
            measure(runners, args.messages // 2)
    report(runners, args.messages // 2)


if __name__ == "__main__":
    main()
