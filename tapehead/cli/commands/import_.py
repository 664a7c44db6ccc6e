import os
from collections.abc import Callable
from dataclasses import asdict
from functools import partial

import click

import tapehead
from tapehead import transcripts
from tapehead.cli import errors, options, output
from tapehead.transcripts import find_sources, is_other_json

_BAD_LINES_SHOWN = 20  # of one file, on a terminal


@click.command("import")
@click.argument("sources", metavar="SRC...", nargs=-1, required=True)
@click.option("-o", "--output", "tape", metavar="TAPE", help="The tape for one source.")
@click.option("--into", metavar="STORE", help="A folder that gets a tape for each file.")
@click.option("--format", type=click.Choice(transcripts.FORMATS), help="Use this format, and detect none.")
@options.wait
@options.as_json
def command(
    sources: tuple[str, ...], tape: str | None, into: str | None, format: str | None, wait: float, as_json: bool
) -> int:
    """Put JSONL files and agent transcripts on tapes, a frame a line.

    SRC is a file, a folder, or - for standard input, and may be gzip or zstd. Importing again appends only
    what is new. A bad line is named and kept.

    \b
    Example:
      tapehead import run.jsonl -o run.tape
      tapehead import ~/.claude/projects ~/.codex/sessions --into history/
    """
    if bool(tape) == bool(into):
        raise click.UsageError("Give either -o TAPE, for one file, or --into STORE.")
    outcome = errors.Outcome()
    if tape:
        if len(sources) > 1:
            raise click.UsageError("-o takes one source. For several, use --into STORE.")
        if os.path.isdir(sources[0]):
            raise errors.Failure(f"{sources[0]}: is a folder. Import it with --into STORE in place of -o.")
        if os.path.isdir(tape):
            raise errors.Failure(f"{tape}: is a folder. Name a tape in it, or use --into in place of -o.")
        run = partial(transcripts.import_file, tape=tape, format=format, lock_timeout=wait)
        return _import_all({sources[0]: True}, run, outcome, as_json)
    found = find_sources(sources, outcome.report)
    if not found:
        raise errors.Failure(f"{', '.join(sources)}: no .jsonl, .ndjson, .json or .traj files. Check the path.")
    run = partial(transcripts.import_into, store=_store(str(into)), format=format, lock_timeout=wait)
    return _import_all(found, run, outcome, as_json)


def _store(folder: str) -> tapehead.Store:
    """A project's memory store must be out of git's sight before it holds a transcript."""
    from tapehead.memory import home

    store = tapehead.Store(folder)
    if store.root.name == home.IN_REPOSITORY:
        home.prepare(str(store.root))
    return store


def _import_all(
    found: dict[str, bool], run: Callable[..., transcripts.Imported], outcome: errors.Outcome, as_json: bool
) -> int:
    done = added = skipped = 0
    sizes = {path: os.path.getsize(path) if os.path.isfile(path) else 0 for path in found}
    with output.progress("Importing", sum(sizes.values()) or None) as advance:
        for path, named in found.items():
            try:
                if not named and is_other_json(path):
                    skipped += 1
                    advance(sizes[path])
                    continue
                result = run(path, on_bad_line=_bad_line_printer(path), on_read=advance)
            except errors.OF_ONE_FILE as error:
                outcome.report(error, path)
                continue
            done, added = done + 1, added + result.added
            _report(result, as_json)
    if len(found) > 1:
        left_out = f"; passed over {output.plural(skipped, 'JSON file')} without messages" if skipped else ""
        output.note(f"Imported {done:,} of {len(found):,} files, {output.plural(added, 'new frame')}{left_out}.")
    return outcome.status


def _bad_line_printer(path: str) -> Callable[[int, str], None]:
    name = "standard input" if path == "-" else path
    count = 0

    def tell(number: int, fault: str) -> None:
        nonlocal count
        count += 1
        if count <= _BAD_LINES_SHOWN or not os.isatty(2):
            output.warn(f"{name}: line {number} {fault}. It is kept as it is.")
        elif count == _BAD_LINES_SHOWN + 1:
            output.warn(f"{name}: more bad lines follow. Send standard error to a file to see each one.")

    return tell


def _report(result: transcripts.Imported, as_json: bool) -> None:
    if result.repair is not None:
        with tapehead.open(result.tape) as tape:
            errors.warn_repair(result.tape, tape[result.repair])
    if result.bad_lines > max(2, result.lines // 2):
        output.warn(f'{result.source}: most lines are bad. If it is indented JSON, pass it through "jq -c ." first.')
    if result.looks_like:
        output.warn(
            f"{result.source}: looks like {result.looks_like}, and as {result.format} it may show no messages. "
            "Import it to a new tape without --format."
        )
    if result.dropped:
        output.warn(
            f"{result.source}: was rewritten, and lacks {output.plural(result.dropped, 'line')} imported before. "
            'The tape keeps them for "cat" and "grep"; "export" gives the new version.'
        )
    if result.scrubbed_dropped:
        output.warn(f'{result.source}: a scrubbed line has changed. Run "tapehead scrub" on {result.tape} again.')
    if as_json:
        output.json_line(asdict(result))
        return
    news = output.plural(result.added, "new frame") if result.added else "nothing new"
    bad = f", {output.plural(result.bad_lines, 'bad line')}" if result.bad_lines else ""
    tape_name = result.tape.removeprefix(os.path.join(os.getcwd(), ""))  # a store's paths are absolute
    output.line(f"{result.source} -> {tape_name}: {result.format}, {news}{bad}")
