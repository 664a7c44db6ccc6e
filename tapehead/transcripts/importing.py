"""Import one source to one tape."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from msgspec.structs import asdict, replace

import tapehead
from tapehead import Reader, Writer
from tapehead.engine import StrPath, disk
from tapehead.format import FRAME_SIZE_MAX, jsontext
from tapehead.transcripts import detect, side_files
from tapehead.transcripts.documents import Document
from tapehead.transcripts.errors import SourceError
from tapehead.transcripts.formats import CHAT, FORMATS, format_named
from tapehead.transcripts.lines import time_of
from tapehead.transcripts.merge import Merge, Rewritten, append_reserved
from tapehead.transcripts.origin import LABEL_KEY, Origin, origin
from tapehead.transcripts.parts import PLAIN, SOURCE
from tapehead.transcripts.stream import Stream

STDIN = "-"

OnBadLine = Callable[[int, str], object] | None
OnRead = Callable[[int], object] | None


@dataclass(slots=True)
class Imported:
    """What one import did."""

    source: str
    tape: str
    format: str
    lines: int = 0  # in the source; for a JSON document, the parts that it was cut into
    added: int = 0  # of those, the ones that the tape did not have
    bad_lines: int = 0  # among the added
    dropped: int = 0  # lines that a rewritten source has lost. They stay on the tape
    scrubbed_dropped: int = 0  # of those, the scrubbed ones. A changed copy may have come back
    repair: int | None = None  # the number of the repair frame, if a torn tail was closed first
    looks_like: str | None = None  # the format that would be detected, if the one that was named does not fit


class Source:
    """An open source whose format is known. It can be imported once."""

    def __init__(self, stream: Stream, path: str, format: str | None) -> None:
        self.stream = stream
        sample = detect.sample(stream, expect_chat=format == CHAT.name)
        document = self._document() if sample.document and format != PLAIN else None
        self._found = document.format if document else sample.format
        self._unfit = detect.formats_without(sample.records)
        self.document = document if format in (None, self._found) else None
        self.origin = Origin(path, format or self._found, stream.encoding, format is None)
        self.first_records = sample.records
        self.first_time = next(filter(None, map(time_of, sample.records)), None)

    def other_format(self, named: str) -> str | None:
        """The detected format, if the one that the user named seems wrong.

        That no format was detected counts against the named one only if it recognises none of the records.
        """
        if named in (PLAIN, self._found) or (self._found == PLAIN and named not in self._unfit):
            return None
        return self._found

    def _document(self) -> Document | None:
        data, whole = self.stream.head(FRAME_SIZE_MAX)
        if not whole:
            raise self.stream.error(
                f"is one JSON document of more than {FRAME_SIZE_MAX >> 20} MiB, and those are read whole",
                'Save it as JSONL (jq -c ".[]"), or keep it as plain lines with --format jsonl.',
            )
        document = Document(data)
        return document if document.format != PLAIN else None


@contextmanager
def open_source(source: StrPath, format: str | None, on_read: OnRead) -> Iterator[Source]:
    if format is not None and format not in FORMATS:
        raise ValueError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
    if source == STDIN:
        yield Source(Stream(sys.stdin.buffer, "standard input", on_read), STDIN, format)
        return
    with disk.open_file(source, "rb") as file:
        yield Source(Stream(file, os.fspath(source), on_read), disk.real_path(os.fspath(source)), format)


def import_file(
    source: StrPath,
    tape: StrPath,
    *,
    format: str | None = None,
    lock_timeout: float = 0,
    on_bad_line: OnBadLine = None,
    on_read: OnRead = None,
) -> Imported:
    """Bring the tape up to date with the source, a file or "-" for standard input, and sync it.

    `on_bad_line` gets the number and the fault of each new line that has one; the line is kept.
    `on_read` gets the count of bytes in each read from the source.
    """
    with (
        open_source(source, format, on_read) as opened,
        tapehead.open(tape, "a", **writer_options(opened, lock_timeout)) as writer,
    ):
        result = record(opened, writer, on_bad_line)
    side_files.keep(os.fspath(source), result.tape, format_named(result.format), lock_timeout)
    return result


def writer_options(source: Source, lock_timeout: float) -> dict[str, Any]:
    meta = {LABEL_KEY: asdict(source.origin)}
    return {"durability": "buffered", "lock_timeout": lock_timeout, "meta": meta}


def record(source: Source, writer: Writer, on_bad_line: OnBadLine, *, may_rewrite: bool = True) -> Imported:
    """Append to the tape what it lacks of the source.

    Without `may_rewrite`, this raises Rewritten if the source does not begin with all that the tape holds.
    """
    # A Reader of its own, because reading through a buffered Writer would flush it at every line.
    with tapehead.open(writer.path) as tape:
        before = origin(tape)
        detected = source.origin.detected and (before is None or before.detected)
        now = replace(source.origin, format=_format_for(source, tape, before), detected=detected)
        repair = len(tape) - 1 if writer.repaired else None
        result = Imported(source.stream.name, os.fspath(writer.path), now.format, repair=repair)
        result.looks_like = None if detected else source.other_format(now.format)

        def on_fault(line: int, fault: str) -> None:
            result.bad_lines += 1
            if on_bad_line:
                on_bad_line(line, fault)

        merge = Merge(
            tape,
            writer,
            format_named(now.format),
            first_time=source.first_time,
            on_fault=on_fault,
            may_rewrite=may_rewrite,
        )
        if before is None or (now.format, now.encoding) != (before.format, before.encoding):
            if not may_rewrite:
                raise Rewritten
            append_reserved(writer, SOURCE, jsontext.dumps(asdict(now)), source.first_time)
        result.lines = _feed(source, merge, on_fault)
        merge.finish(source.stream.undecoded)
    result.added, result.dropped, result.scrubbed_dropped = merge.added, merge.dropped, merge.scrubbed_left
    if source.document and before and before.format != now.format:
        result.dropped = 0  # the lines are all there, cut in other places
    return result


def _feed(source: Source, merge: Merge, on_fault: Callable[[int, str], None]) -> int:
    """Give the merge every part of the source, and count them."""
    if source.document is None:
        for lines, end in source.stream.lines():
            merge.add_lines(lines, end)
        return merge.line
    count = 0
    for piece in source.document.pieces():
        merge.line = piece.line
        merge.add(piece.data, piece.end, piece.role, is_record=piece.is_record)
        count += 1
    if source.document.broken_line and merge.added:
        on_fault(source.document.broken_line, "is where the JSON breaks off; no message after it is read")
    return count


def _format_for(source: Source, tape: Reader, before: Origin | None) -> str:
    """A tape keeps its format, unless that was plain JSONL, or its own lines show that it was the wrong one."""
    now = source.origin
    if before is None:
        if next(iter(tape), None) is not None:
            raise SourceError("holds frames that were not imported", tape.path, hint="Import to a new tape.")
        return now.format
    if now.detected and (now.format == PLAIN or not before.detected):
        if before.format != now.format:
            source.document = None
        return before.format
    if before.format not in (PLAIN, now.format) and detect.stored_format(tape) != now.format:
        raise SourceError(
            f"was imported as {before.format}, and {source.stream.name} would be {now.format}",
            tape.path,
            hint="Import it to a new tape.",
        )
    return now.format
