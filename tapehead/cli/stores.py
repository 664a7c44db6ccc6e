"""What the commands share that work on the project's store or on paths."""

import click

from tapehead.cli.options import Command


def which(command: Command) -> Command:
    """PATH..., passed as paths."""
    paths = click.argument("paths", metavar="[PATH]...", nargs=-1)
    return paths(command)


def chosen(paths: tuple[str, ...]) -> list[str] | None:
    """None stands for the project's store."""
    return list(paths) or None
