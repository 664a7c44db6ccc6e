import shutil
from dataclasses import asdict

import click

from tapehead.cli import errors, options, output
from tapehead.cli.sessions import open_session
from tapehead.session import Call
from tapehead.session.values import json_text

_HEADERS = ("frame", "result", "state", "id", "name")
_ARGUMENTS_WIDTH = 60  # on a terminal, what the line has left
_ARGUMENTS_WIDTH_MIN = 12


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
            _print_table(calls)
        else:
            output.note("No open calls." if only_open else "No calls.")
        outcome.add(errors.report_torn(session.tape))
    return outcome.status


def _print_table(calls: list[Call]) -> None:
    rows = [(call.seq, call.result_seq, call.state + " (error)" * call.error, call.id, call.name) for call in calls]
    room = _ARGUMENTS_WIDTH
    if output.is_terminal():
        taken = sum(max(len(str(cell)) for cell in column) + 2 for column in zip(_HEADERS, *rows, strict=True))
        room = max(_ARGUMENTS_WIDTH_MIN, shutil.get_terminal_size().columns - taken)
    texts = (json_text(call.arguments) for call in calls)
    cells = (text if len(text) <= room else text[: room - 1] + "…" for text in texts)
    output.table((*_HEADERS, "arguments"), [(*row, cell) for row, cell in zip(rows, cells, strict=True)])
