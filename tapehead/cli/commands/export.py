import codecs
from collections.abc import Iterator
from typing import Any

import click

import tapehead
from tapehead import transcripts
from tapehead.cli import errors, options, output


@click.command("export")
@options.paths
@click.option("-o", "--output", "target", metavar="FILE", help="Write here, and not to standard output.")
@click.option("--format", type=click.Choice(["jsonl", "parquet"]), help="jsonl, unless FILE ends in .parquet.")
@options.filters
@click.option("--skip-damage", is_flag=True, help="Write FILE even if frames are damaged.")
def command(paths: tuple[str, ...], target: str | None, format: str | None, skip_damage: bool, **filters: Any) -> int:
    """Write a tape out as JSONL, or many tapes as one Parquet file.

    An imported tape gives its source's bytes. Any other tape, or a filter, gives a payload a line.

    \b
    Example:
      tapehead export run.tape > run.jsonl
      tapehead export --format parquet -o frames.parquet history/
    """
    target = None if target in ("-", "/dev/stdout") else target
    outcome = errors.Outcome()
    # A file with frames missing would pass for a whole one, and may be replacing the last good copy.
    filters["on_damage"] = outcome.report if skip_damage or target is None else None
    if format == "parquet" or (format is None and target and target.endswith(".parquet")):
        if target is None:
            raise click.UsageError("Parquet needs a file: add -o FILE.")
        _export_parquet(options.find_tapes(paths), target, filters, outcome)
        return outcome.status
    if len(paths) > 1:
        raise click.UsageError("JSONL is exported from one tape at a time. For several, use --format parquet.")
    with tapehead.open(paths[0]) as tape:
        with output.progress("Exporting", None, prints=target is None):
            if target is None:
                _print(transcripts.export(tape, **filters))
            else:
                transcripts.export_file(tape, target, **filters)
        outcome.add(errors.report_torn(tape))
    return outcome.status


def _export_parquet(paths: list[str], target: str, filters: dict[str, Any], outcome: errors.Outcome) -> None:
    from tapehead.query import arrow

    scan = arrow.Scan([arrow.Part(path) for path in paths], arrow.Wanted.of(**filters))
    with output.progress("Exporting", len(paths) if len(paths) > 1 else None) as advance:
        scan.on_tape = lambda: advance(1)
        scan.write_parquet(target)
    for path, torn in scan.torn.items():
        outcome.add(errors.warn_torn(path, torn))


def _print(blocks: Iterator[bytes]) -> None:
    if output.is_terminal():
        for text in codecs.iterdecode(blocks, "utf-8", "backslashreplace"):
            output.write(output.escape(text, keep="\n\t").encode())
    else:
        for block in blocks:
            output.write(block)
