import sys

import click

from tapehead.cli import options, output
from tapehead.cli.memories import TextCommand, open_memory, session_id
from tapehead.format import decode_text
from tapehead.memory import KINDS, TEXT_SIZE_MAX


@click.command("remember", cls=TextCommand)
@click.argument("text")
@click.option(
    "--kind",
    type=click.Choice(KINDS),
    default="note",
    show_default=True,
    help="Every new session is told the decisions.",
)
@click.option("--supersedes", metavar="ID", help="The memory that this one replaces.")
@session_id
@options.as_json
def command(text: str, kind: str, supersedes: str | None, session_id: str | None, as_json: bool) -> None:
    """Record a decision, a fix or a note for later sessions. With - for TEXT, read standard input.

    \b
    Example:
      tapehead remember "Sessions are kept in Redis, not in cookies" --kind decision
    """
    if text == "-":
        text = decode_text(sys.stdin.buffer.read(4 * TEXT_SIZE_MAX + 8), "replace").rstrip("\r\n")
    item = open_memory().remember(text, kind=kind, supersedes=supersedes, session=session_id)
    if as_json:
        output.json_line(item.to_json())
    else:
        output.line(f"Remembered {item.kind} {item.id}" + (f", in place of {supersedes}." if supersedes else "."))
