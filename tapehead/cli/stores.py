"""What the commands share that work on the project's store, on all of the user's, or on paths."""

import click

from tapehead.cli.options import Command
from tapehead.memory import stores


def which(command: Command) -> Command:
    """PATH... and --all, passed as paths and everywhere."""
    paths = click.argument("paths", metavar="[PATH]...", nargs=-1)
    return paths(click.option("--all", "everywhere", is_flag=True, help="Every store of this user.")(command))


def chosen(paths: tuple[str, ...], everywhere: bool) -> list[str] | None:
    """None stands for the project's store."""
    if paths and everywhere:
        raise click.UsageError("Give either PATH... or --all.")
    return stores() if everywhere else list(paths) or None
