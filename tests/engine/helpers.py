import random

import tapehead


def numbered(count, size=0):
    """Payloads that differ, and compress about as text does."""
    rng = random.Random(count)
    return [b"%d:" % i + rng.randbytes(size // 2).hex().encode() for i in range(count)]


def payloads(path, **filters):
    with tapehead.open(path) as tape:
        return list(tape.payloads(**filters))


def flip(path, offset):
    with open(path, "r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 1]))


def count_reads(monkeypatch):
    """A list that gets the size of each read from now on."""
    sizes = []
    read, read_into = tapehead.engine.disk.File.read, tapehead.engine.disk.File.read_into

    def counted(self, offset, size):
        data = read(self, offset, size)
        sizes.append(len(data))
        return data

    def counted_into(self, offset, buffer):
        sizes.append(size := read_into(self, offset, buffer))
        return size

    monkeypatch.setattr(tapehead.engine.disk.File, "read", counted)
    monkeypatch.setattr(tapehead.engine.disk.File, "read_into", counted_into)
    return sizes
