"""tapehead hook install, and uninstall."""

from typing import get_args

import click

from tapehead.cli import group, options, output
from tapehead.memory import Scope, active_in, grants, install, uninstall
from tapehead.transcripts import harnesses

_NAMES = list(harnesses())
_HELP = f"""Add the hook to a harness's settings, or take it out. All else in the file stays.

\b
Example:
  tapehead hook install {_NAMES[0]}
  tapehead hook uninstall {_NAMES[1]} --user
"""


@click.command(help=_HELP)
@click.argument("harness", type=click.Choice(_NAMES))
@click.option("--project", "scope", flag_value="project", help="This project's settings; the default inside one.")
@click.option("--user", "scope", flag_value="user", help="The user's settings, for every project.")
@click.option("--keep-only", is_flag=True, help="Keep sessions, but inject nothing and allow nothing.")
@options.as_json
@click.pass_context
def command(context: click.Context, harness: str, scope: Scope | None, keep_only: bool, as_json: bool) -> None:
    adding = context.info_name == "tapehead hook install"
    scope = scope or None
    done = install(harness, scope=scope, keep_only=keep_only) if adding else uninstall(harness, scope=scope)
    allowed = grants(harness, scope=scope) if adding and not keep_only else []
    if as_json:
        output.json_line(done._asdict() | {"allowed": [grant._asdict() for grant in allowed]})
    elif not done.changed:
        output.line(f"{done.path}: the hook is {'there already' if adding else 'not there'}.")
    elif adding:
        advice = harnesses()[harness].advice
        output.line(f"{done.path}: added the hook, for sessions that start from now on. {advice}".rstrip())
        for grant in allowed:
            output.line(f"{grant.path}: {grant.what}.")
    else:
        output.line(f"{done.path}: removed the hook, and what was allowed with it. The store is as it was.")
    for other in () if adding else get_args(Scope):
        if path := active_in(harness, other):
            step = f"tapehead hook uninstall {harness} --{other}"
            output.flush()
            output.warn(f'{path}: the {other}\'s hook is still active. Run "{step}" to remove it.')


def run(action: str, args: list[str]) -> int:
    return group.run(args, command, f"tapehead hook {action}")
