from itertools import islice
from typing import Any

import click

import tapehead
from tapehead.cli import errors, options, output
from tapehead.cli.showing import Printer


@click.command("tail")
@options.tape
@click.option("-n", "count", type=click.IntRange(min=0), default=10, metavar="N", help="How many; 10 by default.")
@options.follow
@options.filters
@options.internal
@options.raw
@options.max_lines
@options.as_json
def command(
    path: str, count: int, follow: bool, raw: bool, max_lines: int | None, as_json: bool, **filters: Any
) -> int:
    """Print the last frames of a tape, as cat does.

    \b
    Example:
      tapehead tail -n 3 run.tape
      tapehead tail -f --json run.tape | jq .data
    """
    outcome = errors.Outcome()
    with tapehead.open(path) as tape:
        printer = Printer(tape, as_json=as_json, raw=raw, max_lines=max_lines)
        start = stop = len(tape)
        # Only the place is kept, so memory does not grow with N. The pass forward tells of damage.
        backward = tape.replay(reverse=True, on_damage=lambda error: None, **filters)
        found = 0
        for frame in islice(filter(printer.shows, backward), min(count, stop)):
            start, found = frame.seq, found + 1
        for frame in tape.replay(start if found == count else 0, stop, on_damage=outcome.report, **filters):
            printer.print(frame)
        output.flush()
        outcome.add(errors.report_torn(tape))
        if follow:
            printer.follow(tape.follow(stop, on_damage=outcome.report, **filters))
    return outcome.status
