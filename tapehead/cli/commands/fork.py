import click

import tapehead
from tapehead.cli import errors, options, output
from tapehead.cli.sessions import dialect_option, note_left_out, open_session
from tapehead.session import DialectName


@click.command("fork")
@options.tape
@click.argument("new")
@click.option("--at", type=click.IntRange(min=0), metavar="N", help="The last frame to keep. [default: all]")
@dialect_option
@options.as_json
def command(path: str, new: str, at: int | None, dialect: DialectName | None, as_json: bool) -> int:
    """Copy a session, up to a frame, to a new tape.

    Frames keep their numbers. A call that TAPE has started and NEW has no result for becomes unknown.
    With another dialect, NEW holds only the context at that frame, translated.

    \b
    Example:
      tapehead fork run.tape other.tape --at 12
    """
    outcome = errors.Outcome()
    with open_session(path, outcome) as session:
        session.fork(new, at, dialect=dialect)
        with tapehead.open(new) as child:
            parent = child.label.meta["parent"]
            if as_json:
                output.json_line({"path": new, "id": child.label.id, "frames": len(child), "parent": parent})
            else:
                what = "the translated context at frame" if "translated" in parent else "frames 0 to"
                output.line(f"{output.escape(new)}: {what} {parent['at']} of {output.escape(path)}")
                note_left_out(parent.get("left_out", {}))
        outcome.add(errors.report_torn(session.tape))
    return outcome.status
