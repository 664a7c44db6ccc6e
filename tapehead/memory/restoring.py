"""Give a kept session back to its harness."""

import os
from typing import TYPE_CHECKING

from tapehead.engine import StrPath
from tapehead.memory.archive import Paths, Warn, sessions
from tapehead.memory.item import RefusedError

if TYPE_CHECKING:
    from tapehead.transcripts import Restored


def restore(
    session: str, paths: Paths = None, *, cwd: StrPath | None = None, on_warning: Warn | None = None
) -> "Restored":
    """Write a session's transcript, its subagents', its side files and its parents where its harness looks for them.

    `session` is an id that `sessions` gives for these paths, or the start of one.
    """
    from tapehead.transcripts import restore_tapes  # slow to import

    listed = sessions(paths, on_warning=on_warning)
    ids = {each.id for each in listed if each.parent is None and session and each.id.startswith(session)}
    if session not in ids and len(ids) != 1:
        problem = f"{len(ids)} sessions' ids start with {session!r}." if ids else f"no session has the id {session!r}."
        raise RefusedError(problem, hint='"tapehead sessions" lists them.')
    chosen = session if session in ids else ids.pop()
    tapes = [each.tape for each in listed if each.id == chosen]
    tapes += [each.tape for each in listed if each.parent == chosen]
    return restore_tapes(tapes, None if cwd is None else os.fspath(cwd))
