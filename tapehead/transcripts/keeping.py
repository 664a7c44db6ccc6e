"""Keep a running harness's sessions in a store, at the cost of what is new.

A note on each source says how far it has been imported. It holds no text and no digest, and losing it costs one
whole comparison.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import IO

import msgspec

import tapehead
from tapehead import Bookmark, Reader, Store, TapeError
from tapehead.engine import disk
from tapehead.transcripts import parts, scrubbed, side_files, stores
from tapehead.transcripts.formats import format_named
from tapehead.transcripts.importing import Imported, OnRead
from tapehead.transcripts.merge import Merge
from tapehead.transcripts.notes import read_note, write_note
from tapehead.transcripts.stream import BLOCK_SIZE, split_lines

_WHOLE_SIZE_MAX = 4 << 20  # a source up to this size is compared whole, which takes a few milliseconds
_END_SIZE = 1 << 16  # how much of a larger one is compared, at its start and where the last import ended
_OTHER_FRAMES_MAX = 200  # such as side files, among the first lines. With more, the source is compared whole


class _Note(msgspec.Struct):
    tape: str = ""  # its name in the store
    format: str = ""
    bookmark: bytes = b""
    inode: int = 0
    size: int = 0  # of what has been imported
    lines: int = 0
    stamp: str = ""  # of the source, if all of it was compared
    seen: str = ""  # its stamp at the last import of either sort
    files: dict[str, str] | None = None  # the side files' stamps
    dropped: list[tuple[int, int]] | None = None  # as `parts.dropped` gives, which reads every seal of the tape


def is_kept(source: str, store: Store) -> bool:
    """Whether a file is as it was when it was last compared whole. Its tape may have been deleted on purpose since."""
    return _read_note(source, store).stamp == disk.stamp_of(source)


def keep(
    source: str, store: Store, *, quick: bool = False, lock_timeout: float = 0, on_read: OnRead = None
) -> Imported:
    """As `import_into`. With `quick`, a large file that has grown is compared with its tape at both ends only."""
    note, status = _read_note(source, store), disk.status_of(source)
    path, stamp = os.path.join(store.root, note.tape), side_files.settled_stamp(source)
    is_current = _is_current(path, note)
    result = None
    may_have_grown = status.st_size > note.size or (status.st_size == note.size and disk.stamp(status) == note.seen)
    if quick and is_current and may_have_grown and status.st_ino == note.inode and note.size > _WHOLE_SIZE_MAX:
        result = _append(source, path, note, lock_timeout)
    if result is None:
        note.size, note.stamp, note.dropped = 0, stamp, None

        def count(size: int) -> None:
            note.size += size
            if on_read:
                on_read(size)

        result = stores.import_lines(source, store, lock_timeout=lock_timeout, on_read=count)
    elif stamp != note.stamp:
        note.stamp = ""
    known = note.files if is_current and result.tape == path else None
    note.files = side_files.keep(source, result.tape, format_named(result.format), lock_timeout, known)
    note.tape, note.format = os.path.basename(result.tape), result.format
    note.inode, note.seen, note.lines = status.st_ino, disk.stamp(status), result.lines
    with tapehead.open(result.tape) as tape:
        if note.dropped is None:
            note.dropped = [(part.start, part.stop) for part in parts.dropped(tape, on_damage=parts.skip_damage)]
        note.bookmark = bytes(tape.bookmark())
    write_note(store, disk.real_path(source), msgspec.msgpack.encode(note))
    return result


def _read_note(source: str, store: Store) -> _Note:
    with suppress(msgspec.DecodeError, ValueError):
        return msgspec.msgpack.decode(read_note(store, disk.real_path(source)), type=_Note)
    return _Note()


def _is_current(path: str, note: _Note) -> bool:
    with suppress(TapeError, OSError, ValueError), tapehead.open(path) as tape:
        return _ends_at(tape, note)
    return False


def _ends_at(tape: Reader, note: _Note) -> bool:
    bookmark = Bookmark.from_bytes(note.bookmark)
    return len(tape) == bookmark.frames and tape.holds(bookmark)


def _append(source: str, path: str, note: _Note, lock_timeout: float) -> Imported | None:
    """Import what follows `note.size`. None if the source does not look as if it had only grown."""
    if note.dropped is None:
        return None
    dropped = [range(*ends) for ends in note.dropped]
    with (
        disk.open_file(source, "rb") as file,
        tapehead.open(path, "a", durability="buffered", lock_timeout=lock_timeout) as writer,
        tapehead.open(path) as tape,
    ):
        if not (_ends_at(tape, note) and _has_same_ends(file, tape, note.size, dropped)):
            return None
        result = Imported(source, path, note.format)

        def on_fault(line: int, fault: str) -> None:
            result.bad_lines += 1

        merge = Merge(tape, writer, format_named(note.format), first_time=tape[-1].time, on_fault=on_fault)
        merge.skip(note.lines, dropped)
        file.seek(note.size)
        for lines, end in split_lines(iter(partial(file.read, BLOCK_SIZE), b""), source):
            merge.add_lines(lines, end)
        note.size, result.lines, result.added = file.tell(), merge.line, merge.added
        return result


def _has_same_ends(file: IO[bytes], tape: Reader, size: int, dropped: list[range]) -> bool:
    """Whether the file starts with the tape's first lines, and has its last lines just before the offset `size`.

    A change of length anywhere between would have moved those.
    """
    first = file.read(_END_SIZE).split(b"\n")[:-1]
    # What later frames say cannot change the first lines, unless the source has lost some of those.
    stop = len(first) + _OTHER_FRAMES_MAX
    lines = parts.newest(tape, None if dropped and dropped[0].start < stop else stop)
    stored = [frame.data for _, frame in islice(lines, len(first))]
    if len(stored) < len(first) or not all(a == b or scrubbed.covers(a, b) for a, b in zip(stored, first, strict=True)):
        return False
    last = b""
    for line in _last_lines(tape):
        if len(last := line + last) >= _END_SIZE:
            break
    file.seek(size - len(last := last[-_END_SIZE:]))
    return bool(last) and file.read(len(last)) == last


def _last_lines(tape: Reader) -> Iterator[bytes]:
    """Newest first, as far back as each is a whole line of the source."""
    for frame in tape.replay(reverse=True, internal=True):
        if frame.kind == parts.FILE:
            continue
        line = parts.line_of(tape, frame)
        if line is None or line.kind not in parts.PARTS or parts.PARTS[line.kind].end != b"\n":
            return
        yield line.data + b"\n"
