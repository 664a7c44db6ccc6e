"""What the memory commands share."""

import click

from tapehead.cli import output
from tapehead.memory import Memory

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
