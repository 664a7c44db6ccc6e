"""What a store of coding sessions takes on disk, beside their JSONL: `python -m bench.store TRANSCRIPTS`.

The Stop hook keeps each transcript once. A search and a listing then complete the index. Embeddings are off.
"""

import argparse
import tempfile
from pathlib import Path

from bench.common import transcript_files
from bench.engine.report import table
from tapehead.memory import Memory, sessions


def sizes(sources: list[Path], root: Path) -> dict[str, int]:
    memory = Memory(root)
    for source in sources:
        memory.hook({"hook_event_name": "Stop", "session_id": source.stem, "transcript_path": str(source)})
    memory.recall("", semantic=False)
    sessions(root)
    files = {path: path.stat().st_size for path in root.rglob("*") if path.is_file()}
    return {
        "the tapes": sum(size for path, size in files.items() if path.suffix == ".tape"),
        "the search index": sum(size for path, size in files.items() if path.is_relative_to(root / "index")),
        "the whole store": sum(files.values()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("transcripts", type=Path)
    sources = transcript_files(parser.parse_args().transcripts.absolute())
    if not sources:
        parser.error("that folder has no JSONL files")
    jsonl = sum(source.stat().st_size for source in sources)
    with tempfile.TemporaryDirectory() as scratch:
        found = {f"{len(sources)} JSONL files": jsonl} | sizes(sources, Path(scratch) / "store")
    rows = ([name, f"{size / 1e6:.1f}", f"{size / jsonl:.0%}"] for name, size in found.items())
    print(table(["files", "MB", "share of the JSONL"], rows))


if __name__ == "__main__":
    main()
