"""A handover, its text, and cutting it to a size."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec

from tapehead.memory.item import KINDS, LOST, Item
from tapehead.memory.text import PER_TOKEN, abridge, inert, one_line, weight

_GROUPS = ("decisions", "fixes", "rest")
_NOUNS = (("decision", "decisions"), ("fix", "fixes"), ("other item", "other items"))


class Line(msgspec.Struct):
    text: str
    item: Item | None = None


class Handover(NamedTuple):
    """Memories come newest first. `left_out` counts what `fit` dropped of the three groups."""

    title: str
    decisions: list[Item]
    fixes: list[Item]
    rest: list[Item]
    left_out: tuple[int, int, int] = (0, 0, 0)

    def items(self) -> list[Item]:
        return self.decisions + self.fixes + self.rest

    def warnings(self) -> dict[str, str]:
        """What the handover lacks of each tape that has lost frames, by its path."""
        return {item.source.tape: f"{item.source.tape}: {item.text}" for item in self.rest if item.kind == LOST}

    def to_json(self) -> dict[str, Any]:
        found: dict[str, Any] = {name: [item.to_json() for item in getattr(self, name)] for name in _GROUPS}
        if any(self.left_out):
            found["left_out"] = dict(zip(_GROUPS, self.left_out, strict=True))
        return found

    def text(self) -> str:
        return "".join(line.text for line in self.lines())

    def lines(self) -> Iterator[Line]:
        if self.title and self.items():
            yield Line(f"{inert(one_line(self.title))}\n")
        tape = None
        for heading, items in (("Decisions", self.decisions), ("Fixes", self.fixes), ("The rest", self.rest)):
            if items and (self.decisions or self.fixes):
                yield Line(f"{heading}:\n")
            for item in items:
                if item.kind not in KINDS and item.source.tape != tape:
                    tape = item.source.tape
                    yield Line(f"(@N is frame N of {inert(one_line(tape))})\n")
                yield Line(item_line(_label(item), item.text), item)
        if any(self.left_out):
            counts = (f"{n:,} {nouns[n != 1]}" for n, nouns in zip(self.left_out, _NOUNS, strict=True) if n)
            yield Line(f"[left out: {', '.join(counts)}]\n")

    def fit(self, max_tokens: int, render: Callable[["Handover"], str] | None = None) -> "Handover":
        """Shorten huge items, then drop from the end until `render`, by default `text`, is small enough.

        The count of what was dropped always stays, even under a limit too small for it.
        """
        room, shown = max_tokens * PER_TOKEN, render or Handover.text
        count = len(self.items())
        if count <= max_tokens and weight(shown(self)) <= room:
            return self
        short = self._first(max_tokens)
        short = short._replace(
            decisions=[_shorten(item, room // 2) for item in short.decisions],
            fixes=[_shorten(item, room // 3) for item in short.fixes],
            rest=[_shorten(item, room // 4) for item in short.rest],
        )
        counts = range(1, min(count, max_tokens) + 1)
        return short._first(bisect_left(counts, True, key=lambda n: weight(shown(short._first(n))) > room))

    def _first(self, count: int) -> "Handover":
        # That frames are lost is the last thing to be dropped, since nothing else would show it.
        spared = int(count > 0 and bool(self.rest) and self.rest[0].kind == LOST)
        decisions = self.decisions[: count - spared]
        fixes = self.fixes[: count - spared - len(decisions)]
        rest = self.rest[: count - len(decisions) - len(fixes)]
        left_out = (
            self.left_out[0] + len(self.decisions) - len(decisions),
            self.left_out[1] + len(self.fixes) - len(fixes),
            self.left_out[2] + len(self.rest) - len(rest),
        )
        return Handover(self.title, decisions, fixes, rest, left_out)


def item_line(label: str, text: str) -> str:
    """Later lines are indented, so that no text can pass for another item or a heading."""
    body = "\n  ".join(line.rstrip() for line in inert(text).splitlines() if line.strip())
    return f"- {inert(one_line(label))} {body}\n"


def _label(item: Item) -> str:
    if item.kind in KINDS:
        return f"[{item.id}]" + (" note:" if item.kind == "note" else "")
    return f"{item.kind.replace('_', ' ')} @{item.source.frame}:"


def _shorten(item: Item, room: int) -> Item:
    size = weight(item.text)
    return item if size <= room else item._replace(text=abridge(item.text, max(120, len(item.text) * room // size)))
