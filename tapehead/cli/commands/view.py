import click

import tapehead
from tapehead import view
from tapehead.cli import errors, options, output
from tapehead.engine import disk, replacing
from tapehead.view import describe_voids


@click.command("view")
@options.tape
@click.option("-o", "--output", "target", metavar="FILE", required=True, help="The page to write; - for stdout.")
@click.option("--start", type=click.IntRange(min=0), default=0, metavar="N", help="From this frame.")
@click.option("--stop", type=click.IntRange(min=0), metavar="N", help="Up to this frame, and without it.")
@options.raw
def command(path: str, target: str, start: int, stop: int | None, raw: bool) -> int:
    """Write a tape out as one self-contained web page, with a timeline and search.

    A session or a transcript shows as a conversation, and any other tape as frames.

    \b
    Example:
      tapehead view run.tape -o run.html
    """
    outcome = errors.Outcome()
    with tapehead.open(path) as tape:
        page = view.render(tape, start, stop, raw=raw, on_damage=outcome.report)
        if voided := describe_voids(tape):
            output.warn(f"{path}: {voided[0].lower()}{voided[1:]}")
        outcome.add(errors.report_torn(tape))
    if target == "-":
        output.write(page)
    else:
        with replacing(target) as name, disk.open_file(name, "wb") as file:
            file.write(page)
        output.note(f"Wrote {target} ({output.size(len(page))}).")
    return outcome.status
