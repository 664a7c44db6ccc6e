import click

from tapehead.cli import options, output
from tapehead.query import measure


@click.command("bench")
@click.argument("path", metavar="[TAPE]", required=False)
@click.option("--dir", "folder", metavar="FOLDER", help="Where the scratch tapes go. By default, beside TAPE.")
@options.as_json
def command(path: str | None, folder: str | None, as_json: bool) -> None:
    """Measure replay and append on your own tape and disk.

    TAPE is only read: its payloads are appended to scratch tapes. Without it, small JSON records are made up.

    \b
    Example:
      tapehead bench run.tape
    """
    with output.progress("Measuring", None):
        rates = measure(path, folder)
    if as_json:
        output.json_line({"path": path, "results": [rate.to_json() for rate in rates]})
        return
    rows = [
        (r.operation, f"{r.frames:,}", f"{r.frames / r.seconds:,.0f}", output.size(r.bytes / r.seconds)) for r in rates
    ]
    headers = ["operation", "frames", "frames/s", "payload/s"]
    output.table(headers, rows, right=headers[1:])
