"""The records that every store is given: each one JSON text with no newline."""

import random
import sysconfig
import uuid
from functools import cached_property
from pathlib import Path

import orjson

from bench.common import transcript_files
from bench.engine.stores import Store

WORDS = "read write file test run build error value token model call result user step plan note".split()  # noqa: SIM905


class Workloads:
    """Each is made when a row first needs it."""

    def __init__(self, transcripts: Path | None, scratch: Path, small_count: int, gigabytes: float) -> None:
        self.scratch, self.gigabytes = scratch, gigabytes
        self.name = "real transcripts" if transcripts else "made-up transcripts"
        self._transcripts, self._small_count = transcripts, small_count
        self._written: dict[tuple[str, int, str], Path] = {}

    @cached_property
    def folder(self) -> Path:
        return self._transcripts or made_up(self.scratch / "made-up")

    @cached_property
    def files(self) -> list[list[bytes]]:
        """Every line that is JSON, so that each store can be asked for dicts."""
        files = [list(filter(_is_json, path.read_bytes().split(b"\n"))) for path in transcript_files(self.folder)]
        if not any(files):
            raise SystemExit(f"{self.folder}: no JSONL records here")
        return list(filter(None, files))

    @cached_property
    def transcripts(self) -> list[bytes]:
        return [record for file in self.files for record in file]

    @cached_property
    def small(self) -> list[bytes]:
        return small(self._small_count)

    def written(self, store: Store, records: list[bytes], how: str) -> Path:
        """A checked file of one of these workloads. `how` is "bulk", or the durability of each append."""
        key = (store.name, id(records), how)
        if key not in self._written:
            path = self._written[key] = self.scratch / f"written-{len(self._written)}"
            if how == "bulk":
                store.bulk(path, records)
            else:
                store.append(path, records, how)
            store.check(path, records)
        return self._written[key]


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


def made_up(folder: Path, sessions: int = 87) -> Path:
    """About 17 MB in Claude Code's format, in which an agent reads parts of Python's standard library."""
    rng = random.Random(1)
    sources = [path for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")) if path.stat().st_size > 20_000]
    (folder / "claude-code").mkdir(parents=True)
    for _ in range(sessions):
        session, parent, lines = _new_id(rng), None, []
        messages = [{"role": "user", "content": " ".join(rng.choices(WORDS, k=30))}]
        for source in rng.choices(sources, k=rng.randrange(4, 100)):
            messages += _read_call(rng, source)
        for n, message in enumerate(messages):
            record = {"parentUuid": parent, "isSidechain": False, "cwd": "/project", "sessionId": session}
            parent, time = _new_id(rng), f"2026-01-01T10:{n // 60:02}:{n % 60:02}.000Z"
            record |= {"type": message["role"], "message": message, "uuid": parent, "timestamp": time}
            lines.append(orjson.dumps(record) + b"\n")
        (folder / "claude-code" / f"{session}.jsonl").write_bytes(b"".join(lines))
    return folder


def _read_call(rng: random.Random, source: Path) -> list[dict]:
    call, start = f"toolu_{_new_id(rng)}", rng.randrange(15_000)
    text = source.read_text("utf-8")[start : start + int(rng.expovariate(1 / 2600)) + 1]
    said = {"type": "text", "text": " ".join(rng.choices(WORDS, k=20))}
    use = {"type": "tool_use", "id": call, "name": "Read", "input": {"file_path": f"/project/{source.name}"}}
    usage = {"input_tokens": rng.randrange(90_000), "output_tokens": rng.randrange(900)}
    return [
        {"id": f"msg_{_new_id(rng)}", "role": "assistant", "content": [said, use], "usage": usage},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call, "content": text}]},
    ]


def _new_id(rng: random.Random) -> str:
    return str(uuid.UUID(int=rng.getrandbits(128), version=4))


def _is_json(line: bytes) -> bool:
    try:
        orjson.loads(line)
    except ValueError:
        return False
    return True
