"""Measuring and cutting text."""

import re
from collections.abc import Iterator

TAG = "tapehead-memory"  # encloses what the hooks inject
PER_TOKEN = 4
PASSAGE_SIZE = 1200

_CONTROL = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f]")
_LIST_ITEM = re.compile(r" ?(?:[-*•] |[#* ]*\d{1,3}[.)]|\[\w+\] )")
_LINE_SIZE_MIN = 60
_GAP = "[...]"
_TAG = re.compile(f"<(?=/?{TAG})", re.IGNORECASE)


def weight(text: str) -> int:
    """Quarters of a token: one for an ASCII character, four for any other.

    That is never less than its bytes or its UTF-16 units, which are what the harnesses count.
    """
    if text.isascii():
        return len(text)
    return PER_TOKEN * len(text) - (PER_TOKEN - 1) * len(text.encode("ascii", "ignore"))


def tokens(text: str) -> int:
    return -(-weight(text) // PER_TOKEN)


def split(text: str, size: int = PASSAGE_SIZE) -> Iterator[tuple[int, str]]:
    """Passages of at most `size` characters, each after its offset. A cut prefers a paragraph, line or word."""
    start = 0
    while start < len(text):
        end = start + size
        if end < len(text):
            cuts = (text.rfind(gap, start + size // 2, end) for gap in ("\n\n", "\n", " ", "。"))
            end = next((cut + 1 for cut in cuts if cut >= 0), end)
        if passage := text[start:end].strip():
            yield text.index(passage[0], start), passage
        start = end


def clip(text: str, size: int) -> str:
    """About `size` characters: the start and the end, with the count of those between."""
    if len(text) <= size + 40:
        return text
    front, back = text[: size * 2 // 3], text[len(text) - size // 3 :]
    ends = (front.rfind(gap, len(front) * 3 // 4) for gap in ("\n", ". ", " "))
    starts = (back.find(gap, 0, len(back) // 3) for gap in ("\n", ". ", " "))
    front = front[: next((at + 1 for at in ends if at >= 0), None)].rstrip()
    back = back[next((at + 1 for at in starts if at >= 0), 0) :].lstrip()
    return f"{front} [{len(text) - len(front) - len(back):,} characters left out] {back}"


def abridge(text: str, size: int) -> str:
    """As `clip`, but a list keeps a line for each item, since "do the third" may follow. Cuts fall between lines."""
    lines = [line for line in text.splitlines() if line.strip()] if len(text) > size + 40 else []
    listed = [n for n, line in enumerate(lines) if _LIST_ITEM.match(line)]
    if len(listed) < 2:
        return clip(text, size)
    if len(listed) * _LINE_SIZE_MIN > size:  # numbered items are the ones that get named
        listed.sort(key=lambda n: lines[n].lstrip(" *#")[:1].isdigit(), reverse=True)
    most = max(_LINE_SIZE_MIN, size * 2 // 3 // len(listed))
    kept: dict[int, str] = {}
    room = size
    # The items first, and then the other lines from both ends inwards.
    for n in dict.fromkeys([*listed, *sorted(range(len(lines)), key=lambda n: min(n, len(lines) - 1 - n))]):
        limit = most if _LIST_ITEM.match(lines[n]) else size // 4
        line = lines[n] if len(lines[n]) <= limit else lines[n][:limit].rsplit(" ", 1)[0] + "..."
        if (room := room - len(line) - len(_GAP)) < 0:
            break
        kept[n] = line
    for n in kept:  # what room is left makes lines whole again
        if len(lines[n]) - len(kept[n]) <= room:
            room, kept[n] = room - len(lines[n]) + len(kept[n]), lines[n]
    shown = [kept.get(n, _GAP) for n in range(len(lines)) if n in kept or n - 1 in kept or not n]
    return "\n".join(shown) if kept else clip(text, size)


def one_line(text: str) -> str:
    return " ".join(text.split())


def inert(text: str) -> str:
    """The text without control characters, and unable to close the block that holds it."""
    return _TAG.sub("‹", _CONTROL.sub("", text))


def excerpt(text: str, words: list[str], size: int) -> str:
    """One line of about `size` characters, from where the most of these words stand together."""
    text = one_line(text)
    if len(text) <= size + 40:
        return text
    lower, stems = text.lower(), [word[: max(4, len(word) - 3)] for word in words[:32]]
    places = [at for stem in stems if (at := lower.find(stem)) >= 0] or [0]
    best = max(sorted(places), key=lambda at: sum(stem in lower[at : at + size * 3 // 4] for stem in stems))
    start = max(0, min(best - size // 4, len(text) - size))
    start = start and max(start, text.find(" ", start, start + 20) + 1)
    end = start + size
    return ("..." if start else "") + text[start:end] + ("..." if end < len(text) else "")
