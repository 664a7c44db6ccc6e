from pathlib import Path

import tapehead
from tapehead.engine.mirror import open_objects


def write(path, *payloads, time=None, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with tapehead.open(path, "a", compression=None, **options) as tape:
        for payload in payloads:
            tape.append(payload, time=time)
    return Path(path)


def payloads(path):
    with tapehead.open(path) as tape:
        return list(tape.payloads())


def statuses(results):
    return [result.status for result in results]


def contents(mirror):
    objects = open_objects(mirror)
    return {key: objects.read(key) for key in objects.keys() if "/" in key}  # noqa: SIM118


def flip(path, text):
    """Change a bit where `text` is."""
    data = bytearray(Path(path).read_bytes())
    data[data.index(text)] ^= 1
    Path(path).write_bytes(data)
