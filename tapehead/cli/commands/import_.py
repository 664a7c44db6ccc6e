import os
from collections import Counter
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from typing import Any

import click

import tapehead
from tapehead import memory, transcripts
from tapehead.cli import errors, options, output
from tapehead.engine import disk, prepare_store
from tapehead.format import plural

_BAD_LINES_SHOWN = 20  # of one file, on a terminal
_HELP = """Put JSONL files and agent transcripts on tapes, a frame a line.

SRC is a file, a folder, or - for standard input, and may be gzip or zstd. Importing again appends only
what is new. A bad line is named and kept.

--all puts each transcript in its own project's store. With --into it puts them all in that folder, but a
project's store takes only that project's.

\b
Example:
  tapehead import run.jsonl -o run.tape
  tapehead import --all
  tapehead import --all --into history/
"""


@click.command("import", help=_HELP)
@click.argument("sources", metavar="SRC...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Import every harness's transcripts.")
@click.option("-o", "--output", "tape", metavar="TAPE", help="The tape for one source.")
@click.option("--into", metavar="STORE", help="A folder that gets a tape for each file.")
@click.option("--format", type=click.Choice(transcripts.FORMATS), help="Read SRC in this format, without detecting it.")
@options.wait
@options.as_json
def command(
    sources: tuple[str, ...],
    everything: bool,
    tape: str | None,
    into: str | None,
    format: str | None,
    wait: float,
    as_json: bool,
) -> int:
    if everything:
        if sources or tape:
            raise click.UsageError("--all finds its own sources, and takes --into STORE in place of -o.")
        sources = _all_transcripts()
    if not sources:
        raise click.UsageError("Missing argument 'SRC...'.")
    if bool(tape) == bool(into) and not everything:
        raise click.UsageError("Give either -o TAPE, for one file, or --into STORE.")
    if tape and len(sources) > 1:
        raise click.UsageError("-o takes one source. For several, use --into STORE.")
    if tape and disk.is_folder(sources[0]):
        raise errors.Failure(f"{sources[0]}: is a folder. Import it with --into STORE in place of -o.")
    if tape and disk.is_folder(tape):
        raise errors.Failure(f"{tape}: is a folder. Name a tape in it, or use --into in place of -o.")
    outcome = errors.Outcome()
    with _Printer(as_json) as printer:
        common: dict[str, Any] = {"format": format, "lock_timeout": wait, "on_read": printer.read}
        if tape:
            printer.found([source := sources[0]])
            with outcome.reading(source, named=True):
                result = transcripts.import_file(source, tape, on_bad_line=partial(printer.bad_line, source), **common)
                printer.done(source, result)
                _finish([result], os.path.dirname(os.path.abspath(tape)))
            return outcome.status
        common |= {"on_bad_line": printer.bad_line, "on_error": outcome.report, "on_done": printer.done}
        if everything:
            results = _import_everything(sources, into, printer, outcome, common)
        else:
            results = transcripts.import_all(sources, tapehead.Store(str(into)), on_found=printer.found, **common)
            _finish(results, str(into))
    printer.summary(results)
    return outcome.status


def _import_everything(
    sources: tuple[str, ...], into: str | None, printer: "_Printer", outcome: errors.Outcome, common: dict[str, Any]
) -> list[transcripts.Imported]:
    if not into:
        places = memory.sort_transcripts(sources, outcome.report)
    elif memory.is_project_store(into):
        own, others = list[str](), list[str]()
        for place, paths in memory.sort_transcripts(sources, outcome.report, by_project=True).items():
            (own if disk.real_path(place.root) == disk.real_path(into) else others).extend(paths)
        if left := len(set(others) - set(own)):
            printer.notes.append(
                f"Left out {plural(left, 'transcript')} of other projects, since {into} is a project's."
            )
        places = {memory.Place(into): own} if own else {}
    else:
        places = {memory.Place(into): list(sources)}
    printer.found([path for paths in places.values() for path in paths] if into else list(sources))
    results = []
    for place, paths in sorted(places.items(), key=lambda each: each[0].root):
        with outcome.reading(place.root, named=True):
            if not into:
                prepare_store(place.root)
            done = transcripts.import_all(paths, tapehead.Store(place.root), with_related=False, **common)
            _finish(done, place.root)
            results += done
            printer.notes.append(f"{place.root}: {plural(len(done), 'transcript')}{_why(place)}.")
    return results


