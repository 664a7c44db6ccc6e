import shlex
from typing import Any, BinaryIO

import click

import tapehead
from tapehead.cli import errors, options, output
from tapehead.format import plural
from tapehead.scrub import Scrubbed, SecretError, read_secrets, scrub


@click.command("scrub")
@options.paths
@click.option(
    "--secret-file", "file", type=click.File("rb"), help="The values to remove, one on each line. - is standard input."
)
@click.option("--detect", is_flag=True, help="Also remove what looks like a key, a token or a password.")
@click.option("--dry-run", is_flag=True, help="Only count what would be removed.")
@click.option("--drop-voids", is_flag=True, help="Drop voids and a torn tail even if they hold whole frames or a tape.")
@options.wait
@options.as_json
def command(paths: tuple[str, ...], file: BinaryIO | None, wait: float, as_json: bool, **flags: Any) -> int:
    """Take secrets out of tapes, or out of every *.tape under a folder.

    Each tape is replaced by one with a new id, the same frame numbers, and a marker where a value was.
    Voids and a torn tail are dropped, unless they hold whole frames or a second tape, which stops the scrub.
    The report gives counts, never values.

    \b
    Example:
      tapehead scrub run.tape --detect --dry-run
      tapehead scrub run.tape --secret-file leaked.txt
    """
    if file is None and not flags["detect"]:
        raise click.UsageError("Say what to remove: --secret-file FILE, --detect, or both.")
    given = {} if file is None else read_secrets(file)
    lines, outcome, results = list(given), errors.Outcome(), []
    for path in options.find_tapes(paths):
        with outcome.reading(path, named=path in paths):
            try:
                with output.progress(path, 1) as advance:
                    result = scrub(path, given.values(), lock_timeout=wait, on_progress=advance, **flags)
            except SecretError as error:
                raise errors.Failure(f"line {lines[error.position]} of the secret file {error.reason}.") from None
            except tapehead.DamagedTapeError:
                output.warn(f"{path}: not scrubbed. Salvage it, scrub the copy, and remove {shlex.quote(path)}.")
                raise
            results.append(result)
            if result.refusal:
                output.warn(f"{path}: without --dry-run this is refused, because {result.refusal}")
            if result.other_links:
                links = plural(result.other_links, "other hard link")
                output.warn(f"{path}: the old tape is still there under {links}.")
            if as_json:
                output.json_line(result.to_json() | {"dry_run": flags["dry_run"]})
            else:
                _describe(result, flags["dry_run"])
    if results:
        for position in sorted(set.intersection(*(set(result.absent) for result in results))):
            output.warn(f"the value on line {lines[position]} of the secret file is in no frame.")
    if any(result.rewritten for result in results):
        advice = 'A mirror holds the dropped bytes until you run "tapehead push --replace".'
        if any(result.removed for result in results):
            advice = "The source file and any copies, forks or backups still hold these values. Revoke them."
            advice += ' A mirror holds them until you run "tapehead push --replace".'
        (output.note if as_json else output.line)(advice)
    return outcome.status


def _describe(result: Scrubbed, dry_run: bool) -> None:
    removed, dropped = ("would remove", "would drop") if dry_run else ("removed", "dropped")
    if result.removed:
        rules = ", ".join(f"{rule} {count:,}" for rule, count in result.rules.items())
        where = f"{result.changed:,} of {plural(result.frames, 'frame')}"
        output.line(f"{result.path}: {removed} {plural(result.removed, 'value')} from {where} ({rules})")
    else:
        output.line(f"{result.path}: nothing to remove in {plural(result.frames, 'frame')}")
    if result.dropped_bytes:
        size, frames = (
            plural(result.dropped_bytes, "byte"),
            plural(result.dropped_frames, "whole frame"),
        )
        held = f", with {frames}" if result.dropped_frames else ""
        output.line(f"  {dropped} {size} of voids and torn writes{held}")
    for offset in result.other_tapes:
        output.line(f"  {dropped} another tape at byte {offset}")
    if result.spared:
        output.line(f"  left {result.spared:,} in signatures, ciphertext, images, field names or numbers")
    for folder in result.indexes:
        output.line(f"  deleted the search index in {folder}, which the next recall rebuilds")
