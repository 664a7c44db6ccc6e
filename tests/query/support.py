"""Tapes to ask questions of, and the answers that replay gives."""

import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import tapehead

START = 1_700_000_000
FILTERS = [
    {},
    {"kinds": "tool"},
    {"kinds": ["é", "tape.repair"]},
    {"kinds": []},
    {"since": START + 100.25, "until": datetime.fromtimestamp(START + 900, UTC)},
    {"internal": True},
]


def record(path, count, seed=0, **options):
    """Frames of several kinds: JSON, text, bytes and nothing."""
    chance = random.Random(seed)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with tapehead.open(path, "a", durability="buffered", segment_size=4096, **options) as tape:
        for n in range(count):
            payloads = [b'{"n":%d}' % n, f"wörd {n}".encode(), b"\xff" + chance.randbytes(200), b""]
            tape.append(chance.choice(payloads), kind=chance.choice(["event", "tool", "é"]), time=START + n * 0.75)
    return str(path)


def tear(path):
    with open(path, "ab") as file:
        file.write(b"half a chunk")
    return str(path)


def flip(path, share=0.5):
    data = bytearray(Path(path).read_bytes())
    data[int(len(data) * share)] ^= 4
    Path(path).write_bytes(data)
    return str(path)


def shelf(folder):
    """Tapes that are long, empty, plain, and repaired, in the order that their folder lists them."""
    paths = [
        record(folder / "a.tape", 2000, 1),
        record(folder / "b.tape", 0),
        record(folder / "c" / "it's plain.tape", 700, 2, compression=None),
        tear(record(folder / "d.tape", 50, 3)),
    ]
    record(paths[-1], 5)
    return paths


def replayed(paths, **filters):
    rows = []
    for path in paths:
        with tapehead.open(path) as tape:
            rows += [(path, f.seq, moment(f.time), f.kind, f.data) for f in tape.replay(**filters)]
    return rows


def moment(seconds):
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=round(seconds * 1e6))


def rows_of(table):
    return [tuple(row.values()) for row in table.to_pylist()]
