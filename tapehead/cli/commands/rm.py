import sys
from collections.abc import Callable, Iterator
from functools import partial

import click

from tapehead import TapeResult
from tapehead.cli import errors, options, output, reports
from tapehead.engine.removal import remove_each
from tapehead.format import plural


@click.command("rm")
@options.paths
@click.option("--older-than", type=options.SPAN, help="Only tapes whose last frame is older than this: 90d.")
@click.option("--mirror", metavar="MIRROR", help="Remove them from this mirror too.")
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@options.as_json
def command(
    paths: tuple[str, ...], older_than: float | None, mirror: str | None, dry_run: bool, yes: bool, as_json: bool
) -> int:
    """Remove tapes, or every *.tape under a folder, with their traces in a search index.

    It never takes a tape that has a writer, or the memories' tape by age.
    To remove tapes that only a mirror has, give the mirror as PATH too.

    \b
    Example:
      tapehead rm history/ --older-than 90d --mirror s3://bucket/agents --dry-run
    """
    outcome = errors.Outcome()
    remove = partial(remove_each, paths, older_than, mirror, on_error=outcome.report)
    results = remove(dry_run=dry_run) if yes or dry_run else _after_asking(remove)
    is_empty = True
    for result in results:
        is_empty = False
        outcome.add(reports.show_result(result, as_json, "would be removed" if dry_run else "removed", "kept"))
    if is_empty and not outcome.status:
        # Not an error, since a job that removes old tapes may well have emptied its folder.
        output.warn(f"{', '.join(paths)}: no *.tape files here, so nothing was removed.")
    return outcome.status


def _after_asking(remove: Callable[..., Iterator[TapeResult]]) -> Iterator[TapeResult]:
    """First the tapes that stay anyway, and then those that the user agrees to lose."""
    doomed = set()
    for result in remove(dry_run=True):
        if result.status == "done":
            doomed.add(result.path)
        else:
            yield result
    if doomed:
        _ask(sorted(doomed))
        yield from remove(dry_run=False, only=doomed)


def _ask(paths: list[str]) -> None:
    count = plural(len(paths), "tape")
    if not sys.stdin.isatty():
        raise errors.Failure(f"this would remove {count} for good. Pass --yes, or --dry-run to list them.")
    output.flush()
    for path in paths:
        output.note(path)
    if not click.confirm(f"Remove {count} for good?", err=True):
        raise errors.Failure("nothing was removed.")
