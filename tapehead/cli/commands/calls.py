import shutil
from collections.abc import Iterable

import click

from tapehead.cli import errors, options, output
from tapehead.cli.sessions import call_json, open_session
from tapehead.format import jsontext
from tapehead.messages import json_text
from tapehead.session import Call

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
        calls = session.iter_calls(open=only_open)
        if as_json:
            for call in calls:
                output.json_line(call_json(call), jsontext.dumps_parsed)
        elif not _print_table(calls):
            output.note("No open calls." if only_open else "No calls.")
        outcome.add(errors.report_torn(session.tape))
    return outcome.status


def _print_table(calls: Iterable[Call]) -> bool:
    """Returns whether there was a call to print."""
    room = _ARGUMENTS_WIDTH
    columns = shutil.get_terminal_size().columns
    rows, texts = [], []
    for call in calls:
        rows.append((call.seq, call.result_seq, call.state + " (error)" * call.error, call.id, call.name))
        texts.append(json_text(call.arguments)[: max(room, columns) + 1])
    if not rows:
        return False
    if output.is_terminal():
        taken = sum(max(len(str(cell)) for cell in column) + 2 for column in zip(_HEADERS, *rows, strict=True))
        room = max(_ARGUMENTS_WIDTH_MIN, columns - taken)
    cells = (text if len(text) <= room else text[: room - 1] + "…" for text in texts)
    output.table((*_HEADERS, "arguments"), [(*row, cell) for row, cell in zip(rows, cells, strict=True)])
    return True
