"""Where a store keeps its search index, and how to delete it. A scrub must, since the index repeats the tapes' text.

Each connection holds a shared lock on the index's folder, and making or removing the files takes it exclusively.
So no process pairs an old database with a new one's log.
"""

import os
from contextlib import closing
from pathlib import Path

from tapehead.engine import disk

INDEX_FOLDER = "index"
INDEX_WAIT = 30.0
"""How many seconds to wait for the folder's lock."""


def index_path(store: str) -> str:
    """The index's database. A new one is built under this name plus ".new"."""
    return os.path.join(store, INDEX_FOLDER, "search.db")


def clear_index(store: str) -> bool:
    """Delete the index's files, and say whether there were any. The caller holds the folder's lock."""
    paths = (index_path(store) + new + log for new in ("", ".new") for log in ("", "-journal", "-shm", "-wal"))
    found = list(filter(disk.exists, paths))
    for path in found:
        disk.remove(path)
    return bool(found)


def remove_index(store: str, wait: float = INDEX_WAIT) -> bool:
    """`clear_index`, under the folder's lock."""
    folder = os.path.join(store, INDEX_FOLDER)
    if not disk.is_folder(folder):
        return False
    with disk.locked_folder(folder, wait=wait):
        return clear_index(store)


def purge(tape: disk.StrPath) -> list[Path]:
    """Delete the index of each store that holds this tape, and return the folders of those indexes."""
    paths = os.path.abspath(tape), disk.real_path(tape)
    folders = dict.fromkeys(disk.real_path(folder) for path in paths for folder in Path(path).parents)
    return [Path(store, INDEX_FOLDER) for store in folders if _has_index(store) and remove_index(store)]


def _has_index(folder: str) -> bool:
    """Whether the file there is tapehead's index, and not another program's. An unreadable one is taken to be."""
    if not disk.is_file(path := index_path(folder)):
        return False
    import sqlite3

    uri = Path(path).as_uri() + "?immutable=1"  # takes no lock and makes no file
    try:
        with closing(sqlite3.connect(uri, uri=True)) as db:
            tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
    except (sqlite3.DatabaseError, UnicodeDecodeError):
        return True
    return not tables or {"tapes", "search"} <= tables
