from typing import Any

import click

import tapehead
from tapehead.cli import errors, options, output
from tapehead.cli.showing import Printer
from tapehead.format import plural


@click.command("cat")
@options.tape
@click.option("--start", type=click.IntRange(min=0), default=0, metavar="N", help="From this frame.")
@click.option("--stop", type=click.IntRange(min=0), metavar="N", help="Up to this frame, and without it.")
@options.follow
@options.filters
@options.internal
@options.raw
@options.max_lines
@options.as_json
def command(
    path: str,
    start: int,
    stop: int | None,
    follow: bool,
    raw: bool,
    max_lines: int | None,
    as_json: bool,
    **filters: Any,
) -> int:
    """Print a tape: a session or a transcript as a conversation, and other frames a line each.

    \b
    Example:
      tapehead cat run.tape --max-lines 5
      tapehead cat run.tape --json | jq .data
      tapehead cat run.tape --json -f --start 120    # resume after frame 119
    """
    if follow and stop is not None:
        raise click.UsageError("--follow goes on until it is interrupted, so it takes no --stop.")
    outcome = errors.Outcome()
    with tapehead.open(path) as tape:
        printer = Printer(tape, as_json=as_json, raw=raw, max_lines=max_lines)
        count = len(tape)
        for frame in tape.replay(start, stop, on_damage=outcome.report, **filters):
            printer.print(frame)
        output.flush()
        if printer.passed_over and not printer.shown:
            output.warn(f"{path}: no messages in {plural(printer.passed_over, 'frame')}. --raw shows them.")
        outcome.add(errors.report_torn(tape))
        if follow:
            if start > count:
                output.warn(f"{path}: the tape has only {plural(count, 'frame')}. Waiting for frame {start}.")
            printer.follow(tape.follow(max(start, count), on_damage=outcome.report, **filters))
    return outcome.status
