from typing import Literal

import click

from tapehead import memory
from tapehead.cli import output, stores

_COUNTS = ("input", "output", "cache_read", "cache_write")


@click.command("usage")
@stores.which
@click.option(
    "--by", type=click.Choice(["day", "model", "session"]), default="day", show_default=True, help="What to total by."
)
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object for each group, one a line.")
def command(paths: tuple[str, ...], everywhere: bool, by: Literal["day", "model", "session"], as_json: bool) -> None:
    """Total tokens, by default those of the project's store. Copied history counts once.

    The cost is in US dollars, and needs the genai-prices extra.

    \b
    Example:
      tapehead usage --all --by model
    """
    totals = memory.usage(stores.chosen(paths, everywhere), by=by, on_warning=output.warn, progress=output.progress)
    columns = (by, *_COUNTS, "cost")
    if as_json:
        for total in totals:
            output.json_line(dict(zip(columns, total, strict=True)))
    elif totals:
        costs = [total.cost for total in totals if total.cost is not None]
        sums = (sum(getattr(total, name) for total in totals) for name in _COUNTS)
        rows = [*totals, ("total", *sums, sum(costs) if costs else None)]
        cells = [
            (group or "-", *(f"{count:,}" for count in counts), "-" if cost is None else f"${cost:,.2f}")
            for group, *counts, cost in rows
        ]
        output.table(columns, cells, right=columns[1:])
    else:
        output.note("No tokens are recorded.")
