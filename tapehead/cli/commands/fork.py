import click

import tapehead
from tapehead.cli import errors, options, output
from tapehead.cli.sessions import open_session


@click.command("fork")
@options.tape
@click.argument("new")
@click.option("--at", type=click.IntRange(min=0), metavar="N", help="The last frame to keep. [default: all]")
@options.as_json
def command(path: str, new: str, at: int | None, as_json: bool) -> int:
    """Copy a session, up to a frame, to a new tape.

    Frames keep their numbers. A call that TAPE has started and NEW has no result for becomes unknown.

    \b
    Example:
      tapehead fork run.tape other.tape --at 12
    """
    outcome = errors.Outcome()
    with open_session(path, outcome) as session:
        session.fork(new, at)
        with tapehead.open(new) as child:
            parent = child.label.meta["parent"]
            if as_json:
                output.json_line({"path": new, "id": child.label.id, "frames": len(child), "parent": parent})
            else:
                output.line(f"{output.escape(new)}: frames 0 to {parent['at']} of {output.escape(path)}")
        outcome.add(errors.report_torn(session.tape))
    return outcome.status
