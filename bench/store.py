"""What a store of coding sessions takes on disk, beside their JSONL: `python -m bench.store TRANSCRIPTS`.

The Stop hook keeps each transcript, once whole and once as it grows. A search and a listing then complete the index.
Embeddings are off.
"""

import argparse
import tempfile
from pathlib import Path

from bench.common import transcript_files
from bench.engine.report import table
from tapehead.memory import Memory, sessions

TURN_LINES = 20


def keep(source: Path, growing: Path, memory: Memory, lines_a_step: int | None) -> None:
    lines = source.read_bytes().splitlines(True)
    step = lines_a_step or len(lines) or 1
    with growing.open("xb", buffering=0) as file:
        for start in range(0, len(lines), step):
            file.write(b"".join(lines[start : start + step]))
            memory.hook({"hook_event_name": "Stop", "session_id": source.stem, "transcript_path": str(growing)})


def sizes(sources: list[Path], lines_a_step: int | None) -> list[int]:
    """The bytes of the tapes, of the index, and of every file in the store."""
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "store")
        memory = Memory(root)
        for number, source in enumerate(sources):
            (folder := Path(scratch, str(number))).mkdir()
            keep(source, folder / source.name, memory, lines_a_step)
        memory.recall("", semantic=False)
        sessions(root)
        return [
            sum(path.stat().st_size for path in root.glob(pattern) if path.is_file())
            for pattern in ("**/*.tape", "index/**/*", "**/*")
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("transcripts", type=Path)
    sources = transcript_files(parser.parse_args().transcripts)
    jsonl = sum(source.stat().st_size for source in sources)
    if not jsonl:
        parser.error("that folder has no transcripts")
    rows = []
    for name, step in (("once, when it is complete", None), (f"after every {TURN_LINES} lines", TURN_LINES)):
        found = sizes(sources, step)
        rows.append([name, *(f"{size / 1e6:.1f} MB" for size in found), f"{found[-1] / jsonl:.0%}"])
    share = f"share of the {jsonl / 1e6:.1f} MB of JSONL"
    print(table(["each transcript is kept", "tapes", "search index", "whole store", share], rows))


if __name__ == "__main__":
    main()
