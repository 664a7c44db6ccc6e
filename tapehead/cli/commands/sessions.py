import click
import msgspec

from tapehead import memory
from tapehead.cli import options, output, stores


@click.command("sessions")
@stores.which
@click.option("--since", type=options.TIME, help="Only sessions at work from this time on: 12h, 2026-03-01T09:30.")
@click.option("--until", type=options.TIME, help="Only sessions that began before this time.")
@click.option("--file", metavar="PATH", help="Only sessions that changed this file.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object for each session, one a line.")
def command(
    paths: tuple[str, ...], everywhere: bool, since: float | None, until: float | None, file: str | None, as_json: bool
) -> None:
    """List sessions, newest first, with subagents under their parent. By default, those of the project's store.

    \b
    Example:
      tapehead sessions --since 7d --file src/billing.py
    """
    found = memory.sessions(
        stores.chosen(paths, everywhere),
        since=since,
        until=until,
        file=file,
        on_warning=output.warn,
        progress=output.progress,
    )
    if as_json:
        for listing in found:
            output.json_line(msgspec.structs.asdict(listing))
    elif found:
        ids = {listing.id for listing in found}
        rows = (
            (output.clock(each.end), each.format, "  " * (each.parent in ids) + each.id, len(each.files), each.title)
            for each in found
        )
        output.table(("last active", "format", "id", "files", "title"), rows)
    else:
        output.note('No sessions found. "tapehead doctor" says whether any are being kept.')
