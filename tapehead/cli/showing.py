"""Frames as people and programs read them: a line of text, a turn of a conversation, or JSON."""

from __future__ import annotations

import base64
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tapehead import Frame, Reader
from tapehead.cli import output
from tapehead.format import plural
from tapehead.query import is_conversation, item_text, item_title

if TYPE_CHECKING:
    from tapehead.session import History, Item

_HEX_BYTES_SHOWN = 32


def print_json(frame: Frame, **more: object) -> None:
    fields: dict[str, Any] = {**more, "seq": frame.seq, "time": frame.time, "kind": frame.kind}
    try:
        output.json_line(fields | {"data": frame.json()})
    except (ValueError, RecursionError):
        try:
            fields["data"] = frame.data.decode()
        except UnicodeDecodeError:
            fields |= {"data": base64.b64encode(frame.data).decode(), "encoding": "base64"}
        output.json_line(fields)


def frame_line(frame: Frame) -> str:
    try:
        text = output.escape(frame.data.decode().lstrip("\ufeff").removesuffix("\r"), keep="\t")
    except UnicodeDecodeError:
        more = "..." if len(frame.data) > _HEX_BYTES_SHOWN else ""
        text = f"<{plural(len(frame.data), 'byte')}: {frame.data[:_HEX_BYTES_SHOWN].hex()}{more}>"
    return f"{frame.seq:>6}  {output.clock(frame.time)}  {output.escape(frame.kind)}  {text}"


def items_of(tape: Reader, frame: Frame) -> list[Item]:
    from tapehead.session import describe

    return describe(tape, frame)


class Printer:
    """Prints frames in the form that was asked for. `max_lines` shortens each turn of a conversation."""

    def __init__(self, tape: Reader, *, as_json: bool, raw: bool, max_lines: int | None = None) -> None:
        self.shown = self.passed_over = 0
        self._tape, self._as_json, self._max_lines = tape, as_json, max_lines
        self._raw = raw or as_json

    @cached_property
    def _history(self) -> History:
        from tapehead.session import History

        return History(self._tape, repeats=True)

    def shows(self, frame: Frame) -> bool:
        """A transcript's side records are no part of its conversation."""
        return self._raw or not is_conversation(frame) or bool(items_of(self._tape, frame))

    def print(self, frame: Frame) -> None:
        if self._as_json:
            print_json(frame)
        elif self._raw or not is_conversation(frame):
            output.line(frame_line(frame))
        elif items := self._history.items(frame):
            for item in items:
                heading = f"[{item.seq}] {output.clock(item.time)}  {item_title(item)}"
                output.line(turn(heading, item_text(item), self._max_lines))
        else:
            self.passed_over += 1
            return
        self.shown += 1

    def follow(self, frames: Iterable[Frame]) -> None:
        """Flush each frame, since the next may be long in coming."""
        for frame in frames:
            self.print(frame)
            output.flush()


def turn(heading: str, text: str, max_lines: int | None) -> str:
    """A heading, its text indented, and an empty line."""
    text = text.replace("\r\n", "\n").strip("\n")
    lines = text.split("\n") if text else []
    shown = [f"    {line}" if line else "" for line in lines[:max_lines]]
    if len(shown) < len(lines):
        shown.append(f"    ... {plural(len(lines) - len(shown), 'more line')}")
    return "\n".join([output.escape(heading), *shown, ""])
