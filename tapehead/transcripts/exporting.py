"""A tape as JSONL: the source's own bytes if it was imported, and otherwise a payload a line."""

import os
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from tapehead import Frame, Reader
from tapehead.engine import OnDamage, StrPath, disk, replacing
from tapehead.transcripts import parts
from tapehead.transcripts.origin import origin
from tapehead.transcripts.parts import PARTS, RAW
from tapehead.transcripts.stream import BLOCK_SIZE


def export(
    tape: Reader,
    *,
    kinds: str | Iterable[str] | None = None,
    since: float | datetime | None = None,
    until: float | datetime | None = None,
    on_damage: OnDamage | None = None,
) -> Iterator[bytes]:
    """The bytes of the export, in blocks.

    An imported tape gives the newest version of its source, and any lines appended since, but not what a
    Session added. With a filter, any tape gives the payloads that `payloads` selects, each on a line.
    """
    source = origin(tape) if (kinds, since, until) == (None, None, None) else None
    if source is None:
        payloads = tape.payloads(kinds=kinds, since=since, until=until, on_damage=on_damage)
        return _in_blocks((data, b"\n") for data in payloads)
    return _source_bytes(tape, source.encoding, on_damage)


def export_file(tape: Reader, target: StrPath, **options: Any) -> None:
    """Write `export`, with its options, to a file. The file is replaced only once the whole export is written."""
    blocks = export(tape, **options)
    with replacing(os.fspath(target)) as name, disk.open_file(name, "wb") as file:
        file.writelines(blocks)


def _source_bytes(tape: Reader, encoding: str, on_damage: OnDamage | None) -> Iterator[bytes]:
    raw: list[bytes] = []
    placed = parts.newest(tape, on_damage=on_damage, others=True)
    blocks = _in_blocks(_pieces((frame for _, frame in placed), raw))
    if encoding == "utf-8":
        yield from blocks
    else:
        for block in blocks:
            yield _text(block).encode(encoding, "surrogatepass")
    yield from raw


def _pieces(listed: Iterator[Frame], raw: list[bytes]) -> Iterator[tuple[bytes, bytes]]:
    in_line = False
    for frame in listed:
        part = PARTS.get(frame.kind)
        if frame.kind == RAW:
            raw.append(frame.data)
        elif part is not None:
            in_line = part.end != b"\n" and not frame.data.endswith(b"\n")
            yield frame.data, part.end
        elif not frame.kind.startswith("session."):
            if in_line:
                yield b"", b"\n"
            in_line = False
            yield frame.data, b"\n"


def _in_blocks(pieces: Iterator[tuple[bytes, bytes]]) -> Iterator[bytes]:
    block = bytearray()
    try:
        for data, end in pieces:
            if len(data) >= BLOCK_SIZE:
                yield bytes(block)
                yield data
                block.clear()
            else:
                block += data
            block += end
            if len(block) >= BLOCK_SIZE:
                yield bytes(block)
                block.clear()
    except Exception:
        yield bytes(block)  # the frames before damage come out before its error
        raise
    yield bytes(block)


def _text(block: bytes) -> str:
    try:
        return block.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        return block.decode("utf-8", "replace")  # only an appended frame can be anything but text
