"""Size, speed and memory of importing: `python -m bench.importing TRANSCRIPTS`.

The large transcript is the real Claude Code files, repeated. Each repeat is megabytes from the last, far
outside the compression window. It needs about three times its size in free space under --dir.
"""

import argparse
import base64
import filecmp
import json
import os
import random
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import zstandard

from bench import common
from bench.common import AGENTS, Run
from tapehead.transcripts import import_file

run = partial(common.run, quiet=True)


def sizes(transcripts: Path, scratch: Path) -> None:
    print("| sources | files | JSONL, MB | zstd -1, MB | tapes, MB | tapes / zstd |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    rows = {}
    for agent in AGENTS:
        each = []
        for source in sorted((transcripts / agent).glob("*.jsonl")):
            data, tape = source.read_bytes(), scratch / f"{agent}-{source.stem}.tape"
            import_file(source, tape)
            each.append((1, len(data), len(zstandard.compress(data, 1)), tape.stat().st_size))
        rows[agent] = [sum(column) for column in zip(*each, strict=True)]
    rows["all"] = [sum(column) for column in zip(*rows.values(), strict=True)]
    for name, (files, raw, packed, tapes) in rows.items():
        print(f"| {name} | {files} | {raw / 1e6:.2f} | {packed / 1e6:.2f} | {tapes / 1e6:.2f} | {tapes / packed:.2f} |")


def row(job: str, source: Path, measured: Run) -> None:
    rate = source.stat().st_size / 1e6 / measured.seconds
    print(f"| {job} | {measured.seconds:.1f} | {rate:.0f} | {measured.peak / 1e6:.0f} |", flush=True)


def large(transcripts: Path, scratch: Path, size: int) -> None:
    files = sorted((transcripts / "claude-code").glob("*.jsonl"))
    block = b"".join(path.read_bytes().rstrip(b"\n") + b"\n" for path in files)
    source, tape, copy = scratch / "large.jsonl", scratch / "large.tape", scratch / "copy.jsonl"
    with source.open("wb") as file:
        while file.tell() < size:
            file.write(block)
        os.fsync(file.fileno())
    name = f"{source.stat().st_size / 1e9:.2f} GB"
    row(f"import, {name} of Claude Code", source, run("import", source, "-o", tape))
    before = tape.stat().st_size
    again = run("import", source, "-o", tape)
    row(f"import again ({tape.stat().st_size - before} bytes appended)", source, again)
    row("verify", source, run("verify", tape))
    row("export to a file", source, run("export", tape, "-o", copy))
    if not filecmp.cmp(source, copy, shallow=False):
        sys.exit("The export differs from the source.")
    for path in (source, tape, copy):
        path.unlink()


def compactions(scratch: Path, count: int) -> None:
    """A Codex rollout whose every compaction repeats ten images of 1 MiB."""
    noise = random.Random(0)
    urls = ("data:image/png;base64," + base64.b64encode(noise.randbytes(3 << 18)).decode() for _ in range(10))
    items = [{"type": "message", "role": "user", "content": [{"type": "input_image", "image_url": u}]} for u in urls]
    compacted = {"type": "compacted", "payload": {"message": "", "replacement_history": items}}
    line = json.dumps(compacted).encode() + b"\n"
    source, tape = scratch / "images.jsonl", scratch / "images.tape"
    with source.open("wb") as file:
        file.write(b'{"type":"session_meta","payload":{"id":"1"}}\n')
        file.writelines([line] * count)
        os.fsync(file.fileno())
    row(f"import, {count} Codex compactions of {len(line) / 1e6:.0f} MB", source, run("import", source, "-o", tape))
    source.unlink()
    measured = run("context", tape, "--json")
    print(f"| context of that tape | {measured.seconds:.1f} | | {measured.peak / 1e6:.0f} |")


def many(scratch: Path, count: int) -> None:
    """Copies of the smaller half of the real tapes."""
    tapes = sorted(scratch.glob("claude-code-*.tape"), key=lambda path: path.stat().st_size)
    folder = scratch / "many"
    folder.mkdir()
    for n in range(count):
        shutil.copy(tapes[n % (len(tapes) // 2)], folder / f"{n}.tape")
    for command in ("ls", "verify"):
        measured = run(command, folder)
        print(f"| {command}, {count:,} small tapes | {measured.seconds:.1f} | | |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcripts", type=Path, help="a folder with claude-code/, codex/ and pi/")
    parser.add_argument("--megabytes", type=int, default=1000, help="the size of the large transcript")
    parser.add_argument("--compactions", type=int, default=200)
    parser.add_argument("--dir", help="where to put the files")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.dir) as folder:
        sizes(args.transcripts, Path(folder))
        print("\n| command | seconds | MB/s of source | peak memory, MB |\n| --- | ---: | ---: | ---: |")
        large(args.transcripts, Path(folder), args.megabytes * 10**6)
        compactions(Path(folder), args.compactions)
        many(Path(folder), 10_000)


if __name__ == "__main__":
    main()
