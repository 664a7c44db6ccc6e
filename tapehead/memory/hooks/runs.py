"""When each hook last ran: the time of a small file beside the index, which `doctor` reads."""

import os
from contextlib import suppress
from typing import NamedTuple

from tapehead.engine import INDEX_FOLDER, disk
from tapehead.memory.hooks.event import Event

_NAME_SIZE_MAX = 64


class Run(NamedTuple):
    event: str
    time: float
    transcript: str


def note_run(root: str, event: Event) -> None:
    """Record that the hook has served an event. It costs one write without a sync, never fails, and makes no store."""
    name, transcript = event.name, event.transcript
    if not name.isalpha() or not disk.is_folder(root):
        return
    # An event does not name its harness. The hidden folder that holds the transcript keeps two harnesses apart.
    harness = next((part for part in reversed(transcript.split(os.sep)) if part.startswith(".")), "")
    path = os.path.join(_folder(root), (name + harness)[:_NAME_SIZE_MAX])
    with suppress(OSError, ValueError):
        disk.make_folder(_folder(root))
        with disk.open_file(path, "wb") as file:
            file.write(os.fsencode(transcript[:4096]) + b"\n")


def last_runs(root: str) -> list[Run]:
    """The last run of each event of each harness, oldest first."""
    runs = []
    for name in disk.list_files(_folder(root)):
        with suppress(OSError):
            path = os.path.join(_folder(root), name)
            transcript = os.fsdecode(disk.read_file(path)).rstrip("\n")
            runs.append(Run(name.partition(".")[0], disk.status_of(path).st_mtime, transcript))
    return sorted(runs, key=lambda run: run.time)


def _folder(root: str) -> str:
    return os.path.join(root, INDEX_FOLDER, "hooks")
