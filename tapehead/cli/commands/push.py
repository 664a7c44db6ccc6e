import click

from tapehead.cli import errors, options, output, reports
from tapehead.engine.shipping import follow_push, push_each


@click.command("push")
@options.paths
@click.option("--to", "mirror", metavar="MIRROR", required=True, help="A folder, or a URL such as s3://bucket/agents.")
@click.option("--follow", is_flag=True, help="Keep shipping new bytes and new tapes.")
@click.option("--replace", is_flag=True, help="Let a scrubbed or packed tape take the place of its old bytes.")
@options.as_json
def command(paths: tuple[str, ...], mirror: str, follow: bool, replace: bool, as_json: bool) -> int:
    """Ship what a mirror lacks of tapes, or of every *.tape under a folder.

    Each goes under its name within the folder given. A tape that has diverged is named, and both sides are left alone.

    \b
    Example:
      tapehead push history/ --to s3://bucket/agents
    """
    outcome = errors.Outcome()
    if follow:
        results = follow_push(list(paths), mirror, errors.report, replace=replace)
    else:
        results = push_each(paths, mirror, replace=replace, on_error=outcome.report)
    count = 0
    for result in results:
        count += 1
        outcome.add(reports.show_result(result, as_json, "sent"))
        output.flush()
    if not count and not outcome.status:
        options.find_tapes(paths)  # says that there are none
    return outcome.status
