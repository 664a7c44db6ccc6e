import click

import tapehead
from tapehead.cli import errors, options, output, reports
from tapehead.engine import PACK_LEVEL
from tapehead.format import LEVEL_MAX


@click.command("pack")
@options.paths
@click.option("--level", type=click.IntRange(1, LEVEL_MAX), default=PACK_LEVEL, show_default=True, help="zstd's level.")
@click.option("--drop-voids", is_flag=True, help="Go on even if voids hold whole frames or a second tape.")
@options.wait
@options.as_json
def command(paths: tuple[str, ...], level: int, drop_voids: bool, wait: float, as_json: bool) -> int:
    """Rewrite closed tapes in less space, for keeping. Frames, numbers and times stay, and each tape gets a new id.

    A tape that would not shrink is left alone. The worst status wins: 0 fine, 1 locked or refused, 4 damaged.

    \b
    Example:
      tapehead pack history/
    """
    outcome = errors.Outcome()
    for given in paths:
        for path in options.find_tapes((given,), outcome):
            with outcome.reading(path, named=path == given), output.progress("Packing", None, prints=True):
                packed = tapehead.pack(path, level=level, drop_voids=drop_voids, lock_timeout=wait)
                status = reports.show_result(packed, as_json, "saved")
                outcome.add(status or (errors.ERROR if packed.problem else errors.FINE))
    return outcome.status
