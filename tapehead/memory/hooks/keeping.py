"""What the hooks keep: the session that is running, and those that ended without a hook."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain

from tapehead import Store, TapeError, transcripts
from tapehead.engine import disk, prepare_store
from tapehead.format import plural
from tapehead.memory.frames import without_lock_options
from tapehead.memory.home import Home
from tapehead.memory.index import Span
from tapehead.memory.location import is_absolute, project_home

_CATCH_UP_SECONDS = 2.0


class _OutOfTime(Exception):
    pass


@contextmanager
def warning_of_errors(home: Home) -> Iterator[None]:
    try:
        with without_lock_options():
            yield
    except (TapeError, OSError) as error:
        home.warn(str(error))


def keep_session(home: Home, transcript: str, *, quick: bool, lock_timeout: float) -> str:
    """Import a transcript with its side files, its subagents and its parents. Returns its tape."""
    disk.status_of(transcript)  # fail before a store is made for nothing
    prepare_store(home.root)
    store = Store(home.root)
    imported = transcripts.keep(transcript, store, quick=quick, lock_timeout=lock_timeout)
    if imported.format == transcripts.PLAIN and imported.added:
        home.warn(f"{transcript}: {transcripts.NOT_RECALLED}")
    for other in transcripts.related(transcript, transcripts.format_named(imported.format)):
        with warning_of_errors(home):
            if not transcripts.is_kept(other, store):
                transcripts.keep(other, store, quick=quick, lock_timeout=lock_timeout)
    return imported.tape


def keep_running(home: Home, session: str) -> None:
    """Keep the turn that a session is in, which no hook has seen yet."""
    for path in transcripts.find_transcripts():
        if path.endswith(tuple(f"{before}{session}.jsonl" for before in "/-_")):
            with suppress(TapeError, OSError):  # a sandbox may forbid it, and then the turns before must do
                keep_session(home, path, quick=True, lock_timeout=_CATCH_UP_SECONDS)


def catch_up(home: Home, cwd: str, transcript: str) -> list[Span]:
    """Keep the project's transcripts that have changed, newest first, for as long as a session's start may wait.

    Returns the sessions that are left, each as if it had worked until its file last changed.
    """
    deadline, store, project = time.monotonic() + _CATCH_UP_SECONDS, Store(home.root), project_home(cwd)

    def check_time(size: int = 0) -> None:
        if time.monotonic() > deadline:
            raise _OutOfTime

    # A session's folder never changes, so each of the other projects' transcripts is opened once.
    known = set(transcripts.read_note(store, project).split(b"\0"))
    beside = os.path.dirname(transcript)
    near = [os.path.join(beside, name) for name in disk.list_files(beside) if name.endswith(".jsonl")] if beside else []
    paths = set(chain(transcripts.find_transcripts(), near)) - {transcript}
    foreign = {path for path in paths if os.fsencode(path) in known}
    todo = sorted((path for path in paths - foreign if not transcripts.is_kept(path, store)), key=_time_of)
    is_ours = cache(lambda folder: is_absolute(folder) and project_home(folder) == project)
    unkept: dict[str, str] = {}  # each transcript's session, if that is known
    try:
        while todo:
            check_time()
            with warning_of_errors(home):
                format, session = transcripts.look_at(path := todo[-1])
                if is_ours(session.folder) or transcripts.is_placed_for(path, format, session, cwd):
                    if not session.subagent:
                        unkept[path] = session.id
                    prepare_store(home.root)
                    transcripts.keep(path, store, on_read=check_time)
                    unkept.pop(path, None)
                elif session.folder:
                    foreign.add(path)
            todo.pop()
    except _OutOfTime:
        unkept = dict.fromkeys(todo, "") | unkept
        left = plural(len(todo), "older transcript")
        home.warn(
            f'there was no time to look at {left}. The next session goes on, and so does "tapehead import --all".'
        )
    if home.exists() and (names := set(map(os.fsencode, foreign))) - known:
        transcripts.write_note(store, project, b"\0".join(names))
    return [Span(session, last := _time_of(path), last, 0) for path, session in unkept.items()]


def _time_of(path: str) -> float:
    with suppress(OSError):
        return disk.status_of(path).st_mtime
    return 0


def forked_from(transcript: str) -> str:
    """The id of the session that a new one is a fork of, if that can be told."""
    if disk.is_file(transcript):
        return transcripts.look_at(transcript)[1].forked_from
    return next(filter(None, (format.resumed_session() for format in transcripts.REGISTERED.values())), "")
