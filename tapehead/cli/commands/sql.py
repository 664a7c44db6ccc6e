from __future__ import annotations

from collections.abc import Iterable
from contextlib import closing
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

from tapehead import DamagedTapeError
from tapehead.cli import errors, options, output

if TYPE_CHECKING:
    from tapehead.query.sql import Page


@click.command("sql")
@click.argument("query")
@options.paths
@options.filters
@options.internal
@click.option("--skip-damage", is_flag=True, help="Report damage, and answer from the frames that are left.")
@click.option(
    "--width", type=click.IntRange(min=1), default=100, metavar="N", help="Cut a table's cells to N characters."
)
@options.as_json
def command(query: str, paths: tuple[str, ...], skip_damage: bool, width: int, as_json: bool, **filters: Any) -> int:
    """Run a DuckDB query over tapes, or over every *.tape under a folder.

    The table is frames(tape, seq, time, kind, data). Its data is JSON: the payload's value, else its text as a
    string, else NULL. raw_frames has the bytes. --kind, --since and --until skip whole segments, which WHERE
    does not. The views messages, calls and usage read conversations, the same for every format.

    \b
    Example:
      tapehead sql "select data->>'type' as type, count(*) from frames group by all" history/
      tapehead sql "select name, count(*) from calls where failed group by all" history/
    """
    from tapehead.query.sql import Found, run  # here, so that --help works without the extra

    outcome = errors.Outcome()
    found = Found(options.find_tapes(paths))
    try:
        with output.progress("Reading", len(found)) as advance:
            pages = run(
                query,
                found,
                width=None if as_json else width + 1,  # one more character shows that a cell is too long
                on_tape=lambda: advance(1),
                on_torn=lambda path, torn: outcome.add(errors.warn_torn(path, torn)),
                on_damage=outcome.report if skip_damage else None,
                **filters,
            )
            first = next(pages, None)  # most queries have read everything by their first row
        with closing(pages):
            if first and (as_json or first.is_plan):
                show = output.json_text if as_json else output.line
                for page in chain([first], pages):
                    for row in page.rows:
                        show(row)
            elif first:
                _print_table(first, pages, width)
    except DamagedTapeError as error:
        raise errors.Failure(f"{error} --skip-damage answers without them.", errors.DAMAGED) from None
    return outcome.status


def _print_table(first: Page, rest: Iterable[Page], width: int) -> None:
    cut = False

    def fitted(cell: str) -> str:
        nonlocal cut
        if len(cell) <= width:
            return cell
        cut = True
        return cell[: width - 1] + "…"

    pages = ([list(map(fitted, row)) for row in page.rows] for page in chain([first], rest))
    output.long_table(first.columns, pages, right=first.numeric)
    if cut:
        output.flush()
        output.note(f"Cells are cut to {width} characters. --width or --json shows more.")
