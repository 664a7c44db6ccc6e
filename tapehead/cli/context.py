"""tapehead context"""

from dataclasses import asdict

import click

from tapehead.cli import errors, options, output
from tapehead.session import Context, Session
from tapehead.session.dialects.base import text_of, tool_name
from tapehead.session.items import describe_message
from tapehead.session.values import json_text


def open_session(path: str, outcome: errors.Outcome) -> Session:
    """A read-only session that reports damage and goes on."""
    session = Session(path, readonly=True, on_damage=outcome.report)
    if session.dialect is None and len(session.tape) and not outcome.status:
        session.close()
        raise errors.Failure(f'{path}: it holds no session. "tapehead cat" shows its frames.')
    return session


@click.command("context")
@options.tape
@click.option("--at", type=click.IntRange(min=0), metavar="N", help="As it was just after this frame.")
@options.as_json
def command(path: str, at: int | None, as_json: bool) -> int:
    """Show what the model would be sent next.

    \b
    Example:
      tapehead context run.tape --json | jq '.messages[-1]'
    """
    outcome = errors.Outcome()
    with open_session(path, outcome) as session:
        context = session.context(at)
        if as_json:
            fields = {
                name: getattr(context, name) for name in ("dialect", "system", "tools", "messages", "seqs")
            }
            output.json_line(fields | {"pending": [asdict(call) for call in context.pending]})
        else:
            _show(context)
        outcome.add(errors.report_torn(session.tape))
    return outcome.status


def _show(context: Context) -> None:
    if context.system:
        _paragraph("system", text_of(context.system))
    if context.tools:
        _paragraph("tools", ", ".join(map(tool_name, context.tools)))
    for seq, message in zip(context.seqs, context.messages, strict=True):
        where = "-" if seq is None else seq
        for item in describe_message(context.dialect or "", message):
            if item.type == "call":
                _paragraph(f"{where} call {item.call_id}", f"{item.name} {json_text(item.arguments)}")
            elif item.type == "result":
                _paragraph(f"{where} {'error' if item.error else 'result'} {item.call_id}", item.text)
            else:
                _paragraph(f"{where} {item.type if item.type == 'thinking' else item.role}", item.text)
    for call in context.pending:
        output.note(f"pending: {call.id} ({call.name}) is {call.state}")


def _paragraph(heading: str, text: str) -> None:
    output.line(f"[{output.escape(heading)}]")
    for line in text.split("\n"):
        output.line(f"  {line}".rstrip())
