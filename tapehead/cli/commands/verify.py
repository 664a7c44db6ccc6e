from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import click

import tapehead
from tapehead.cli import errors, options, output, parallel, reports


class _Verdict(NamedTuple):
    name: str
    status: int
    printed: Any  # a line, or a JSON object
    error: str | None = None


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
    with output.progress("Verifying", len(found) if len(found) > 1 else None) as advance:
        for verdict in _verdicts(found, scheduler, as_json):
            if verdict.error is not None:
                output.warn(verdict.error)
            if as_json:
                output.json_line(verdict.printed)
            elif verdict.error is None:
                output.line(verdict.printed)
            outcome.add(verdict.status)
            counts[verdict.name] += 1
            advance(1)
    if len(found) > 1 and not as_json:
        output.flush()
        tally = ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
        output.note(f"{len(found):,} tapes: {tally}.")
    return outcome.status


def _verdicts(paths: list[str], scheduler: str | None, as_json: bool) -> Iterator[_Verdict]:
    if scheduler is None:
        return parallel.each(partial(_verify, as_json=as_json), paths, whole=True)
    from tapehead.query.dask import verify_tapes

    results = zip(paths, verify_tapes(paths, scheduler), strict=True)
    return (_judge(path, result, as_json) for path, result in results)


def _verify(path: str, as_json: bool) -> _Verdict:
    try:
        return _judge(path, tapehead.verify(path), as_json)
    except (tapehead.TapeError, OSError) as error:
        return _judge(path, error, as_json)


def _judge(path: str, result: tapehead.Report | BaseException, as_json: bool) -> _Verdict:
    if isinstance(result, BaseException):
        message = errors.describe(result, path)
        printed = {"path": path, "status": "error", "error": message}
        return _Verdict("unreadable", errors.status_of(result), printed, message)
    shown = result.to_json() | {"path": path} if as_json else reports.report_line(path, result)
    return _Verdict(result.status, reports.STATUS[result.status], shown)
