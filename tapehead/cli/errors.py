"""Exit statuses, and failures as one line that names the cause and the next step."""

from __future__ import annotations

import errno
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager

import click

import tapehead
from tapehead.cli import output
from tapehead.errors import OF_ONE_FILE
from tapehead.extras import MissingExtraError
from tapehead.format import plural

FINE, ERROR, USAGE, TORN, DAMAGED = range(5)
INTERRUPTED = 130
HAS_WAIT = "tapehead.has_wait"  # set in the `meta` of click's context while a command that takes --wait runs

# What a user's mistake can raise. Anything else is a bug, and keeps its traceback.
EXPECTED = (*OF_ONE_FILE, MissingExtraError, click.ClickException)

_NEXT_STEP = {
    errno.ENOENT: "Check the path.",
    errno.ENOTDIR: "Check the path.",
    errno.EISDIR: 'Name a file; "tapehead ls" lists the tapes in a folder.',
    errno.EACCES: "Check the owner and mode of the file and of its folder.",
    errno.EPERM: "Check the owner and mode of the file and of its folder.",
    errno.EEXIST: "Choose another name, or move that file away.",
    errno.ENOSPC: "Free some space and run the command again.",
    errno.EDQUOT: "Free some space and run the command again.",
    errno.EFBIG: "Raise the file size limit (ulimit -f) and run the command again.",
    errno.EROFS: "Choose a place that can be written to.",
    errno.EMFILE: "Raise the limit on open files (ulimit -n).",
}
_NO_MEMORY = "out of memory. Raise the memory limit (ulimit -v), or ask for fewer frames."
_TOO_DEEP = 'a value is nested too deeply for this command. "tapehead export" gives frames as they are.'
_CAUSE: dict[int, str] = {errno.ENOENT: "no such file or folder", errno.EISDIR: "is a folder"}
_CODE_OF_CLASS = {FileNotFoundError: errno.ENOENT, PermissionError: errno.EACCES}


class Failure(click.ClickException):
    """Ends a command with one line on standard error."""

    def __init__(self, message: str, status: int = ERROR) -> None:
        super().__init__(message)
        self.status = status


def describe(error: BaseException, path: str | None = None) -> str:
    """One line for an error. `path` is the file to name if the error names none."""
    if isinstance(error, click.ClickException):
        return error.format_message()
    if isinstance(error, MemoryError | RecursionError):
        return (f"{path}: " if path else "") + (_NO_MEMORY if isinstance(error, MemoryError) else _TOO_DEEP)
    if isinstance(error, tapehead.TapeLockedError):  # its own hint names an argument in Python
        context = click.get_current_context(silent=True)
        otherwise = "or pass --wait SECONDS to queue" if context and context.meta.get(HAS_WAIT) else "and try again"
        return f"{error.path}: {error.problem}. Wait for it to finish, {otherwise}."
    if isinstance(error, tapehead.TapeError) or not isinstance(error, OSError):
        return str(error)
    code = error.errno or _CODE_OF_CLASS.get(type(error), 0)  # remote file systems set no number
    cause = _CAUSE.get(code) or error.strerror or str(error) or type(error).__name__
    name = error.filename or path or (error.args[0] if code and not error.errno and error.args else None)
    where = f"{os.fsdecode(name)}: " if isinstance(name, str | bytes | os.PathLike) else ""
    return f"{where}{cause[:1].lower()}{cause[1:].rstrip('.')}. {_NEXT_STEP.get(code, '')}".rstrip()


def status_of(error: BaseException) -> int:
    if isinstance(error, Failure):
        return error.status
    return DAMAGED if isinstance(error, tapehead.DamagedTapeError) else ERROR


def report(error: BaseException, path: str | None = None) -> int:
    """Print an error and return its status."""
    if isinstance(error, MemoryError):
        error.__traceback__ = error.__context__ = None  # their frames still hold what filled the memory
    output.warn(describe(error, path))
    return status_of(error)


def describe_torn(torn: tapehead.Torn) -> str:
    return (
        f"torn tail of {plural(torn.end - torn.offset, 'byte')} from byte {torn.offset}, "
        f"with {plural(torn.frames, 'whole frame')} in it"
    )


def report_torn(tape: tapehead.Reader) -> int:
    """Say so if the tape ends in a torn tail, and return the status for that."""
    torn = tape.torn
    return FINE if torn is None else warn_torn(tape.path, torn)


def warn_torn(path: str, torn: tapehead.Torn) -> int:
    salvage = f" {salvage_hint(path)}" if torn.frames else ""
    output.warn(f"{path}: {describe_torn(torn)}. {recover_hint(path)}{salvage}")
    return TORN


def recover_hint(path: str) -> str:
    return f'Run "tapehead recover {shlex.quote(path)}" to close it.'


def salvage_hint(path: str) -> str:
    return f'Run "tapehead salvage --voids {shlex.quote(path)} NEW.tape" to copy all that can be read.'


def report_repair(tape: tapehead.Writer) -> None:
    """Say so if opening the tape closed a torn tail. Call it before appending."""
    if tape.repaired:
        warn_repair(tape.path, tape[-1])


def warn_repair(path: str, repair: tapehead.Frame) -> None:
    """Tell of a torn tail that this command closed. If it held whole frames, the engine's warning has told already."""
    if not (void := repair.json())["frames"]:
        output.warn(f"{path}: closed a {describe_torn(tapehead.Torn(void['offset'], void['end'], 0))}.")


class Outcome:
    """The worst status so far, for a command that goes on after a problem."""

    def __init__(self) -> None:
        self.status = FINE

    def add(self, status: int) -> None:
        self.status = max(self.status, status)

    def report(self, error: BaseException, path: str | None = None) -> None:
        """Print an error and keep its status. It serves as `on_damage`."""
        self.add(report(error, path))

    def report_unreadable(self, error: BaseException, path: str, *, named: bool) -> None:
        """As `report`. A file that is no tape is only a warning if the user did not name it, but its folder."""
        status = report(error, path)
        if named or not isinstance(error, tapehead.NotATapeError):
            self.add(status)

    @contextmanager
    def reading(self, path: str, *, named: bool) -> Iterator[None]:
        """Report a tape that cannot be read, and go on."""
        try:
            yield
        except (BrokenPipeError, output.StdoutError):
            raise
        except OF_ONE_FILE as error:
            self.report_unreadable(error, path, named=named)
