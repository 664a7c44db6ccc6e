"""Put a session's tapes back as the files that its harness resumes."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import tapehead
from tapehead import Reader, TapeError
from tapehead.engine import disk, temporary_beside
from tapehead.transcripts import side_files
from tapehead.transcripts.exporting import export
from tapehead.transcripts.formats import Format, format_named
from tapehead.transcripts.origin import key_of, origin
from tapehead.transcripts.parents import first_record, parent_of
from tapehead.transcripts.reading import session_of

_NAME = re.compile(r"\w[\w.-]*")  # what a tape may put into a file's name or a command


class Restored(NamedTuple):
    files: list[str]  # those that were there already too
    command: str  # for a shell. It resumes the session


class _File(NamedTuple):
    tape: str
    blocks: Callable[[Reader], Iterator[bytes]]


def restore_tapes(tapes: list[str], cwd: str | None = None) -> Restored:
    """The first tape is the session's newest, and the rest are its subagents' and any older ones of its own.

    `cwd` is the folder in which to go on, by default the session's own. Nothing is written if any file is in the way.
    """
    with tapehead.open(tapes[0]) as tape:
        format, source = _harness(tape)
        info = session_of(tape, key_of(source))
    folder = os.path.abspath(cwd) if cwd else info.folder or os.getcwd()
    files: dict[str, _File] = {}
    todo = list(tapes)
    for path in todo:
        with tapehead.open(path) as tape:
            for target, file in _files(tape, disk.real_path(folder)):
                files.setdefault(target, file)
            if (parent := parent_of(tape)) and parent.path is None:
                problem = f"inherits its beginning from {parent.id}, which has no tape beside it."
                raise TapeError(problem, path, hint="Import that transcript to the same folder.")
            if parent and parent.path and parent.path not in todo:
                todo.append(parent.path)
    missing = [target for target, file in files.items() if not _is_there(target, file)]
    for target in missing:
        _write(target, files[target])
    resume = format.resume_command(info.id, next(iter(files)))
    return Restored(list(files), f"cd {shlex.quote(folder)} && {shlex.join(resume)}")


def _harness(tape: Reader) -> tuple[Format, str]:
    source = origin(tape)
    format = format_named(source.format if source else "")
    if source is None or type(format).place is Format.place:
        problem = "is no transcript of a harness that tapehead can restore to."
        raise TapeError(problem, tape.path, hint='"tapehead export" writes it to a file.')
    return format, source.source


def _files(tape: Reader, folder: str) -> Iterator[tuple[str, _File]]:
    format, source = _harness(tape)
    info, root = session_of(tape, key_of(source)), format.transcripts_root()
    if not _NAME.fullmatch(info.id):
        raise TapeError(f"its session's id, {info.id!r}, cannot name a file.", tape.path, hint='Use "tapehead export".')
    transcript = _inside(root, format.place(info, folder, source, first_record(tape)), tape)
    yield transcript, _File(tape.absolute_path, export)
    for name, seq in side_files.newest(tape).items():
        target = _inside(format.side_folder(transcript) or transcript, name, tape)
        yield (
            _inside(root, os.path.relpath(target, root), tape),
            _File(tape.absolute_path, partial(side_files.contents, seq=seq)),
        )


def _inside(folder: str, name: str, tape: Reader) -> str:
    path = os.path.normpath(os.path.join(folder, name))
    if "\0" in path or not disk.real_path(path).startswith(os.path.join(disk.real_path(folder), "")):
        raise TapeError(
            f"names the file {name!r}, which lies outside {folder}.", tape.path, hint="Nothing was written."
        )
    return path


def _is_there(target: str, file: _File) -> bool:
    """Whether the file exists with the tape's bytes. Raises if it exists with others."""
    if not disk.exists(target):
        return False
    with tapehead.open(file.tape) as tape:
        if disk.is_file(target) and _holds(target, file.blocks(tape)):
            return True
    raise TapeError("exists, and differs from the tape. Nothing was written.", target, hint="Move it away first.")


def _holds(path: str, blocks: Iterable[bytes]) -> bool:
    with disk.open_file(path, "rb") as file:
        return all(file.read(len(block)) == block for block in blocks) and not file.read(1)


def _write(target: str, file: _File) -> None:
    disk.make_folder(os.path.dirname(target))
    with tapehead.open(file.tape) as tape, temporary_beside(target) as (name, real):
        with disk.open_file(name, "xb") as output:
            output.writelines(file.blocks(tape))
            disk.sync_file(output)
        disk.publish(name, real)
