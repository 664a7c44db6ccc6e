"""The records that every store is given: each one JSON text with no newline."""

import random
from pathlib import Path

import orjson

WORDS = "read write file test run build error value token model call result user step plan note".split()  # noqa: SIM905
REAL_FOLDERS = ("claude-code", "codex", "pi")


def small(count: int) -> list[bytes]:
    """About 120 bytes each."""
    rng = random.Random(1)
    return [
        orjson.dumps(
            {
                "id": i,
                "ts": round(1.8e9 + i * 0.013, 3),
                "role": rng.choice(["user", "assistant", "tool"]),
                "tokens": rng.randrange(4000),
                "text": " ".join(rng.choices(WORDS, k=9)),
            }
        )
        for i in range(count)
    ]


def real(folder: Path) -> list[bytes]:
    """Every line that is JSON, so that each store can be asked for dicts."""
    roots = [folder / name for name in REAL_FOLDERS if (folder / name).is_dir()] or [folder]
    files = sorted(file for root in roots for file in root.rglob("*.jsonl"))
    records = [line for file in files for line in file.read_bytes().split(b"\n") if _is_json(line)]
    if not records:
        raise SystemExit(f"{folder}: no JSONL records here")
    return records


def _is_json(line: bytes) -> bool:
    try:
        orjson.loads(line)
    except ValueError:
        return False
    return True
