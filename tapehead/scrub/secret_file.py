"""A file that lists the values to remove."""

from typing import BinaryIO

from tapehead import TapeError
from tapehead.format import decode_text

_SIZE_MAX = 1024 * 1024


def read_secrets(file: BinaryIO) -> dict[int, bytes]:
    """The value on each line that has one, by line number. The file is UTF-8, or UTF-16 with a byte order mark."""
    data = file.read(_SIZE_MAX + 1)
    if len(data) > _SIZE_MAX:
        raise TapeError("the secret file is over 1 MiB", hint="It should hold only the values, one on each line.")
    text = decode_text(data, "replace")
    if "\0" in text or "\ufffd" in text:
        raise TapeError("the secret file is not text in UTF-8", hint="Save it so, with a value on each line.")
    lines = (line.strip() for line in text.encode().splitlines())
    if not (given := {number: line for number, line in enumerate(lines, 1) if line}):
        raise TapeError("the secret file is empty", hint="Put a value on each line.")
    return given
