"""What the prompt hook injects: `python -m bench.injection TRANSCRIPTS`.

The prompts in unrelated_prompts.tsv are model-labelled as having nothing to do with the transcripts, or as saying
nothing, and should get nothing. The questions in recall_questions.tsv should get their answer.
"""

import argparse
import csv
import tempfile
from collections import defaultdict
from pathlib import Path

from bench import recall
from tapehead.memory import Memory
from tapehead.memory.recalled import short_name

PROMPTS = Path(__file__).with_name("unrelated_prompts.tsv")
PARTS = ("tuning", "held-out")


def injected(memory: Memory, prompt: str, session: str) -> str:
    reply = memory.hook({"hook_event_name": "UserPromptSubmit", "session_id": session, "prompt": prompt})
    return reply["hookSpecificOutput"]["additionalContext"] if reply else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("transcripts", type=Path)
    folder = parser.parse_args().transcripts
    counts: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as scratch, PROMPTS.open(encoding="utf-8") as file:
        ((root, questions),) = recall.transcripts(folder, Path(scratch))
        memory = Memory(root)
        memory.recall("", semantic=False)
        for number, row in enumerate(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)):
            got = injected(memory, row["prompt"], f"unrelated-{number}")
            counts[f"{row['style']} prompts that get anything"][row["part"]].append(bool(got))
        for number, (text, answers, (style, part)) in enumerate(questions):
            got = injected(memory, text, f"question-{number}")
            hit = any(f"[{short_name(tape)}:{frame}," in got for tape, frame in answers)
            counts[f"{style} questions that get their answer"][part].append(hit)
    print("| prompts | all | tuning | held-out |\n| --- | ---: | ---: | ---: |")
    for name, parts in counts.items():
        groups = [[hit for part in PARTS for hit in parts[part]], *(parts[part] for part in PARTS)]
        print(f"| {name} |", " | ".join(f"{sum(group)} of {len(group)}" for group in groups), "|")


if __name__ == "__main__":
    main()
