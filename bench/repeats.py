"""What references and `pack` save: `python -m bench.repeats TRANSCRIPTS`. It needs the zstd command.

The rollout is the real Codex one with the most lines. Random images are added along it, and every 60 lines a
`compacted` record repeats all the images so far.
"""

import argparse
import base64
import contextlib
import filecmp
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from unittest import mock

import tapehead
from bench import common
from tapehead.engine import disk
from tapehead.transcripts import import_file

IMAGES, COMPACTION_LINES, STEPS = 20, 60, 20


def zstd_size(path: Path, *flags: str) -> int:
    return len(subprocess.check_output(["zstd", "-3", "-c", *flags, path]))


def rollout(real: list[bytes]) -> Iterator[bytes]:
    noise, images = random.Random(0), []
    for number, line in enumerate(real, 1):
        yield line
        with contextlib.suppress(ValueError):  # a real line may be broken
            stamp = json.loads(line)["timestamp"]
        if number * IMAGES // len(real) > len(images):
            data = base64.b64encode(noise.randbytes(noise.randint(100_000, 700_000))).decode()
            content = [{"type": "input_image", "image_url": f"data:image/png;base64,{data}"}]
            images.append({"type": "message", "role": "user", "content": content})
            yield record(stamp, "response_item", images[-1])
        if number % COMPACTION_LINES == 0:
            yield record(stamp, "compacted", {"message": "", "replacement_history": images})


def record(stamp: str, kind: str, payload: dict) -> bytes:
    return json.dumps({"timestamp": stamp, "type": kind, "payload": payload}, separators=(",", ":")).encode() + b"\n"


def images(transcripts: Path, scratch: Path) -> None:
    real = max((path.read_bytes().splitlines(keepends=True) for path in transcripts.glob("codex/*.jsonl")), key=len)
    source, whole, stepped = scratch / "rollout.jsonl", scratch / "whole.tape", scratch / "stepped.tape"
    count, lines = sum(1 for _ in rollout(real)), rollout(real)
    for _ in range(STEPS):
        with source.open("ab") as file:
            file.writelines(islice(lines, -(-count // STEPS)))
        import_file(source, stepped)
    size, peer = source.stat().st_size, zstd_size(source, "--long=27")
    measured = common.run("import", source, "-o", whole, quiet=True)
    print(f"rollout: {size / 1e6:.1f} MB in {count:,} lines; zstd -3 --long=27: {peer / 1e6:.2f} MB")
    print(f"import: {size / 1e6 / measured.seconds:.0f} MB/s as a whole process, peak {measured.peak / 1e6:.0f} MB")
    for name, tape in (("at once", whole), (f"in {STEPS} steps", stepped)):
        print(f"tape, {name}: {tape.stat().st_size / 1e6:.2f} MB, {tape.stat().st_size / peer:.3f} times zstd")
        measured = common.run("export", tape, "-o", copy := scratch / "copy.jsonl", quiet=True)
        if not filecmp.cmp(source, copy, shallow=False):
            sys.exit("The export differs from the source.")
        print(f"  export: the same bytes, {size / 1e6 / measured.seconds:.0f} MB/s, peak {measured.peak / 1e6:.0f} MB")
        copy.unlink()
    gets(whole)


def gets(path: Path) -> None:
    """The bytes that one `get` reads from a freshly opened tape."""
    with tapehead.open(path) as tape:
        sizes = {frame.seq: len(frame.data) for frame in tape}
    small = random.Random(0).sample([seq for seq, size in sizes.items() if size < 32 * 1024], 100)
    large = [seq for seq, size in sizes.items() if size > 10**6]
    reads = sorted(read_to_get(path, seq) for seq in small)
    print(f"get, a small frame: reads {reads[50] / 1e3:.0f} kB (median), {reads[-1] / 1e3:.0f} kB at most")
    shares = [read_to_get(path, seq) / sizes[seq] for seq in large]
    print(f"get, a compaction over 1 MB: reads {min(shares):.2f} to {max(shares):.2f} times the frame's size")


def read_to_get(path: Path, seq: int) -> int:
    def spy(name: str) -> mock._patch:
        return mock.patch.object(disk.File, name, autospec=True, side_effect=getattr(disk.File, name))

    with tapehead.open(path) as tape, spy("read") as read, spy("read_into") as read_into:
        tape[seq]
    return sum(call.args[2] for call in read.call_args_list) + sum(len(c.args[2]) for c in read_into.call_args_list)


def packed(transcripts: Path, scratch: Path) -> None:
    print("\n| sources | files | MB | zstd -3, MB | tapes, MB | packed, MB | packed / zstd |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    rows = {}
    for agent in common.AGENTS:
        each = []
        for source in sorted((transcripts / agent).glob("*.jsonl")):
            import_file(source, tape := scratch / f"{agent}-{source.stem}.tape")
            size = tape.stat().st_size
            each.append((1, source.stat().st_size, zstd_size(source), size, size - tapehead.pack(tape).bytes))
        rows[agent] = [sum(column) for column in zip(*each, strict=True)]
    rows["all"] = [sum(column) for column in zip(*rows.values(), strict=True)]
    for name, (files, *sizes) in rows.items():
        print(f"| {name} | {files} | {' | '.join(f'{n / 1e6:.3f}' for n in sizes)} | {sizes[3] / sizes[1]:.3f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcripts", type=Path, help="a folder with claude-code/, codex/ and pi/")
    parser.add_argument("--dir", help="where to put the files")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.dir) as folder:
        common.keep_bytecode(Path(folder))
        images(args.transcripts, Path(folder))
        packed(args.transcripts, Path(folder))


if __name__ == "__main__":
    main()
