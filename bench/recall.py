"""Recall at 10: how often a frame that holds the answer is among the first ten hits.

    python -m bench.recall TRANSCRIPTS      the model-labelled questions in recall_questions.tsv
    python -m bench.recall locomo10.json    a file in LoCoMo's format, a store for each conversation

The peer is stock FTS5 over the same text, a row for each frame, asked for any of the question's words.
"""

import argparse
import csv
import json
import os
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import tapehead
from bench.common import AGENTS, keep_bytecode, seconds
from tapehead.extras import MissingExtraError
from tapehead.memory import Memory
from tapehead.memory.embedder import DEFAULT_MODEL
from tapehead.memory.hooks.injection import program
from tapehead.memory.transcript import texts
from tapehead.session import Session
from tapehead.transcripts import import_into

LIMIT = 10
QUESTIONS = Path(__file__).with_name("recall_questions.tsv")

Place = tuple[str, int]  # a tape and a frame


class Question(NamedTuple):
    text: str
    answers: set[Place]
    groups: tuple[str, ...]


def transcripts(folder: Path, root: Path) -> Iterator[tuple[Path, list[Question]]]:
    store = tapehead.Store(root)
    files = sorted(path for name in AGENTS for path in (folder / name).rglob("*.jsonl"))
    tapes = {path.relative_to(folder).as_posix(): import_into(path, store).tape for path in files}
    with QUESTIONS.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    if absent := {row["file"] for row in rows} - tapes.keys():
        sys.exit(f"{folder}: lacks {min(absent)}, which the questions are about.")
    # A first import makes line 1 frame 0.
    answers = [{(tapes[row["file"]], int(line) - 1) for line in row["lines"].split(",")} for row in rows]
    yield (
        root,
        [Question(row["question"], at, (row["style"], row["part"])) for row, at in zip(rows, answers, strict=True)],
    )


def locomo(path: Path, root: Path) -> Iterator[tuple[Path, list[Question]]]:
    samples = json.loads(path.read_bytes())
    for number, sample in enumerate(samples if isinstance(samples, list) else [samples]):
        store, places = root / str(number), {}
        store.mkdir(parents=True)
        for name, turns in sample["conversation"].items():
            if re.fullmatch(r"session_\d+", name):
                tape = store / f"{name}.tape"
                with Session(tape, dialect="openai") as session:
                    for turn in turns:
                        said = f"{turn['speaker']}: {turn['text']} {turn.get('blip_caption', '')}"
                        places[turn["dia_id"]] = (str(tape), session.add({"role": "user", "content": said}))
        questions = []
        for asked in sample["qa"]:
            ids = re.findall(r"D\d+:\d+", " ".join(asked.get("evidence", ())))
            if answers := {places[id] for id in ids if id in places}:
                questions.append(Question(asked["question"], answers, (f"category {asked.get('category')}",)))
        yield store, questions


def stock(root: Path, tokenizer: str) -> Callable[[str], list[Place]]:
    db = sqlite3.connect(":memory:")
    db.execute(f"CREATE VIRTUAL TABLE frames USING fts5 (text, tape UNINDEXED, seq UNINDEXED, tokenize='{tokenizer}')")
    for path in sorted(root.glob("*.tape")):
        with tapehead.open(path) as tape:
            for frame in tape:
                if text := "\n".join(text for _, text in texts(tape, frame)):
                    db.execute("INSERT INTO frames VALUES (?, ?, ?)", (text, str(path), frame.seq))

    def find(question: str) -> list[Place]:
        match = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", question)) or '""'
        return db.execute("SELECT tape, seq FROM frames(?) ORDER BY rank LIMIT ?", (match, LIMIT)).fetchall()

    return find


def ours(memory: Memory, semantic: bool, question: str) -> list[Place]:
    return [item.source for item in memory.recall(question, limit=LIMIT, semantic=semantic)]


def searchers(root: Path, model: str) -> Iterator[tuple[str, Callable[[str], list[Place]]]]:
    yield "stock FTS5", stock(root, "unicode61")
    yield "stock FTS5, Porter stemming", stock(root, "porter unicode61")
    memory = Memory(root)
    yield "tapehead, words", partial(ours, memory, False)
    if model == "none":
        return
    try:
        memory.set_model(model)
    except MissingExtraError as error:
        print(f"No embeddings: {error}", file=sys.stderr)
        return
    if failures := memory.work().failures:
        sys.exit(failures[0].message)
    yield "tapehead, words and embeddings", partial(ours, memory, True)


def command_seconds(root: Path, *options: str) -> tuple[float, float]:
    """The median times of `tapehead recall` and of `python -c pass`, taking turns."""
    commands = [*program(), "recall", "why did the build fail", *options], [sys.executable, "-c", "pass"]
    run = partial(subprocess.run, env=os.environ | {"TAPEHEAD_HOME": str(root)}, capture_output=True, check=True)
    turns = [[seconds(partial(run, command)) for command in commands] for _ in range(5)]
    recall, bare = map(statistics.median, zip(*turns, strict=True))
    return recall, bare


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path, help="a folder of transcripts, or a LoCoMo file")
    parser.add_argument("--model", default=DEFAULT_MODEL, help='a folder, a name on the hub, or "none"')
    args = parser.parse_args()
    found: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    times: dict[str, tuple[float, float]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        keep_bytecode(Path(scratch))
        for root, questions in (transcripts if args.source.is_dir() else locomo)(args.source, Path(scratch, "stores")):
            for name, find in searchers(root, args.model):
                for question in questions:
                    hit = not question.answers.isdisjoint(find(question.text))
                    for group in ("all", *question.groups):
                        found[name][group].append(hit)
            times = times or {
                "words": command_seconds(root, "--no-semantic"),
                "the store's model": command_seconds(root),
            }
    if not (first := found["stock FTS5"]):
        sys.exit(f"{args.source}: has no question with evidence.")
    groups = sorted(first, key=lambda group: (group in ("tuning", "held-out"), group))
    print("| recall at 10 |", " | ".join(f"{group} ({len(first[group])})" for group in groups), "|")
    print("| --- |" + " ---: |" * len(groups))
    for name, hits in found.items():
        print(f"| {name} |", " | ".join(f"{sum(hits[group]) / len(hits[group]):.2f}" for group in groups), "|")
    print("\n| `tapehead recall`, start-up included | time | against `python -c pass` |\n| --- | ---: | ---: |")
    for name, (taken, bare) in times.items():
        print(f"| with {name} | {taken * 1000:.0f} ms | {taken / bare:.1f} |")


if __name__ == "__main__":
    main()
