"""Give a kept session back to its harness."""

import os
from typing import TYPE_CHECKING

from tapehead.engine import StrPath, key_in_name
from tapehead.memory.archive import Paths, Warn, sessions
from tapehead.memory.session_ids import whole_id

if TYPE_CHECKING:
    from tapehead.transcripts import Restored


def restore(
    session: str, paths: Paths = None, *, cwd: StrPath | None = None, on_warning: Warn | None = None
) -> "Restored":
    """Write a session's transcript, its subagents', its side files and its parents where its harness looks for them.

    `session` is an id that `sessions` gives for these paths, the start of one, or the name of its tape.
    """
    from tapehead.transcripts import restore_tapes  # slow to import

    listed = sessions(paths, on_warning=on_warning)
    own = [each for each in listed if each.parent is None]
    ids = {each.id for each in own}
    keys = {key_in_name(each.tape): each.id for each in own}
    chosen = named if (named := whole_id(session, ids, keys)) in ids else keys[named]
    tapes = [each.tape for each in listed if each.id == chosen]
    tapes += [each.tape for each in listed if each.parent == chosen]
    return restore_tapes(tapes, None if cwd is None else os.fspath(cwd))
