import click

import tapehead
from tapehead.cli import errors, options, output
from tapehead.transcripts import append_lines


def _check_kind(ctx: click.Context, param: click.Parameter, kind: str) -> str:
    if kind.startswith("tape.") or not kind.isprintable() or not 0 < len(kind.encode()) <= 255:
        raise click.BadParameter('a kind is 1 to 255 bytes of text, and does not start with "tape.".')
    return kind


@click.command("append")
@options.tape
@click.option("--kind", default="event", show_default=True, callback=_check_kind, help="The frames' kind.")
@click.option("--sync", is_flag=True, help="Wait for the disk each time, to survive a power loss.")
@options.wait
@options.as_json
def command(path: str, kind: str, sync: bool, wait: float, as_json: bool) -> None:
    """Append each line of standard input as a frame, as it arrives. A missing tape is created.

    \b
    Example:
      my-agent | tapehead append run.tape
    """
    with tapehead.open(path, "a", durability="buffered", lock_timeout=wait) as tape:
        errors.report_repair(tape)
        with open(0, "rb", closefd=False) as stdin:
            seqs = append_lines(tape, stdin, kind=kind, sync=sync, name="standard input")
    if as_json:
        output.json_line({"path": path, "first": seqs.start, "frames": len(seqs)})
