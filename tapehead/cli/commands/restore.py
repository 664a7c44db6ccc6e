import click

from tapehead import memory
from tapehead.cli import output, stores


@click.command("restore")
@click.argument("session", metavar="ID")
@stores.which
@click.option("--cwd", metavar="DIR", help="The project's folder, if it is not where it was.")
@click.option("--json", "as_json", is_flag=True, help="Print the files and the command as a JSON object.")
def command(session: str, paths: tuple[str, ...], everywhere: bool, cwd: str | None, as_json: bool) -> None:
    """Put a session back where its harness will find it, and print the command that resumes it.

    ID is one that "sessions" lists, or its start. A file that differs is never overwritten.

    \b
    Example:
      tapehead restore 71c9afe9 --cwd ~/shop
    """
    restored = memory.restore(session, stores.chosen(paths, everywhere), cwd=cwd, on_warning=output.warn)
    if as_json:
        output.json_line(restored._asdict())
        return
    for path in restored.files:
        output.note(f"Restored {path}")
    output.line(output.escape(restored.command))
