import click

import tapehead
from tapehead.cli import errors, options, output, reports
from tapehead.engine import find_copy, with_names
from tapehead.format import name_frames


@click.command("heal")
@options.paths
@click.option(
    "--from",
    "sources",
    metavar="COPY",
    multiple=True,
    help="A copy of the tape, or a folder or mirror with copies under the same names. Repeat it for several.",
)
@click.option("--dry-run", is_flag=True, help="Say what would be restored, and write nothing.")
@options.wait
@options.as_json
def command(paths: tuple[str, ...], sources: tuple[str, ...], dry_run: bool, wait: float, as_json: bool) -> int:
    """Restore bytes that have changed, in place, from a tape's own parity or from copies.

    The worst status wins: 0 intact now, 1 locked or unreadable, 4 still damaged or torn.

    \b
    Example:
      tapehead heal history/
      tapehead heal run.tape --from backup/run.tape
    """
    outcome = errors.Outcome()
    for given in paths:
        for path, name in with_names(given, options.find_tapes((given,), outcome)):
            with outcome.reading(path, named=path == given), output.progress("Healing", None, prints=True):
                copies = [copy for source in sources if (copy := find_copy(source, name))]
                healed = tapehead.heal(path, copies=copies, dry_run=dry_run, lock_timeout=wait)
                outcome.add(reports.show_result(healed, as_json, "to restore" if dry_run else "restored"))
                if sources and not copies and healed.status == "damaged":
                    output.warn(f"{path}: {' or '.join(sources)} has no copy named {name}.")
                for frames in () if as_json else healed.unproven:
                    output.warn(f"{path}: unproven: {name_frames(frames)}, which the copy alone confirms.")
    return outcome.status
