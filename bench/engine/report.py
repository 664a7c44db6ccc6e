"""Markdown tables, and putting them into a page."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headers, ["---"] * len(headers), *([_cell(value) for value in row] for row in rows)]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{_cell(seconds * scale)} {unit}"


def ratio(value: float) -> str:
    return f"{value:.2f}" if value >= 0.1 else f"{value:.2g}"


def refresh(page: Path, tables: dict[str, str]) -> None:
    """Replace each table that follows a line `<!-- bench: NAME -->`, if there is a new one of that name."""

    def replace(found: re.Match[str]) -> str:
        return f"{found[1]}{tables[found[2]]}\n" if found[2] in tables else found[0]

    page.write_text(re.sub(r"(<!-- bench: ([\w-]+) -->\n)(?:\|.*\n)*", replace, page.read_text("utf-8")), "utf-8")
