from collections.abc import Iterator

import click

from tapehead.cli import errors, options, output, showing
from tapehead.cli.sessions import call_json, dialect_option, note_left_out, open_session
from tapehead.format import jsontext
from tapehead.messages import text_of, tool_name
from tapehead.query import item_text, item_title
from tapehead.session import Context, DialectName, describe_context


@click.command("context")
@options.tape
@click.option("--at", type=click.IntRange(min=0), metavar="N", help="Show it as it was just after frame N.")
@dialect_option
@options.max_lines
@options.as_json
def command(path: str, at: int | None, dialect: DialectName | None, max_lines: int | None, as_json: bool) -> int:
    """Show what the model would be sent next.

    \b
    Example:
      tapehead context run.tape --json | jq '.messages[-1]'
    """
    outcome = errors.Outcome()
    with open_session(path, outcome) as session:
        context = session.context(at, dialect)
        if as_json:
            names = ("dialect", "system", "tools", "messages", "seqs", "container", "left_out")
            fields = {name: getattr(context, name) for name in names}
            output.json_line(fields | {"pending": [call_json(call) for call in context.pending]}, jsontext.dumps_parsed)
        else:
            _show(context, max_lines)
        outcome.add(errors.report_torn(session.tape))
    return outcome.status


def _show(context: Context, max_lines: int | None) -> None:
    for heading, text in _turns(context):
        output.line(showing.turn(heading, text, max_lines))
    output.flush()
    if not context.messages:
        output.note("No messages.")
    note_left_out(context.left_out)
    for call in context.pending:
        output.note(f"pending: {call.id} ({call.name}) is {call.state}")


def _turns(context: Context) -> Iterator[tuple[str, str]]:
    if context.system:
        yield "system", text_of(context.system)
    if context.tools:
        yield "tools", ", ".join(map(tool_name, context.tools))
    for seq, items in describe_context(context):
        for item in items:
            call = f" ({item.call_id})" if item.call_id else ""
            yield f"[{'stand-in' if seq is None else seq}] {item_title(item)}{call}", item_text(item)
