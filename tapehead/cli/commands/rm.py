import sys

import click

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
    outcome, agreed, count = errors.Outcome(), None, 0
    if not (yes or dry_run):
        agreed = set()
        for result in remove_each(paths, older_than, mirror, True, on_error=outcome.report):
            count += 1
            if result.status == "done":
                agreed.add(result.path)
            else:
                outcome.add(reports.show_result(result, as_json, "", "kept"))
        if agreed:
            _ask(sorted(agreed))
    if agreed is None or agreed:
        for result in remove_each(paths, older_than, mirror, dry_run, only=agreed, on_error=outcome.report):
            count += 1
            outcome.add(reports.show_result(result, as_json, "would be removed" if dry_run else "removed", "kept"))
    if not count and not outcome.status:
        # Not an error, since a job that removes old tapes may well have emptied its folder.
        output.warn(f"{', '.join(paths)}: no *.tape files here, so nothing was removed.")
    return outcome.status


def _ask(paths: list[str]) -> None:
    count = plural(len(paths), "tape")
    if not sys.stdin.isatty():
        raise errors.Failure(f"this would remove {count} for good. Pass --yes, or --dry-run to list them.")
    output.flush()
    for path in paths:
        output.note(path)
    if not click.confirm(f"Remove {count} for good?", err=True):
        raise errors.Failure("nothing was removed.")
