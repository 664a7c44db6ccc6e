import os

import click

import tapehead
from tapehead import view
from tapehead.cli import errors, options, output
from tapehead.engine import disk, replacing
from tapehead.errors import OF_ONE_FILE
from tapehead.format import plural


@click.command("view")
@options.paths
@click.option(
    "-o", "--output", "target", metavar="FILE|FOLDER", required=True, help="The page or folder to write; - for stdout."
)
@click.option("--start", type=click.IntRange(min=0), default=0, metavar="N", help="From this frame.")
@click.option("--stop", type=click.IntRange(min=0), metavar="N", help="Up to this frame, and without it.")
@options.raw
def command(paths: tuple[str, ...], target: str, start: int, stop: int | None, raw: bool) -> int:
    """Write tapes out as self-contained web pages, with an overview, diffs and search.

    A session or a transcript shows as a conversation, and any other tape as frames. -o names a folder if it is
    one, if it ends in "/", or if PATH is more than one tape's own path. It gets a page for each tape, and index.html.

    \b
    Example:
      tapehead view run.tape -o run.html
      tapehead view history/ -o pages/
    """
    if stop is not None and stop <= start:
        raise click.UsageError(f"--start {start} and --stop {stop} leave no frames. Give a larger --stop.")
    outcome = errors.Outcome()
    found = options.find_tapes(paths, outcome)
    is_folder = target != "-" and (target.endswith("/") or disk.is_folder(target))
    if not is_folder and (target == "-" or target.lower().endswith((".html", ".htm")) or disk.exists(target)):
        if len(found) > 1:
            raise click.UsageError(f"{len(found):,} tapes need a folder, and {target} is one page. Try -o pages/.")
    elif found != list(paths[:1]):
        is_folder = True
    if not is_folder:
        _write_page(found[0], target, start, stop, raw, outcome)
    elif start or stop is not None:
        raise click.UsageError("--start and --stop are for one page. Name one tape, and a file with -o.")
    else:
        _write_folder(found, set(paths), target, raw, outcome)
    return outcome.status


def _write_page(path: str, target: str, start: int, stop: int | None, raw: bool, outcome: errors.Outcome) -> None:
    with tapehead.open(path) as tape:
        if (start or stop) and start >= len(tape):
            raise errors.Failure(f"{path}: that range leaves no frames. The tape has {plural(len(tape), 'frame')}.")
        page = view.render(tape, start, stop, raw=raw, on_damage=outcome.report)
        _report_losses(tape, outcome)
    if target == "-":
        output.write(page)
    else:
        _write(target, page)
        output.note(f"Wrote {target} ({output.size(len(page))}).")


def _write_folder(paths: list[str], named: set[str], target: str, raw: bool, outcome: errors.Outcome) -> None:
    disk.make_folder(target.rstrip("/") or "/")
    written = 0
    with output.progress("Writing pages", len(paths)) as advance:
        folder = view.Folder(paths)
        for path in paths:
            name = os.path.join(target, folder.names[path])
            with outcome.reading(path, named=path in named):
                try:
                    with tapehead.open(path) as tape:
                        page = folder.page(path, tape, raw, outcome.report)
                        _report_losses(tape, outcome)
                except OF_ONE_FILE as error:
                    _write(name, folder.problem_page(path, errors.describe(error, path).removeprefix(f"{path}: ")))
                    raise
                _write(name, page)
                written += 1
            advance(1)
    _write(index := os.path.join(target, view.INDEX), folder.index())
    output.note(f"Wrote {plural(written, 'page')} and {index}.")


def _report_losses(tape: tapehead.Reader, outcome: errors.Outcome) -> None:
    if voided := view.describe_voids(tape):
        output.warn(f"{tape.path}: {voided[0].lower()}{voided[1:]}")
    outcome.add(errors.report_torn(tape))


def _write(target: str, page: bytes) -> None:
    with replacing(target) as name, disk.open_file(name, "wb") as file:
        file.write(page)
