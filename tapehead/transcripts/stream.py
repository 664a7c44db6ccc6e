"""A source as UTF-8 text, whatever its compression and encoding, read once and a block at a time."""

import codecs
import io
import re
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import IO, Any

import zstandard

from tapehead.format import FRAME_SIZE_MAX, MAGIC
from tapehead.transcripts.errors import SourceError

BLOCK_SIZE = 1 << 18
ENCODINGS = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")

_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_GZIP_BLOCK_SIZE = 1 << 16  # gzip allocates this much for each read, and fills little of a larger block
_ZSTD_SKIPPABLE = b"\x2a\x4d\x18"  # after one byte that varies; parallel zstd starts with such a frame
# zstandard's reader stops without an error where its input does. So one more frame is put after the file, and
# the file is whole only if that frame's text comes out unchanged.
_END_TEXT = b"end of the source"
_END_FRAME = zstandard.compress(_END_TEXT)
_UNPACK = "Unpack it first; only gzip and zstd are read directly."
_CONVERT = "Only text is imported, so save its records as JSONL first."
# Files that are not text, by a pattern for their first bytes.
_BINARY = {
    re.escape(MAGIC): ("a tape already", '"tapehead export" turns a tape into JSONL.'),
    rb"\xfd7zXZ\0": ("an xz file", _UNPACK),
    rb"BZh[1-9]1AY&SY": ("a bzip2 file", _UNPACK),
    rb"PK(\x03\x04|\x05\x06)": ("a zip file", _UNPACK),
    rb"7z\xbc\xaf\x27\x1c": ("a 7-Zip file", _UNPACK),
    rb"Rar!\x1a\x07": ("a RAR file", _UNPACK),
    rb"\x04\x22\x4d\x18": ("an LZ4 file", _UNPACK),
    rb".{257}ustar(\x0000|  \0)": ("a tar file", _UNPACK),
    rb"SQLite format 3\0": ("a SQLite database", _CONVERT),
    rb"\x37\x7f\x06[\x82\x83]": ("a SQLite database's write-ahead log", _CONVERT),
    rb".{8}DUCK.\0\0\0": ("a DuckDB database", _CONVERT),
    rb"PAR1[\x15\x18\x19]": ("a Parquet file", _CONVERT),
    rb"ARROW1\0\0": ("an Arrow file", _CONVERT),
    rb"Obj\x01": ("an Avro file", _CONVERT),
    rb"\x80[\x02-\x05]": ("a Python pickle", _CONVERT),
    rb"%PDF-\d": ("a PDF file", _CONVERT),
    rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a": ("an image", _CONVERT),
    rb"\x7fELF|\xcf\xfa\xed\xfe": ("a program", _CONVERT),
}
_START_SIZE = 512


class _Counted(io.RawIOBase):
    """A file that tells how many bytes each read took."""

    def __init__(self, file: Any, on_read: Callable[[int], object] | None) -> None:
        self._file, self._on_read = file, on_read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._file.readinto(buffer)
        if count and self._on_read:
            self._on_read(count)
        return count