def _why(place: "memory.Place") -> str:
    if place.lost is None:
        return ""
    return f" from {place.lost}, which is gone" if place.lost else " with no known folder"


def _all_transcripts() -> tuple[str, ...]:
    if not (found := transcripts.find_transcripts()):
        folders = [format.transcripts_root() for format in transcripts.REGISTERED.values() if format.folder]
        raise errors.Failure(f"no transcripts found in {', '.join(folders)}. Name their folder in place of --all.")
    return tuple(found)


class _Printer(ExitStack):
    """Prints what an import tells it. Leaving it ends the progress bar."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json, self._skipped, self._bad_lines = as_json, 0, Counter[str]()
        self.notes: list[str] = []  # for the summary

    def found(self, paths: list[str]) -> None:
        self._sizes = {path: disk.size_of(path) for path in paths}
        self._advance = self.enter_context(output.progress("Importing", sum(self._sizes.values()) or None))

    def read(self, size: int) -> None:
        self._advance(size)

    def bad_line(self, path: str, number: int, fault: str) -> None:
        name = "standard input" if path == "-" else path
        self._bad_lines[path] += 1
        if self._bad_lines[path] <= _BAD_LINES_SHOWN or not os.isatty(2):
            output.warn(f"{name}: line {number} {fault}. It is kept as it is.")
        elif self._bad_lines[path] == _BAD_LINES_SHOWN + 1:
            output.warn(f"{name}: more bad lines follow. Send standard error to a file to see each one.")

    def done(self, path: str, result: transcripts.Imported | None) -> None:
        self._sizes.setdefault(path, 0)  # a subagent's transcript is found on the way
        if result is None:
            self._skipped += 1
            self._advance(self._sizes[path])
        else:
            _report(result, self._as_json)

    def summary(self, results: list[transcripts.Imported]) -> None:
        output.flush()  # so that the summary comes last in a log
        for note in self.notes:
            output.note(note)
        if len(self._sizes) > 1:
            added = plural(sum(result.added for result in results), "new frame")
            left_out = f"; passed over {plural(self._skipped, 'JSON file')} without messages" if self._skipped else ""
            files = len({result.source for result in results})  # a fork's parent may be in two stores
            output.note(f"Imported {files:,} of {len(self._sizes):,} files, {added}{left_out}.")


def _finish(results: list[transcripts.Imported], folder: str) -> None:
    """If the folder is a store, list it among the user's, and warn of what recall will not see there."""
    memory.register_store(folder)
    if plain := [result for result in results if result.format == transcripts.PLAIN and result.added]:
        for result in plain if memory.is_store(folder) else ():
            output.warn(f"{result.source}: {transcripts.NOT_RECALLED}")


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
            f"{result.source}: was rewritten, and lacks {plural(result.dropped, 'line')} imported before. "
            'The tape keeps them for "cat" and "grep"; "export" gives the new version.'
        )
    if result.scrubbed_dropped:
        output.warn(f'{result.source}: a scrubbed line has changed. Run "tapehead scrub" on {result.tape} again.')
    if as_json:
        output.json_line(asdict(result))
        return
    news = plural(result.added, "new frame") if result.added else "nothing new"
    bad = f", {plural(result.bad_lines, 'bad line')}" if result.bad_lines else ""
    tape_name = result.tape.removeprefix(os.path.join(os.getcwd(), ""))  # a store's paths are absolute
    output.line(f"{result.source} -> {tape_name}: {result.format}, {news}{bad}")
