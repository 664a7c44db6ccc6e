import re
from collections.abc import Iterator
from typing import Any

import click

import tapehead
from tapehead import Frame
from tapehead.cli import errors, options, output, showing
from tapehead.query import Hit, grep


@click.command("grep")
@click.argument("pattern")
@options.paths
@click.option("-i", "--ignore-case", is_flag=True, help="Let capitals match small letters.")
@click.option("-F", "--fixed-strings", "fixed", is_flag=True, help="PATTERN is plain text.")
@click.option("-l", "--files-with-matches", "names", is_flag=True, help="Print only the tapes' paths.")
@click.option("-c", "--count", is_flag=True, help="Print only how many frames match.")
@click.option("--raw", is_flag=True, help="Search a session's frames as they are, JSON keys too.")
@options.filters
@options.as_json
def command(
    pattern: str,
    paths: tuple[str, ...],
    ignore_case: bool,
    fixed: bool,
    names: bool,
    count: bool,
    raw: bool,
    as_json: bool,
    **filters: Any,
) -> int:
    """Find a regular expression in tapes, or in every tape under a folder.

    It also matches text that JSON has escaped. The status is 1 if nothing matches.

    \b
    Example:
      tapehead grep -i 'rate limit' history/
    """
    try:
        re.compile("" if fixed else pattern)
    except (re.error, OverflowError) as error:
        raise click.UsageError(f"PATTERN is not a regular expression ({error}). -F takes it as text.") from None
    outcome = errors.Outcome()
    found = options.find_tapes(paths, outcome)
    several = found != [paths[0]]
    matched = False
    with output.progress("Searching", len(found) if several else None, prints=True) as advance:
        for path in found:
            prefix = f"{output.escape(path)}:" if several else ""
            with outcome.reading(path, named=path in paths), tapehead.open(path) as tape:
                matches = grep(
                    tape, pattern, fixed=fixed, ignore_case=ignore_case, raw=raw, on_damage=outcome.report, **filters
                )
                if names or count:
                    total = int(next(matches, None) is not None) if names else sum(1 for _ in matches)
                    _print_total(path, prefix, total, names=names, as_json=as_json)
                else:
                    total = _print_matches(path, prefix, matches, as_json)
                matched = matched or total > 0
                outcome.add(errors.report_torn(tape))
            advance(1)
    return outcome.status or (errors.FINE if matched else errors.ERROR)


def _print_matches(path: str, prefix: str, matches: Iterator[tuple[Frame, list[Hit]]], as_json: bool) -> int:
    total = 0
    for frame, hits in matches:
        total += 1
        if as_json:
            showing.print_json(frame, path=path, matches=[hit.text for hit in hits])
            continue
        for hit in hits:
            output.line(output.escape(f"{prefix}{frame.seq}:{hit.where}: {hit.text}", keep="\t"))
    return total


def _print_total(path: str, prefix: str, total: int, *, names: bool, as_json: bool) -> None:
    if names and not total:
        return
    if as_json:
        output.json_line({"path": path} if names else {"path": path, "frames": total})
    else:
        output.line(path if names else f"{prefix}{total}")
