import click

from tapehead.cli import errors, options, output, reports
from tapehead.engine.shipping import pull_each
from tapehead.memory import register_store


@click.command("pull")
@click.argument("mirror")
@click.option("--into", "folder", metavar="DIR", required=True, help="The folder for the tapes.")
@options.as_json
def command(mirror: str, folder: str, as_json: bool) -> int:
    """Make or extend a local tape for each tape in a mirror, byte for byte.

    A tape that has diverged is named, and both sides are left alone.
    A copy may lack its original's last frames, so in Python open a pulled Session with restored=True.

    \b
    Example:
      tapehead pull s3://bucket/agents --into history/
    """
    outcome, count = errors.Outcome(), 0
    for result in pull_each(mirror, folder, outcome.report):
        count += 1
        outcome.add(reports.show_result(result, as_json, "fetched"))
    register_store(folder)
    if not count and not outcome.status:
        output.note(f"No tapes in {mirror}.")
    return outcome.status
