"""Verify many tapes."""

from collections.abc import Iterator

from tapehead import Report, TapeError, verify
from tapehead.engine import StrPath, find_tapes
from tapehead.query import parallel


def verify_all(paths: StrPath | list[str], *, processes: bool = False) -> Iterator[Report | Exception]:
    """A report for each tape, in order, or the error that kept it from being read."""
    return parallel.each(report_or_error, find_tapes(paths), whole=True, processes=processes)


def report_or_error(path: str) -> Report | Exception:
    try:
        return verify(path)
    except (TapeError, OSError) as error:
        return error
