"""What the page is made of: entries, their parts, and the limits on both."""

import re
from collections.abc import Iterable
from typing import Literal, TypeAlias

import msgspec

from tapehead import TapeError

TEXT_SIZE_MAX = 1_000_000
PAGE_SIZE_MAX = 50_000_000
_OVERHEAD = 100

# Controls, the marks that reorder the text around them, and what UTF-8 cannot hold.
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

Node: TypeAlias = "str | list[Node] | dict[str, str]"  # text, or a list of a tag, its attributes and its children


class PageTooLargeError(TapeError, ValueError):
    """The frames hold more than a browser can show as one page."""


class Part(msgspec.Struct, omit_defaults=True):
    """A piece of an entry. `label` is an argument's name, a diff's file, or the title of a folded notice."""

    type: Literal["text", "code", "markdown", "diff", "image", "notice"]
    text: str = ""  # for an image, its data URL
    label: str = ""
    tree: list[Node] = []  # of Markdown
    verb: str = ""  # what a diff does to its file
    added: int = 0
    removed: int = 0


class Entry(msgspec.Struct, omit_defaults=True):
    """One thing on the page. TITLES in entries.js lists the types. `name` is a role, a tool or a kind."""

    seq: int
    type: str
    time: float | None = None
    name: str = ""
    parts: list[Part] = []
    id: str = ""  # in the page's address: "412" for a frame's first entry, and "412.1" for its second
    brief: str = ""  # one line that stands for it in the overview, or while it is folded
    untimed: bool = False  # its time is that of a later repair or import, and no part of the session's span
    target: int | None = None
    taken_back: bool = False
    subagent: bool = False
    call_id: str = ""
    state: str = ""
    steps: list[tuple[int, str]] = []
    result: "Entry | None" = None
    ending: str = ""  # of a result that is no plain success: failed, refused or interrupted
    failed: bool = False
    why: str = ""  # it failed
    status: int | None = None  # a command's exit status
    lost: str = ""  # on a call: the sentence that says how its result was lost
    costs_frames: bool = False  # on a note of damage, a torn tail or a repair
    files: list[str] = []  # that a call did change
    links: list[tuple[str, str]] = []  # on a call: the address and the title of each subagent that it started

    @property
    def size(self) -> int:
        """What it counts toward the page's limit."""
        texts = (len(part.text) + len(part.label) + _size_of(part.tree) for part in self.parts)
        return _OVERHEAD + len(self.name) + len(self.call_id) + sum(texts)


def _size_of(nodes: Iterable[Node]) -> int:
    return sum(
        len(node) if isinstance(node, str) else _size_of(node.values() if isinstance(node, dict) else node)
        for node in nodes
    )


def shown(text: str) -> str:
    """Text in which every character can be seen. One that is over the limit loses its middle."""
    if (rest := len(text) - TEXT_SIZE_MAX) > 0:
        end = TEXT_SIZE_MAX // 10
        text = f'{text[: TEXT_SIZE_MAX - end]}\n[{rest:,} more characters. "tapehead cat" prints them.]\n{text[-end:]}'
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def brief(text: str, size: int = 200) -> str:
    """The start of a text, on one line."""
    line = " ".join(text.lstrip()[: size * 10].split())
    return shown(line if len(line) <= size else f"{line[: size - 1]}…")


def relative(path: str, folder: str) -> str:
    """A file's path from the session's folder, if it lies there."""
    return shown((path.removeprefix(f"{folder.rstrip('/')}/") if folder else path).removeprefix("./"))
