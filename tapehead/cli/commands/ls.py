from typing import Any, NamedTuple

import click

import tapehead
from tapehead.cli import ends, errors, options, output, parallel
from tapehead.engine import find_tapes


class _Entry(NamedTuple):
    facts: dict[str, Any] | None
    warning: str | None = None
    status: int = errors.FINE
    junk: bool = False


@click.command("ls")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@options.as_json
def command(paths: tuple[str, ...], as_json: bool) -> int:
    """List tapes, or every *.tape under a folder; by default, under this one.

    It reads only each tape's ends, however long the tape.

    \b
    Example:
      tapehead ls history/
    """
    outcome = errors.Outcome()
    found = find_tapes(paths or ".", on_error=outcome.report)
    if not paths:
        found = [path.removeprefix("./") for path in found]
    named = set(paths)
    rows = []
    with output.progress("Listing", len(found), prints=as_json) as advance:
        for path, entry in zip(found, parallel.each(_look, found, whole=False), strict=True):
            if entry.warning:
                output.warn(entry.warning)
            outcome.add(errors.FINE if entry.junk and path not in named else entry.status)
            if entry.facts and as_json:
                output.json_line(entry.facts)
            elif facts := entry.facts:
                size, last = output.size(facts["size"]), output.clock(facts["last_time"])
                rows.append((f"{facts['frames']:,}", size, last, facts["state"], path))
            advance(1)
    if rows:
        output.table(("frames", "size", "last frame", "state", "path"), rows, right=("frames", "size"))
    elif not found:
        output.note(f"No *.tape files under {', '.join(paths) or 'this folder'}.")
    return outcome.status


def _look(path: str) -> _Entry:
    try:
        with tapehead.open(path) as tape:
            facts = ends.facts(path, tape) | {"last_time": None}
            try:
                facts["last_time"] = tape[-1].time if len(tape) else None
            except tapehead.DamagedTapeError as error:
                return _Entry(facts | {"state": "damaged"}, str(error), errors.DAMAGED)
            if tape.torn is None:
                return _Entry(facts)
            return _Entry(facts, f"{path}: {errors.describe_torn(tape.torn)}. {errors.recover_hint(path)}", errors.TORN)
    except (tapehead.TapeError, OSError) as error:
        junk = isinstance(error, tapehead.NotATapeError)
        return _Entry(None, errors.describe(error, path), errors.status_of(error), junk)
