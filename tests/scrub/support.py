import tapehead


def write(path, *payloads, kind="event", **options):
    with tapehead.open(path, "a", **options) as tape:
        for data in payloads:
            tape.append(data.encode() if isinstance(data, str) else data, kind=kind)
    return path


def payloads(path):
    with tapehead.open(path) as tape:
        return list(tape.payloads())


def holds(path, value):
    """Whether any frame, the label or the file's own bytes have the value."""
    with tapehead.open(path) as tape:
        frames = [frame.kind.encode() + frame.data for frame in tape.replay(internal=True)]
        return any(value.encode() in data for data in [*frames, repr(tape.label.meta).encode(), path.read_bytes()])


def tear(path, text):
    """Leave a torn tail with the text in it."""
    with tapehead.open(path, "a", compression=None) as tape:
        tape.append(text.encode() + b" and then the power went")
        size = tape.size
    path.write_bytes(path.read_bytes()[: size - 5])
