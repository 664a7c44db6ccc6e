import os
import tempfile

import click

import tapehead
from tapehead.cli import errors, options, output, throughput
from tapehead.engine import is_url


@click.command("bench")
@click.argument("path", metavar="[TAPE]", required=False)
@click.option("--dir", "folder", metavar="FOLDER", help="Append here, not beside TAPE or in the current folder.")
@options.as_json
def command(path: str | None, folder: str | None, as_json: bool) -> None:
    """Measure replay and append on your own tape and disk.

    TAPE is only read: its payloads are appended to scratch tapes. Without it, small JSON records are made up.

    \b
    Example:
      tapehead bench run.tape
    """
    sample = throughput.made_up_sample() if path is None else throughput.sample_of(path)
    if not sample:
        raise errors.Failure(f"{path}: the tape has no frames to measure. Leave it out to use made-up ones.")
    folder = folder or (os.path.dirname(path) if path and not is_url(path) else "") or "."
    if not os.path.isdir(folder) or not os.access(folder, os.W_OK):
        raise errors.Failure(f"{folder}: cannot write scratch tapes here. Name another folder with --dir.")
    with output.progress("Measuring", None), tempfile.TemporaryDirectory(prefix=".tapehead-", dir=folder) as scratch:
        replayed = path or os.path.join(scratch, "made-up.tape")
        if path is None:
            with tapehead.open(replayed, "x") as tape:
                tape.extend(sample)
        rates = [*throughput.replay_rates(replayed), *throughput.append_rates(sample, scratch)]
    if as_json:
        output.json_line({"path": path, "results": [_fields(rate) for rate in rates]})
        return
    rows = [
        (r.operation, f"{r.frames:,}", f"{r.frames / r.seconds:,.0f}", output.size(r.bytes / r.seconds)) for r in rates
    ]
    headers = ["operation", "frames", "frames/s", "payload/s"]
    output.table(headers, rows, right=headers[1:])


def _fields(rate: throughput.Rate) -> dict[str, object]:
    speeds = {"frames_per_second": rate.frames / rate.seconds, "bytes_per_second": rate.bytes / rate.seconds}
    return rate._asdict() | speeds
