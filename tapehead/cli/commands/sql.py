from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import click

from tapehead.cli import errors, options, output
from tapehead.extras import require
from tapehead.format import jsontext

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation

    from tapehead.query.arrow import Scan

# A table's columns are aligned over this many rows, so that a long result streams.
_PAGE_ROWS = 10_000
_JSON_ROWS = 256
_NUMBER_ENDINGS = ("int", "integer", "float", "double", "decimal")
# DuckDB reads and writes NaN and infinity as bare words, which are not JSON.
_STRING_OR_NON_NUMBER = re.compile(r'("(?:[^"\\]|\\.)*+")|-?(?:infinity|inf|nan)', re.IGNORECASE)


@click.command("sql")
@click.argument("query")
@options.paths
@options.filters
@options.internal
@click.option("--skip-damage", is_flag=True, help="Report damage, and answer from the frames that are left.")
@click.option(
    "--width", type=click.IntRange(min=1), default=100, metavar="N", help="Cut a table's cells to N characters."
)
@options.as_json
def command(query: str, paths: tuple[str, ...], skip_damage: bool, width: int, as_json: bool, **filters: Any) -> int:
    """Run a DuckDB query over tapes, or over every *.tape under a folder.

    The table is frames(tape, seq, time, kind, data). Its data is JSON: the payload's value, else its text as a
    string, else NULL. raw_frames has the bytes. --kind, --since and --until skip whole segments, which WHERE
    does not.

    \b
    Example:
      tapehead sql "select data->>'type' as type, count(*) from frames group by all" history/
    """
    duckdb = require("duckdb", "sql")
    from tapehead.query import sql  # before arrow, so that a missing package names this command's extra
    from tapehead.query.arrow import Part, Scan, Wanted

    if query != query.encode(errors="replace").decode():
        raise errors.Failure("the query is not UTF-8.")
    outcome = errors.Outcome()
    found = options.find_tapes(paths)
    wanted = Wanted.of(on_damage=outcome.report if skip_damage else None, **filters)
    scan = Scan([Part(path) for path in found], wanted)
    with tempfile.TemporaryDirectory(prefix="tapehead-") as spill, sql.connect_to(scan) as connection:
        connection.execute("SET temp_directory = ?", [spill])
        connection.execute("SET enable_progress_bar = false")
        connection.execute("SET python_enable_replacements = false")
        try:
            _interruptibly(connection, partial(_run, connection, query, scan, None if as_json else width))
        except (duckdb.Error, OSError) as error:
            raise _explain(error, scan) from None
    for path, torn in scan.torn.items():
        outcome.add(errors.warn_torn(path, torn))
    return outcome.status


def _interruptibly(connection: DuckDBPyConnection, work: Callable[[], None]) -> None:
    """Work on another thread. On this one, DuckDB would ignore Ctrl-C, or turn it into an error of its own."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work)
        try:
            future.result()
        except KeyboardInterrupt:
            while not future.done():  # its next statement may not have begun
                connection.interrupt()
                wait([future], timeout=0.05)
            raise


def _explain(error: Exception, scan: Scan) -> BaseException:
    if isinstance(error, BrokenPipeError | output.StdoutError):
        return error
    if (failure := scan.failure) is None:
        first, *rest = str(error).strip().split("\n")
        return errors.Failure(" ".join([first, *(line.strip() for line in rest if line.strip(" ^"))]))
    if errors.status_of(failure) == errors.DAMAGED:
        return errors.Failure(f"{failure} --skip-damage answers without them.", errors.DAMAGED)
    return failure


def _run(connection: DuckDBPyConnection, query: str, scan: Scan, width: int | None) -> None:
    with output.progress("Reading", len(scan.parts)) as advance:
        scan.on_tape = lambda: advance(1)
        result = connection.sql(query)
        if result is None:
            return
        if width is not None and result.columns == ["explain_key", "explain_value"]:
            output.line("\n".join(plan for _, plan in result.fetchall()))
            return
        shown = _as_json(result) if width is None else _as_text(result, width)
        pages = _pages(shown, _JSON_ROWS if width is None else _PAGE_ROWS)
        pages = chain([next(pages, [])], pages)  # most queries have read everything by their first row
        scan.on_tape = lambda: None
    if width is None:
        _print_json(pages)
    else:
        _print_table(result, pages, width)


def _pages(result: DuckDBPyRelation, size: int) -> Iterator[list[Any]]:
    """Full pages, though DuckDB's batches may be short: each of its threads gives its own."""
    batches = result.to_arrow_reader(size)
    rows = (row for batch in batches for row in zip(*(column.to_pylist() for column in batch.columns), strict=True))
    while page := list(islice(rows, size)):
        yield page


def _as_text(result: DuckDBPyRelation, width: int) -> DuckDBPyRelation:
    cells = (f"coalesce(left(#{n}::VARCHAR, {width + 1}), 'NULL')" for n in range(1, len(result.columns) + 1))
    return result.project(", ".join(cells))


def _print_table(result: DuckDBPyRelation, pages: Iterator[list[Any]], width: int) -> None:
    columns = zip(result.columns, result.types, strict=True)
    numbers = [name for name, of_type in columns if of_type.id.endswith(_NUMBER_ENDINGS)]
    cut = False

    def fitted(cell: str) -> str:
        nonlocal cut
        if len(cell) <= width:
            return cell
        cut = True
        return cell[: width - 1] + "…"

    output.long_table(result.columns, ([list(map(fitted, row)) for row in rows] for rows in pages), right=numbers)
    if cut:
        output.flush()
        output.note(f"Cells are cut to {width} characters. --width or --json shows more.")


def _as_json(result: DuckDBPyRelation) -> DuckDBPyRelation:
    fields: dict[str, str] = {}
    taken: set[str] = set()
    for number, (name, of_type) in enumerate(zip(result.columns, result.types, strict=True), 1):
        while name.lower() in taken:  # DuckDB's names ignore case
            name += "_1"
        taken.add(name.lower())
        if of_type.id == "blob":
            fields[name] = f"to_base64(#{number})"
        elif of_type.id == "timestamp with time zone":
            fields[name] = f"strftime(timezone('UTC', #{number}), '%Y-%m-%dT%H:%M:%S.%fZ')"
        else:
            fields[name] = f"#{number}"
    pairs = ('"' + name.replace('"', '""') + f'" := {value}' for name, value in fields.items())
    return result.project(f"to_json(struct_pack({', '.join(pairs)}))::VARCHAR")


def _print_json(pages: Iterator[list[Any]]) -> None:
    for rows in pages:
        for (text,) in rows:
            if not jsontext.is_json(text):
                text = _STRING_OR_NON_NUMBER.sub(lambda found: found[1] or "null", text)
            if output.is_terminal():
                text = re.sub("[\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", text)
            output.line(text)
