"""A source as UTF-8 text, whatever its compression and encoding, read once and a block at a time."""

import codecs
import re
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO

import zstandard

from tapehead.format import FRAME_SIZE_MAX, MAGIC
from tapehead.transcripts.errors import SourceError

BLOCK_SIZE = 1 << 18
ENCODINGS = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")

_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_ZSTD_SKIPPABLE = b"\x2a\x4d\x18"  # after one byte that varies; parallel zstd starts with such a frame
# zstd's decompressor takes no limit on its output. This much input gives at most 16 MiB.
_ZSTD_STEP = 512
_UNPACK = "Unpack it first; only gzip and zstd are read directly"
_CONVERT = "Only text is imported, so save its records as JSONL first"
# Files that are not text, by a pattern for their first bytes.
_BINARY = {
    re.escape(MAGIC): 'a tape already. "tapehead export" turns a tape into JSONL',
    rb"\xfd7zXZ\0": f"an xz file. {_UNPACK}",
    rb"BZh[1-9]1AY&SY": f"a bzip2 file. {_UNPACK}",
    rb"PK(\x03\x04|\x05\x06)": f"a zip file. {_UNPACK}",
    rb"7z\xbc\xaf\x27\x1c": f"a 7-Zip file. {_UNPACK}",
    rb"Rar!\x1a\x07": f"a RAR file. {_UNPACK}",
    rb"\x04\x22\x4d\x18": f"an LZ4 file. {_UNPACK}",
    rb".{257}ustar(\x0000|  \0)": f"a tar file. {_UNPACK}",
    rb"SQLite format 3\0": f"a SQLite database. {_CONVERT}",
    rb"\x37\x7f\x06[\x82\x83]": f"a SQLite database's write-ahead log. {_CONVERT}",
    rb".{8}DUCK.\0\0\0": f"a DuckDB database. {_CONVERT}",
    rb"PAR1[\x15\x18\x19]": f"a Parquet file. {_CONVERT}",
    rb"ARROW1\0\0": f"an Arrow file. {_CONVERT}",
    rb"Obj\x01": f"an Avro file. {_CONVERT}",
    rb"\x80[\x02-\x05]": f"a Python pickle. {_CONVERT}",
    rb"%PDF-\d": f"a PDF file. {_CONVERT}",
    rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a": f"an image. {_CONVERT}",
    rb"\x7fELF|\xcf\xfa\xed\xfe": f"a program. {_CONVERT}",
}
_START_SIZE = 512


class Stream:
    """`on_read` is told how many bytes of the file each read took."""

    def __init__(self, file: BinaryIO, name: str, on_read: Callable[[int], object] | None = None) -> None:
        self.name = name
        self.undecoded = b""  # half a character at the end; known once all is read
        start, blocks = _peek(self._read(file, on_read))
        if start.startswith(_GZIP):
            start, blocks = _peek(self._gunzip(blocks))
        elif start.startswith(_ZSTD) or start[1:4] == _ZSTD_SKIPPABLE:
            start, blocks = _peek(self._unzstd(blocks))
        for pattern, what in _BINARY.items():
            if re.match(pattern, start, re.DOTALL):
                raise self.error(f"is {what}")
        self.encoding = _encoding_of(start)
        self._blocks = blocks if self.encoding == "utf-8" else self._transcode(blocks)
        self._ahead = b""

    def error(self, cause: str) -> SourceError:
        return SourceError(f"{cause}.", self.name)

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

    def _read(self, file: BinaryIO, on_read: Callable[[int], object] | None) -> Iterator[bytes]:
        for block in iter(partial(file.read, BLOCK_SIZE), b""):
            if on_read:
                on_read(len(block))
            yield block

    def _gunzip(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        member = zlib.decompressobj(wbits=31)
        try:
            for block in blocks:
                while block := block.lstrip(b"\0") if member.eof else block:
                    if member.eof:
                        member = zlib.decompressobj(wbits=31)
                    yield member.decompress(block, BLOCK_SIZE)
                    block = member.unused_data if member.eof else member.unconsumed_tail
            yield member.flush()
        except zlib.error as error:
            raise self._broken("gzip", str(error)) from error
        if not member.eof:
            raise self._broken("gzip", "it is cut short")

    def _unzstd(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        decompressor = zstandard.ZstdDecompressor()
        frame = decompressor.decompressobj()
        steps = (block[at : at + _ZSTD_STEP] for block in blocks for at in range(0, len(block), _ZSTD_STEP))
        try:
            for step in steps:
                while step:
                    if frame.eof:
                        frame = decompressor.decompressobj()
                    text = frame.decompress(step)
                    yield from (text[at : at + BLOCK_SIZE] for at in range(0, len(text), BLOCK_SIZE))
                    step = frame.unused_data if frame.eof else b""
        except zstandard.ZstdError as error:
            raise self._broken("zstd", str(error)) from error
        if not frame.eof:
            raise self._broken("zstd", "it is cut short")

    def _broken(self, codec: str, cause: str) -> SourceError:
        return self.error(f"cannot be unpacked as {codec} ({cause}). Get a whole copy and import again")

    def _transcode(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        decoder = codecs.getincrementaldecoder(self.encoding)("surrogatepass")
        try:
            for block in blocks:
                yield decoder.decode(block).encode("utf-8", "surrogatepass")
        except UnicodeDecodeError as error:
            raise self.error(f"starts as {self.encoding} and does not go on so. Save it as UTF-8") from error
        self.undecoded = decoder.getstate()[0]


def split_lines(blocks: Iterator[bytes], name: str) -> Iterator[tuple[list[bytes], bytes]]:
    """The lines that each block completes, and their end: a newline, or nothing for a last line without one."""
    begun: list[bytes] = []
    begun_size = count = 0
    for block in blocks:
        lines = block.split(b"\n")
        begun.append(lines[0])
        begun_size += len(lines[0])
        if begun_size > FRAME_SIZE_MAX:
            raise SourceError(
                f"line {count + 1} is longer than the {FRAME_SIZE_MAX >> 20} MiB that a frame holds. "
                "The lines before it are on the tape; shorten it and go on.",
                name,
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
