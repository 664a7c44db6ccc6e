from collections import Counter

import click

from tapehead.cli import errors, options, output, reports
from tapehead.query import verify_all


@click.command("verify")
@options.paths
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, which must see the same files.")
@options.as_json
def command(paths: tuple[str, ...], scheduler: str | None, as_json: bool) -> int:
    """Check every byte of tapes, or of every *.tape under a folder. It writes nothing.

    The worst status wins: 0 intact, 1 unreadable, 3 torn tail, 4 damage.

    \b
    Example:
      tapehead verify history/
    """
    outcome = errors.Outcome()
    found = options.find_tapes(paths, outcome)
    counts: Counter[str] = Counter()
    if scheduler is None:
        results = verify_all(found, processes=True)
    else:
        from tapehead.query.dask import verify_tapes

        results = verify_tapes(found, scheduler)
    with output.progress("Verifying", len(found) if len(found) > 1 else None) as advance:
        for path, result in zip(found, results, strict=True):
            if isinstance(result, Exception):
                outcome.report(result, path)
                counts["unreadable"] += 1
                if as_json:
                    output.json_line({"path": path, "status": "error", "error": errors.describe(result, path)})
            else:
                outcome.add(reports.STATUS[result.status])
                counts[result.status] += 1
                if as_json:
                    output.json_line(result.to_json() | {"path": path})
                else:
                    output.line(reports.report_line(path, result))
            advance(1)
    if len(found) > 1 and not as_json:
        output.flush()
        tally = ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
        output.note(f"{len(found):,} tapes: {tally}.")
    return outcome.status
