"""What commands print: data on standard output, in UTF-8 whatever the locale, and all else on standard error.

Text from a tape is other people's, so on a terminal its control characters are shown and not obeyed.
"""

from __future__ import annotations

import io
import re
import select
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from tapehead.cli.warning_lines import once_each
from tapehead.format import jsontext

if TYPE_CHECKING:
    from tapehead.cli.bar import Bar

PROGRESS_DELAY_SECONDS = 0.5

# C0 and C1 controls, and the marks that reorder the text around them.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_bar: Bar | None = None


class StdoutError(OSError):
    """Standard output took no more, for a reason other than a closed pipe."""


class _WholeWrites(io.FileIO):
    """Writes every byte or raises. Python's own unbuffered stream drops what a short write leaves over."""

    _failed = False

    def write(self, data: Any, /) -> int:
        rest = memoryview(data)
        try:
            while rest and not self._failed:  # after one failure, the last flush must not tell it again
                if (count := super().write(rest)) is None:  # a full pipe that its owner made non-blocking
                    select.select([], [self], [])
                else:
                    rest = rest[count:]
        except OSError as error:
            self._failed = True
            if isinstance(error, BrokenPipeError):
                raise
            raise StdoutError(error.errno, error.strerror, "standard output") from None
        except KeyboardInterrupt:
            self._failed = True  # the buffer cannot learn how much went out, and would send it again
            raise
        return len(data)


@contextmanager
def printing() -> Iterator[None]:
    """Surround one command. All that it prints, click's help included, is written whole or raises StdoutError."""
    global _warn_once
    _warn_once = once_each(note)
    stream = sys.stdout
    if stream is sys.__stdout__ and isinstance(stream, io.TextIOWrapper):  # not one that the calling program set
        stream.flush()
        file = _WholeWrites(stream.fileno(), "w", closefd=False)
        buffer = file if stream.write_through else io.BufferedWriter(file)
        stream = io.TextIOWrapper(buffer, "utf-8", "backslashreplace", write_through=True)
    with redirect_stdout(stream):
        try:
            yield
        except KeyboardInterrupt:
            with suppress(OSError):  # Ctrl-C also ends the pipe's reader, and that must not change the status
                flush()
            raise
        finally:
            flush()


def is_terminal() -> bool:
    return sys.stdout.isatty()


def escape(text: str, *, keep: str = "") -> str:
    """Spell out the control characters that are not in `keep`."""
    if text.isprintable():
        return text
    return _CONTROL.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def write(data: bytes) -> None:
    """Print bytes as they are."""
    sys.stdout.buffer.write(data)


def flush() -> None:
    sys.stdout.flush()


def line(text: str = "") -> None:
    """Print text and a newline."""
    if is_terminal():
        with _bar.aside() if _bar else nullcontext():
            write(_encode(escape(text, keep="\n\t")))
            flush()
    else:
        write(_encode(text))


def json_line(value: object, dumps: Callable[[object], bytes] = jsontext.dumps) -> None:
    """Print a value as one line of JSON."""
    data = dumps(value)
    if is_terminal():
        json_text(data.decode())
    else:
        write(data + b"\n")


def json_text(text: str) -> None:
    """Print a line that is JSON already. On a terminal, control characters get JSON's own escapes."""
    line(_CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text) if is_terminal() else text)


def note(text: str) -> None:
    """Print one line on standard error."""
    with _bar.aside() if _bar else nullcontext():
        print(escape(text), file=sys.stderr, flush=True)


_warn_once: Callable[[str], None] = note


def warn(text: str) -> None:
    """Print one line on standard error, under the program's name, unless this command has printed it already."""
    _warn_once(f"tapehead: {text}")


def _encode(text: str) -> bytes:
    return (text + "\n").encode("utf-8", "backslashreplace")


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, right: Iterable[str] = ()) -> None:
    """Print aligned columns, a line a row. Columns of numbers, and those named in `right`, align right.

    A rich table would take seconds over 10,000 rows, and would cut cells to fit.
    """
    long_table(headers, [list(rows)], right=right)


def long_table(
    headers: Sequence[str], pages: Iterable[Sequence[Sequence[object]]], *, right: Iterable[str] = ()
) -> None:
    """As `table`, holding one page of rows at a time. A later page widens a column if it must."""
    to_right = set(right)
    widest = [0] * len(headers)
    for number, rows in enumerate(pages):
        columns = []
        for index, header in enumerate(headers):
            column = [row[index] for row in rows]
            numeric = header in to_right or all(isinstance(value, int | float | None) for value in column)
            cells = [] if number else [escape(header)]
            cells += ("" if value is None else escape(str(value)) for value in column)
            widths = [_width(cell) for cell in cells]
            widest[index] = max([widest[index], *widths])
            pads = (" " * (widest[index] - width) for width in widths)
            columns.append([pad + cell if numeric else cell + pad for cell, pad in zip(cells, pads, strict=True)])
        for cells_of_row in zip(*columns, strict=True):
            line("  ".join(cells_of_row).rstrip())


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def size(count: float) -> str:
    """A count of bytes, as in 1.2 MB."""
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.95:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"


def clock(seconds: float | None) -> str:
    """Unix seconds as local time."""
    if seconds is None:
        return "-"
    try:
        return _local_time(seconds // 1)
    except (OverflowError, OSError, ValueError):
        return f"{seconds:.0f}"


@lru_cache(maxsize=1)
def _local_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


@contextmanager
def progress(title: str, total: float | None, *, prints: bool = False) -> Iterator[Callable[[float], None]]:
    """Give a function that takes the amount done since its last call. Without a total, no call is needed.

    A bar appears on a terminal once the work has lasted a moment. Work that `prints` as it goes shows its
    own progress, and gets a bar only when that output goes elsewhere.
    """
    global _bar
    if not sys.stderr.isatty() or (prints and is_terminal()) or _bar is not None:
        yield lambda amount: None
        return
    from tapehead.cli.bar import Bar

    _bar = Bar(escape(title), total, PROGRESS_DELAY_SECONDS)
    try:
        yield _bar.advance
    finally:
        _bar.close()
        _bar = None
