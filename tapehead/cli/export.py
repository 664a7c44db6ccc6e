import codecs
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

import tapehead
from tapehead.cli import errors, options, output
from tapehead.format.label import MAGIC
from tapehead.interop import transcripts


@click.command("export")
@options.paths
@click.option("-o", "--output", "target", metavar="FILE", help="Write here, and not to standard output.")
@click.option(
    "--format", type=click.Choice(["jsonl", "parquet"]), help="jsonl, unless FILE ends in .parquet."
)
@options.filters
def command(paths: tuple[str, ...], target: str | None, format: str | None, **filters: Any) -> int:
    """Write a tape out as JSONL, or many tapes as one Parquet file.

    An imported tape gives its source's bytes. Any other tape, or a filter, gives a payload a line.

    \b
    Example:
      tapehead export run.tape > run.jsonl
      tapehead export --format parquet -o frames.parquet history/
    """
    target = None if target == "-" else target
    if target is not None:
        _check_target(target)
    outcome = errors.Outcome()
    if format == "parquet" or (format is None and target and target.endswith(".parquet")):
        if target is None:
            raise click.UsageError("Parquet needs a file: add -o FILE.")
        _export_parquet(options.find_tapes(paths), target, filters, outcome)
        return outcome.status
    if len(paths) > 1:
        raise click.UsageError(
            "JSONL is exported from one tape at a time. For several, use --format parquet."
        )
    with tapehead.open(paths[0]) as tape:
        blocks = transcripts.export(tape, on_damage=outcome.report, **filters)
        with output.progress("Exporting", None, prints=target is None) as advance:
            _write(_counted(blocks, advance), target)
        outcome.add(errors.report_torn(tape))
    return outcome.status


def _export_parquet(paths: list[str], target: str, filters: dict[str, Any], outcome: errors.Outcome) -> None:
    from tapehead.interop.arrow import write_parquet

    write_parquet(paths, target, on_damage=outcome.report, **filters)
    for path in paths:
        with tapehead.open(path) as tape:
            outcome.add(errors.report_torn(tape))


def _check_target(target: str) -> None:
    if os.path.isfile(target):
        with open(target, "rb") as file:
            if file.read(len(MAGIC)) == MAGIC:
                raise errors.Failure(
                    f"{target}: is a tape, and export would replace it. Choose another name."
                )


def _counted(blocks: Iterator[bytes], advance: Any) -> Iterator[bytes]:
    for block in blocks:
        advance(len(block))
        yield block


def _write(blocks: Iterator[bytes], target: str | None) -> None:
    if target is not None:
        with _replacing(target) as name, open(name, "wb") as file:
            file.writelines(blocks)
    elif output.is_terminal():
        for text in codecs.iterdecode(blocks, "utf-8", "backslashreplace"):
            output.write(output.escape(text, keep="\n\t").encode())
    else:
        for block in blocks:
            output.write(block)


@contextmanager
def _replacing(target: str) -> Iterator[str]:
    """A name to write to, so that an export that fails leaves the old file alone."""
    if os.path.exists(target) and not os.path.isfile(target):
        yield target
        return
    real, name = os.path.realpath(target), None
    try:
        handle, name = tempfile.mkstemp(dir=os.path.dirname(real), prefix=".export-")
        try:
            yield name
            os.fsync(handle)
            os.replace(name, real)
        except BaseException:
            os.unlink(name)
            raise
        finally:
            os.close(handle)
    except OSError as error:
        if name is None or error.filename in (None, name):
            error.filename = target
        raise
