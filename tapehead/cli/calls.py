"""tapehead calls"""

from dataclasses import asdict

import click

from tapehead.cli import errors, options, output
from tapehead.cli.context import open_session
from tapehead.session import Call
from tapehead.session.values import json_text

_ARGUMENTS_WIDTH = 60


@click.command("calls")
@options.tape
@click.option("--open", "only_open", is_flag=True, help="Only the calls that have no real result.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object for each call, one a line.")
def command(path: str, only_open: bool, as_json: bool) -> int:
    """List a session's tool calls and their states.

    \b
    Example:
      tapehead calls run.tape --open
    """
    outcome = errors.Outcome()
    with open_session(path, outcome) as session:
        calls = session.calls(open=only_open)
        if as_json:
            for call in calls:
                output.json_line(asdict(call))
        elif calls:
            output.table(("frame", "result", "state", "id", "name", "arguments"), map(_row, calls))
        else:
            output.note("No open calls." if only_open else "No calls.")
        outcome.add(errors.report_torn(session.tape))
    return outcome.status


def _row(call: Call) -> tuple[object, ...]:
    arguments = json_text(call.arguments)
    if len(arguments) > _ARGUMENTS_WIDTH:
        arguments = arguments[: _ARGUMENTS_WIDTH - 1] + "…"
    state = f"{call.state} (error)" if call.error else call.state
    return call.seq, call.result_seq, state, call.id, call.name, arguments
