"""What came of a call: the files that it changed, or why it failed."""

import re

from tapehead.session.items import Item

_TROUBLE = re.compile(r"error|fail|fatal|panic|exception|denied|cannot|not found|no such|×", re.IGNORECASE)
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def changed_files(call: Item, result: Item) -> list[str]:
    if result.effects:
        return [path for effect in result.effects if not effect.failed for path in effect.files]
    if not (files := call.action.files):
        return []
    outcome = result.outcome
    return [] if outcome.failed or outcome.interrupted or outcome.refusal is not None else files


def trouble(output: str) -> str:
    """The lines of a failure's output that most likely say why."""
    lines, suspects = _lines(output)
    chosen = suspects if len(suspects) <= 4 else suspects[:2] + suspects[-2:]
    if len(chosen) < 2:
        chosen = list(dict.fromkeys([*chosen, *lines[-3:]]))
    return " | ".join(line[:160] for line in chosen)


def last_trouble(output: str) -> str:
    """As `trouble`, where there is room for one line."""
    lines, suspects = _lines(output)
    return (suspects or lines or [""])[-1]


def _lines(output: str) -> tuple[list[str], list[str]]:
    """The lines that are not blank, and those of them that speak of trouble."""
    lines = [line for raw in without_colour(output).splitlines() if (line := " ".join(raw.strip("=-_━ ").split()))]
    return lines, list(dict.fromkeys(line for line in lines if _TROUBLE.search(line) and " PASSED" not in line))


def without_colour(output: str) -> str:
    """A command's output without the codes that steer a terminal."""
    return _COLOUR.sub("", output)
