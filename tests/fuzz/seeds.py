"""Inputs for the Python targets to start from."""

import random
import tempfile
from pathlib import Path

import tapehead
from tests.safety import forge

GOLDEN = Path(__file__).parents[2] / "spec" / "golden" / "engine"


def _written(compression):
    """A tape with seals and a mark, then torn, then repaired."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.tape")
        for _ in range(2):
            with tapehead.open(path, "a", compression=compression, segment_size=150) as writer:
                for i in range(5):
                    writer.append(b"frame %d " % i * i, kind=["event", "é"][i % 2], time=i)
                writer.sync()
                writer.extend([b"one", b"two"], time=9)
            whole = path.read_bytes()
            path.write_bytes(whole[:-50])
            yield from (whole, whole[:-50])


def _compressed(payload):
    """A recipe whose one step is real zstd blocks, for the fuzzer to bend."""
    raw = forge.frame(payload)
    blocks = forge.Forge().compress(raw, True)[len(forge.ZSTD_START) :]
    return bytes([2, 0, len(blocks)]) + blocks + b"\1" + len(raw).to_bytes(2, "little") + b"\0"


def seeds(target):
    if target == "label":
        return [forge.label(), forge.label()[12:-8], b'{"a":[1,2.5e3,null,true,"\\ud800\\n"],"b":{}}']
    if target == "seal":
        kinds = forge.seal_body()[:-1] + b"\1\2\0\0\0\4note"
        return [kinds, forge.seal_body(4, [(900, 9), (500, 5)], [(200, 3), (100, 1)])]
    if target == "is_json":
        text = '{"a": [-0.5e+3, true, false, null], "a longer key, é中😀": "\\ud83d\\ude00\\u00e9\\n"}'
        return [text.encode(), b"", b"NaN", b'"\\ud800"', *(b"[" * n + b"]" * n for n in (64, 65))]
    if target == "file":
        tapes = [*_written(None), *_written("zstd"), (GOLDEN / "references.tape").read_bytes()]
        return [mode + tape for tape in tapes for mode in (b"\x00", b"\xff")]
    rng = random.Random(0)
    if target in ("repeats", "heal"):
        return [rng.randbytes(1200) for _ in range(20)]
    texts = [b"to and fro " * 30, bytes(rng.choices(b"aaaabbc", k=400))]
    recipes = [bytes(rng.choices(range(12), k=size)) for size in range(10, 200, 10)]
    return [*recipes, *(_compressed(text) * count for text in texts for count in (1, 3))]