class _WithEndFrame:
    """A zstd file, and then _END_FRAME."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file, self.ended = file, False
        # In two pieces, since zstd up to 1.5.7 drops a cut frame header if the next read starts with a whole frame.
        self._end = iter((_END_FRAME[:1], _END_FRAME[1:]))

    def read(self, size: int) -> bytes:
        if not self.ended and (data := self._file.read(size)):
            return data
        self.ended = True
        return next(self._end, b"")


class Stream:
    """`on_read` is told how many bytes of the file each read took."""

    def __init__(self, file: IO[bytes], name: str, on_read: Callable[[int], object] | None = None) -> None:
        self.name = name
        self.undecoded = b""  # half a character at the end; known once all is read
        source = io.BufferedReader(_Counted(file, on_read), BLOCK_SIZE)
        magic = source.peek(len(_ZSTD))
        if magic.startswith(_GZIP):
            blocks = self._gunzip(source)
        elif magic.startswith(_ZSTD) or magic[1:4] == _ZSTD_SKIPPABLE:
            blocks = self._unzstd(source)
        else:
            blocks = iter(partial(source.read1, BLOCK_SIZE), b"")
        start, blocks = _peek(blocks)
        for pattern, (what, hint) in _BINARY.items():
            if re.match(pattern, start, re.DOTALL):
                raise self.error(f"is {what}", hint)
        self.encoding = _encoding_of(start)
        self._blocks = blocks if self.encoding == "utf-8" else self._transcode(blocks)
        self._ahead = b""

    def error(self, problem: str, hint: str) -> SourceError:
        return SourceError(problem, self.name, hint=hint)

    def head(self, size: int) -> tuple[bytes, bool]:
        """At least the first `size` bytes, and whether that is all. They are still to be read."""
        blocks, held = [self._ahead], len(self._ahead)
        while held < size and (block := next(self._blocks, None)) is not None:
            blocks.append(block)
            held += len(block)
        self._ahead = b"".join(blocks)
        return self._ahead, held < size

    def lines(self) -> Iterator[tuple[list[bytes], bytes]]:
        return split_lines(chain(self._held(), self._blocks), self.name)

    def _held(self) -> Iterator[bytes]:
        ahead, self._ahead = self._ahead, b""
        for at in range(0, len(ahead), BLOCK_SIZE):
            yield ahead[at : at + BLOCK_SIZE]

    def _gunzip(self, source: io.BufferedIOBase) -> Iterator[bytes]:
        import gzip

        try:
            with gzip.GzipFile(fileobj=source) as file:
                yield from iter(partial(file.read1, _GZIP_BLOCK_SIZE), b"")
        except EOFError as error:
            raise self._broken("gzip", "it is cut short") from error
        except (gzip.BadGzipFile, zlib.error) as error:
            raise self._broken("gzip", str(error)) from error

    def _unzstd(self, source: io.BufferedIOBase) -> Iterator[bytes]:
        file: Any = _WithEndFrame(source)
        reader = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
        try:
            while (block := reader.read1(BLOCK_SIZE)) and not file.ended:
                yield block
        except zstandard.ZstdError as error:
            raise self._broken("zstd", "it is cut short" if file.ended else str(error)) from error
        if block != _END_TEXT:
            raise self._broken("zstd", "it is cut short")

    def _broken(self, codec: str, cause: str) -> SourceError:
        return self.error(f"cannot be unpacked as {codec} ({cause})", "Get a whole copy and import again.")

    def _transcode(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        decoder = codecs.getincrementaldecoder(self.encoding)("surrogatepass")
        try:
            for block in blocks:
                yield decoder.decode(block).encode("utf-8", "surrogatepass")
        except UnicodeDecodeError as error:
            raise self.error(f"starts as {self.encoding} and does not go on so", "Save it as UTF-8.") from error
        self.undecoded = decoder.getstate()[0]


def split_lines(blocks: Iterator[bytes], name: str) -> Iterator[tuple[list[bytes], bytes]]:
    """The lines that each block completes, and their end: a newline, or nothing for a last line without one."""
    begun: list[bytes] = []
    begun_size = count = 0
    for block in blocks:
        lines = block.split(b"\n") if b"\n" in block else [block]  # searching is much quicker than splitting
        begun.append(lines[0])
        begun_size += len(lines[0])
        if begun_size > FRAME_SIZE_MAX:
            raise SourceError(
                f"line {count + 1} is longer than the {FRAME_SIZE_MAX >> 20} MiB that a frame holds",
                name,
                hint="The lines before it are on the tape; shorten it and go on.",
            )
        if len(lines) > 1:
            lines[0] = b"".join(begun)
            begun = [lines.pop()]
            begun_size = len(begun[0])
            count += len(lines)
            yield lines, b"\n"
    if begun_size:
        yield [b"".join(begun)], b""


def _peek(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    start = b""
    while len(start) < _START_SIZE and (block := next(blocks, None)) is not None:
        start += block
    return start[:_START_SIZE], chain([start], blocks)


def _encoding_of(start: bytes) -> str:
    """A byte order mark tells, and so does the way that the first bracket is written."""
    for encoding in ENCODINGS[1:]:
        if start.startswith("\ufeff".encode(encoding)):
            return encoding
        if any(start.startswith((a + b).encode(encoding)) for a in "{[" for b in '"{ \r\n'):
            return encoding
    return "utf-8"
