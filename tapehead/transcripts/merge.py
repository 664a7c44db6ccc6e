"""Append to a tape what makes it hold a new version of its source.

Nothing about the last import is trusted, since sources are truncated in place: the source is compared with
the frames. After each frame the tape holds a prefix of the new version, so a crash needs no cleaning up.
"""

import time
from collections.abc import Callable, Iterable
from itertools import chain, islice

from tapehead import Frame, Reader, Writer
from tapehead.format import jsontext
from tapehead.transcripts import parts, scrubbed
from tapehead.transcripts.abridge import abridged, is_whole
from tapehead.transcripts.formats import Format
from tapehead.transcripts.lines import examine, ordinary_time
from tapehead.transcripts.parts import AGAIN, CUT, KIND_OF, PARTS, RAW, REST, TRIM, Part
from tapehead.transcripts.records import records
from tapehead.transcripts.stored_lines import StoredLines


class Rewritten(Exception):
    """The source does not start with what the tape holds, and the caller asked to stop at that."""


class Shorter(Rewritten):
    """The tape has all that the source has, and more."""


class Merge:
    """Takes the source's parts in order. `tape` is the tape as it was before."""

    def __init__(
        self,
        tape: Reader,
        writer: Writer,
        format: Format,
        *,
        first_time: float | None,
        on_fault: Callable[[int, str], object],
        may_rewrite: bool = True,
    ) -> None:
        self.line = self.added = 0
        self._tape, self._writer, self._format = tape, writer, format
        self._time, self._on_fault, self._may_rewrite = first_time, on_fault, may_rewrite
        self._old = parts.newest(tape)
        self._comparing = True
        self._leading = True
        self._stored: StoredLines | None = None
        self._scrubbed_seen: set[int] = set()

    @property
    def dropped(self) -> int:
        """The lines of the last version that the new one lacks. A line that it had twice counts twice."""
        return self._stored.missing if self._stored else 0

    @property
    def scrubbed_left(self) -> int:
        return self._stored.scrubbed_left if self._stored and self.dropped else 0

    def skip(self, count: int, stretches: list[range]) -> None:
        """Take the caller's word that the source's first `count` lines are all that the tape holds of it.

        `stretches` are the tape's `parts.dropped`.
        """
        self.line, self._leading = count, False
        self._stop_comparing(stretches=stretches)

    def add_lines(self, lines: list[bytes], end: bytes) -> None:
        """As `add` for each line, but quicker for the ordinary lines that come after the comparison has ended."""
        append, kind = self._writer.append, KIND_OF[Part(self._format.name, "", end)]
        for data in lines:
            self.line += 1
            if self._comparing or self._leading or (own_time := ordinary_time(data, self._format)) is None:
                self.add(data, end)
                continue
            self._time = own_time or self._time
            if self._stored:
                self._place(data, kind)
            else:
                append(data, kind=kind, time=self._time)
                self.added += 1

    def add(self, data: bytes, end: bytes, role: str = "", *, is_record: bool = True) -> None:
        """`role` is given where the line alone does not tell it."""
        if self._comparing:
            self._compare(data, end, role, is_record)
        else:
            self._store(data, end, role, is_record)
        if self._leading and b"{" in data:
            self._leading = False

    def finish(self, undecoded: bytes) -> None:
        """The source has ended. `undecoded` is half a character that was left at its end, if any."""
        old = next(self._old, None) if self._comparing else None
        if old and undecoded and (old[1].kind, old[1].data) == (RAW, undecoded):
            old, undecoded = next(self._old, None), b""
        if old:
            try:
                self._cut(*old)
            except Rewritten:
                raise Shorter from None
        if undecoded:
            self._writer.append(undecoded, kind=RAW, time=self._time)
        if self._stored:
            self._stored.finish()

    def _compare(self, data: bytes, end: bytes, role: str, is_record: bool) -> None:
        """Compare a part of the source with the tape's next one. If they differ, cut there and store the part."""
        for place, old in self._old:
            stored, part = old.data, PARTS[old.kind]
            if self._time is not None:
                self._time = old.time
            if part.format != self._format.name or not (is_record or part.role == role):
                self._cut(place, old)
                break
            if part.end == end and stored == data:
                return
            if part.end == end and scrubbed.covers(stored, data):
                self._scrubbed_seen.add(old.seq)
                return
            length = None if part.end else scrubbed.prefix_length(stored, data)
            if length is None or not (is_record and _stays(stored, data[length:])):
                self._cut(place, old)
                self._store(data, end, role, is_record, _masked(stored, data, end, length))
                return
            # The stored line was whole but for its end. What follows it is a part of its own.
            data, role = data[length:], ""
            if not data.strip(b" \t\r"):
                self._compare_rest(data + end)
                return
        else:
            self._stop_comparing()
        self._store(data, end, role, is_record)

    def _compare_rest(self, rest: bytes) -> None:
        """Compare the end of a line that was stored without one, and append what the tape lacks of it.

        A line end can arrive in steps, as with a carriage return and then a newline.
        """
        while rest:
            place, old = next(self._old, (0, None))
            if old is None:
                self._stop_comparing()
            elif old.kind == REST and rest.startswith(old.data):
                rest = rest[len(old.data) :]
                continue
            else:
                self._cut(place, old)
            self._append_reserved(REST, rest)
            return

    def _stop_comparing(
        self, start: int | None = None, left: Iterable[tuple[int, Frame]] = (), stretches: list[range] | None = None
    ) -> None:
        """`left` are the lines of the last version that were not matched, from the place `start` on."""
        self._comparing = False
        stretches = parts.dropped(self._tape) if stretches is None else stretches
        if stretches or start is not None:
            start = len(self._tape) if start is None else start
            self._stored = StoredLines(self._tape, stretches, start, iter(left), self._scrubbed_seen)

    def _cut(self, place: int, old: Frame) -> None:
        """Record that the new version lacks the stored part `old`, at this place, and all that follow it."""
        lines = (placed for placed in self._old if placed[1].kind not in (REST, RAW))
        following = list(islice(lines, 1))
        # One frame that no session could read is no loss: an unfinished line, or a document's closing text.
        unread = not following and not PARTS[old.kind].end and not is_whole(old.data)
        if not unread and not self._may_rewrite:
            raise Rewritten
        self._stop_comparing(place, chain([(place, old)], following, self._old))
        self._append_reserved(TRIM if unread else CUT, jsontext.dumps({"from": place, "format": self._format.name}))

    def _store(self, data: bytes, end: bytes, role: str, is_record: bool, masked: bytes | None = None) -> None:
        fault = None
        if is_record and role != "tools":
            own_role, own_time, fault = examine(data, end, self._format, leading=self._leading)
            role, self._time = role or own_role, own_time or self._time
        if self._place(data, KIND_OF[Part(self._format.name, role, end)], masked) and fault:
            self._on_fault(self.line, fault)

    def _place(self, data: bytes, kind: str, masked: bytes | None = None) -> bool:
        """Store the line, or point at the frame that holds it already. Returns whether it was stored."""
        if self._stored:
            frame, found = self._stored.find(data, kind)
            if frame is not None:
                if frame.data == data or (with_return := data.endswith(b"\r")) == frame.data.endswith(b"\r"):
                    pointer = b'{"frame":%d}' % frame.seq
                else:
                    pointer = jsontext.dumps({"frame": frame.seq, "cr": with_return})
                append_reserved(self._writer, AGAIN, pointer, self._time)
                return False
            data = masked if masked is not None and found is data else found
        self._writer.append(data, kind=kind, time=self._time)
        self.added += 1
        return True

    def _append_reserved(self, kind: str, data: bytes) -> None:
        append_reserved(self._writer, kind, data, self._time)


def append_reserved(writer: Writer, kind: str, data: bytes, when: float | None) -> None:
    """Append a frame of a reserved kind, which `Writer.append` would refuse."""
    writer.copy_frame(Frame(0, time.time() if when is None else when, kind, data))


def _stays(stored: bytes, more: bytes) -> bool:
    """Whether a line that was stored without its end means the same now that `more` follows it."""
    return is_whole(stored) or not (more.strip() or records(abridged(stored)))


def _masked(stored: bytes, data: bytes, end: bytes, length: int | None) -> bytes | None:
    """The line without the values that were scrubbed from a longer or shorter copy of it."""
    if length is not None:
        return stored + data[length:]
    return None if end else scrubbed.cut_short(stored, data)
