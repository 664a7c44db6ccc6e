"""tapehead remember, and what the memory commands share."""

import sys

import click

from tapehead.cli import options, output
from tapehead.memory import Memory
from tapehead.memory.core import TEXT_SIZE_MAX
from tapehead.memory.item import KINDS

session_id = click.option(
    "--session-id", metavar="ID", help="The session; by default from TAPEHEAD_SESSION or the harness's own variable."
)


class TextCommand(click.Command):
    """Its argument is prose, which may start with a dash."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.ignore_unknown_options = True
        ctx.help_option_names = ["--help"]  # or the "h" in "- use the cache" would be taken for -h
        return super().parse_args(ctx, ["--help"] if "-h" in args and "--" not in args else args)


def open_memory() -> Memory:
    return Memory(on_warning=output.warn, progress=output.progress)


@click.command("remember", cls=TextCommand)
@click.argument("text")
@click.option("--kind", type=click.Choice(KINDS), default="note", show_default=True)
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
        data = sys.stdin.buffer.read(4 * TEXT_SIZE_MAX + 8)
        encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
        text = data.decode(encoding, "replace").rstrip("\r\n")
    item = open_memory().remember(text, kind=kind, supersedes=supersedes, session=session_id)
    if as_json:
        output.json_line(item.to_json())
    else:
        output.line(f"Remembered {item.kind} {item.id}" + (f", in place of {supersedes}." if supersedes else "."))
