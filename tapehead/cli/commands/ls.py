import click

from tapehead.cli import errors, options, output
from tapehead.engine import find_tapes
from tapehead.query import list_tapes


@click.command("ls")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@options.as_json
def command(paths: tuple[str, ...], as_json: bool) -> int:
    """List tapes, or every *.tape under a folder; by default, under this one.

    It reads only each tape's ends, however long the tape.

    \b
    Example:
      tapehead ls history/
    """
    outcome = errors.Outcome()
    found = find_tapes(paths or ".", on_error=outcome.report)
    if not paths:
        found = [path.removeprefix("./") for path in found]
    named = set(paths)
    rows = []
    with output.progress("Listing", len(found), prints=as_json) as advance:
        for path, tape, error in list_tapes(found, processes=True):
            if error:
                outcome.report_unreadable(error, path, named=path in named)
            elif tape and tape.torn:
                outcome.add(errors.warn_torn(path, tape.torn))
            if tape and as_json:
                output.json_line(tape.to_json())
            elif tape:
                rows.append(
                    (f"{tape.frames:,}", output.size(tape.size), output.clock(tape.last_time), tape.state, path)
                )
            advance(1)
    if rows:
        output.table(("frames", "size", "last frame", "state", "path"), rows, right=("frames", "size"))
    elif not found:
        output.note(f"No *.tape files under {', '.join(paths) or 'this folder'}.")
    return outcome.status
