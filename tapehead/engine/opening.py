"""`tapehead.open`."""

from typing import Literal, Unpack, overload

from tapehead.engine.disk import StrPath
from tapehead.engine.options import WriterOptions
from tapehead.engine.reader import Reader
from tapehead.engine.writer import Writer


@overload
def open(path: StrPath, mode: Literal["r"] = "r") -> Reader: ...
@overload
def open(path: StrPath, mode: Literal["a", "x"], **options: Unpack[WriterOptions]) -> Writer: ...
def open(path: StrPath, mode: str = "r", **options: Unpack[WriterOptions]) -> Reader:
    """Open a tape: "r" to read, "a" to append (making or recovering it as needed), "x" to make a new one."""
    if mode == "a":
        return Writer(path, "a", **options)
    if mode == "x":
        return Writer(path, "x", **options)
    if mode != "r":
        hint = " A tape is never overwritten." if str(mode).startswith("w") else ""
        raise ValueError(f'mode must be "r", "a" or "x", not {mode!r}.{hint}')
    if options:
        raise TypeError(f'{next(iter(options))!r} is no option for reading. Did you mean mode "a"?')
    return Reader(path)
