"""Compares two texts line by line, in a time that grows no faster than they do."""

from difflib import Match, SequenceMatcher
from itertools import accumulate

_STEPS_A_LINE = 100


def lines_of(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def compare(old: str, new: str) -> list[str]:
    """Every line of both, after " ", "-" or "+"."""
    before, after = lines_of(old), lines_of(new)
    if before == after and old != new:
        before, after = old.split("\n"), new.split("\n")  # only the ends of lines differ
    head = _shared(before, after)
    tail = _shared(before[head:][::-1], after[head:][::-1])
    a, b = before[head : len(before) - tail], after[head : len(after) - tail]
    lines = [f" {line}" for line in before[:head]]
    for kind, a_start, a_stop, b_start, b_stop in _Matcher(a, b).get_opcodes():
        lines += (f"{' ' if kind == 'equal' else '-'}{line}" for line in a[a_start:a_stop])
        lines += (f"+{line}" for line in b[b_start:b_stop] if kind != "equal")
    return lines + [f" {line}" for line in before[len(before) - tail :]]


def _shared(a: list[str], b: list[str]) -> int:
    """How many lines both begin with."""
    return next((n for n, (one, other) in enumerate(zip(a, b, strict=False)) if one != other), min(len(a), len(b)))


class _Matcher(SequenceMatcher[str]):
    """Stops looking for shared lines once its steps are spent. The diff is then longer, but still true."""

    b2j: dict[str, list[int]]  # the places of each line in `b`

    def __init__(self, a: list[str], b: list[str]) -> None:
        super().__init__(None, a, b)
        self._steps_left = _STEPS_A_LINE * (len(a) + len(b))
        self._steps_before = [0, *accumulate(1 + len(self.b2j.get(line, ())) for line in a)]

    def find_longest_match(self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None) -> Match:
        steps = self._steps_before[-1 if ahi is None else ahi] - self._steps_before[alo]
        if steps > self._steps_left:
            return Match(alo, blo, 0)
        self._steps_left -= steps
        return super().find_longest_match(alo, ahi, blo, bhi)
