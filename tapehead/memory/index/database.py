"""The index's file. It is only a cache, so one that is corrupt is deleted and built again.

Every connection holds a shared lock on the folder, and making or removing the file takes it exclusively,
so no process pairs an old database with a new one's log.
"""

import os
import sqlite3
import time
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TypeVar

import xxhash

import tapehead
from tapehead.engine import clear_index, disk, index_path, prepare_store, remove_index
from tapehead.format import encodable

T = TypeVar("T")

MEMORY_TAPE = 0  # its id in `tapes`

# The memories and the messages. Tools' input and output are most of the text, and are looked for by their exact words.
SAID = "(tape = 0 OR turn IS NOT NULL)"

_SCHEMA = """
CREATE TABLE tapes (
    id INTEGER PRIMARY KEY, name BLOB UNIQUE NOT NULL,
    stamp TEXT,                                 -- of the file, when it was last read to its end
    bookmark BLOB, size INTEGER,                -- of the tape, when it was last read
    frames INTEGER,                             -- how far it is read
    damaged TEXT, torn INTEGER,                 -- the frames left out: ranges as JSON, and a count
    key TEXT, session TEXT, child INTEGER, last_time REAL, compacted INTEGER, problem TEXT, title TEXT,
    folder TEXT
);
CREATE TABLE items (
    id INTEGER PRIMARY KEY AUTOINCREMENT,       -- never used again, since a deleted item's words wait for a sweep
    tape INTEGER, frame INTEGER, kind TEXT, time REAL, digest INTEGER, weight INTEGER,
    start INTEGER, size INTEGER,                -- of a passage, whose text is on its tape
    turn INTEGER,                               -- counts a tape's messages
    text TEXT, session TEXT, superseded_by INTEGER, archived TEXT, restored INTEGER  -- for memories alone
);
CREATE INDEX items_by_frame ON items (tape, frame);
CREATE INDEX items_by_turn ON items (tape, turn) WHERE turn IS NOT NULL;
CREATE INDEX items_by_digest ON items (digest) WHERE tape = 0 OR turn IS NOT NULL;
CREATE INDEX items_by_time ON items (tape = 0, time) WHERE tape = 0 OR turn IS NOT NULL;
CREATE INDEX memories_by_session ON items (session, time) WHERE tape = 0;
CREATE VIRTUAL TABLE search USING fts5 (terms, content = '', tokenize = 'ascii');
CREATE TABLE own_calls (tape INTEGER, id BLOB, PRIMARY KEY (tape, id)) WITHOUT ROWID;  -- that ran tapehead
CREATE TABLE secret_frames (tape INTEGER, frame INTEGER, PRIMARY KEY (tape, frame));  -- for a Masker
CREATE TABLE shown (
    session TEXT, name BLOB, frame INTEGER, time REAL, PRIMARY KEY (session, name, frame)
) WITHOUT ROWID;
-- `tape` has taken back what an earlier tape of its session, which has this name, said from the frame `first` on.
CREATE TABLE taken_back (tape INTEGER, name BLOB, first INTEGER, PRIMARY KEY (name, tape)) WITHOUT ROWID;
CREATE TABLE links (tape BLOB PRIMARY KEY, session TEXT);
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT);
CREATE TABLE IF NOT EXISTS vectors (digest INTEGER PRIMARY KEY, model TEXT, data BLOB);
CREATE VIEW transcripts AS
    SELECT id, name, key, coalesce(links.session, tapes.session) AS session, child, last_time, compacted, folder
    FROM tapes LEFT JOIN links ON links.tape = name WHERE id != 0;
"""
_LAYOUT = xxhash.xxh32_intdigest(_SCHEMA.encode()) >> 1
# Another release, or a Python with another Unicode, may cut terms or mask secrets differently.
_READER = xxhash.xxh32_intdigest(f"{tapehead.__version__}{unicodedata.unidata_version}".encode()) >> 1
_NOT_THE_FILES_FAULT = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
)


class UnusableError(tapehead.TapeError):
    """The index is missing or busy, or cannot be written here."""


def _check_fts5(error: Exception) -> None:
    if "no such module: fts5" in str(error):
        raise tapehead.TapeError(
            "this Python's SQLite lacks FTS5, which memory needs.", hint="Install tapehead under another Python."
        ) from None


def _is_corrupt(error: Exception) -> bool:
    """Whether the file is to blame. A bad argument is not, and deleting the index would cost its embeddings."""
    if isinstance(error, sqlite3.ProgrammingError | sqlite3.DataError):
        return False
    return getattr(error, "sqlite_errorcode", 0) & 0xFF not in _NOT_THE_FILES_FAULT


def use(home: str, work: Callable[[sqlite3.Connection], T], *, renew: bool, wait: float) -> T:
    """Run `work` on the index. With `renew`, a missing or corrupt one is replaced by an empty one."""
    path = index_path(home)
    folder = os.path.dirname(path)
    try:
        for last in (False, False, True) if renew else (True,):
            try:
                if renew and not disk.is_file(path):
                    _create(home, path, wait)
                with disk.locked_folder(folder, wait=wait, shared=True), closing(_connect(path, wait)) as db:
                    return work(db)
            except (sqlite3.DatabaseError, UnicodeDecodeError, FileNotFoundError) as error:
                _check_fts5(error)
                if last or not _is_corrupt(error):
                    raise
                if not isinstance(error, FileNotFoundError):
                    remove_index(home, wait)
    except (sqlite3.DatabaseError, UnicodeDecodeError, OSError) as error:
        raise UnusableError(f"the index cannot be used ({error}).", path) from error
    raise AssertionError("unreachable")


def use_temporary(work: Callable[[sqlite3.Connection], T]) -> T:
    """Run `work` on an empty index that ends with the call."""
    with closing(sqlite3.connect("", isolation_level=None)) as db:
        try:
            db.executescript(_SCHEMA)
        except sqlite3.OperationalError as error:
            _check_fts5(error)
            raise
        return work(db)


@contextmanager
def transaction(db: sqlite3.Connection, *, write: bool) -> Iterator[None]:
    if write:
        _begin_writing(db)
    else:
        db.execute("BEGIN")
    with db:
        yield


def _begin_writing(db: sqlite3.Connection) -> None:
    """SQLite's own waiting sleeps for up to 100 ms, and would miss the pauses that a long rebuild makes."""
    (wait_ms,) = db.execute("PRAGMA busy_timeout").fetchone()
    deadline = time.monotonic() + wait_ms / 1000
    db.execute("PRAGMA busy_timeout = 1")
    try:
        while not db.in_transaction:
            try:
                db.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.001)
    finally:
        db.execute(f"PRAGMA busy_timeout = {wait_ms}")


def setting(db: sqlite3.Connection, key: str) -> str | None:
    row = db.execute("SELECT value FROM settings WHERE key = ?", (key,)).fetchone()
    return None if row is None else str(row[0])


def set_setting(db: sqlite3.Connection, key: str, value: str) -> None:
    db.execute("REPLACE INTO settings VALUES (?, ?)", (key, value))


def shrink(db: sqlite3.Connection) -> None:
    """Give free pages back to the disk, and empty the log, which may hold old copies of pages."""
    db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")


def problem_text(error: tapehead.TapeError | OSError) -> str:
    """An error as the index stores it: without the tape's path, since the store may move."""
    if isinstance(error, tapehead.TapeError):
        return encodable(str(tapehead.TapeError(error.problem, hint=error.hint)))
    return encodable(error.strerror or str(error))


def digest(data: bytes) -> int:
    return xxhash.xxh3_64_intdigest(data) >> 1  # SQLite's integers are signed


def _connect(path: str, wait: float) -> sqlite3.Connection:
    disk.status_of(path)  # raises for a missing file, where SQLite would make an empty one
    db = sqlite3.connect(path, timeout=wait, isolation_level=None)
    try:
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA secure_delete = ON")
        db.execute("PRAGMA temp_store = MEMORY")
        if _number(db, "user_version") != _LAYOUT:
            _lay_out(db)
        if _number(db, "application_id") != _READER:
            _mark_for_rereading(db)
    except BaseException:
        db.close()
        raise
    return db


def _number(db: sqlite3.Connection, pragma: str) -> int:
    return int(db.execute(f"PRAGMA {pragma}").fetchone()[0])


def _lay_out(db: sqlite3.Connection) -> None:
    """Put empty tables in place of those that another version made. The embeddings stay."""
    if not _number(db, "user_version"):
        raise sqlite3.DatabaseError("it is empty")
    with transaction(db, write=True):
        if _number(db, "user_version") == _LAYOUT:  # another process was first
            return
        old = """SELECT type, name FROM sqlite_master WHERE type IN ('table', 'view') AND name != 'vectors'
            AND name NOT LIKE 'sqlite%' ORDER BY rootpage"""  # a virtual table comes first, and drops its own tables
        for type, name in db.execute(old).fetchall():
            quoted = name.replace('"', '""')
            db.execute(f'DROP {type} IF EXISTS "{quoted}"')
        statement = ""
        for line in _SCHEMA.splitlines(keepends=True):  # executescript would end the transaction
            if sqlite3.complete_statement(statement := statement + line):
                db.execute(statement)
                statement = ""
        db.execute(f"PRAGMA user_version = {_LAYOUT}")
    db.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM;")


def _mark_for_rereading(db: sqlite3.Connection) -> None:
    """Have each tape that another version read be read again. Its items serve until then."""
    with transaction(db, write=True):
        if _number(db, "application_id") != _READER:  # or another process was first
            # No file's stamp ends in a colon, so each tape now counts as changed.
            db.execute("UPDATE tapes SET stamp = rtrim(stamp, ':') || ':', bookmark = NULL")
            db.execute(f"PRAGMA application_id = {_READER}")


def _create(home: str, path: str, wait: float) -> None:
    folder = os.path.dirname(path)
    prepare_store(home)
    disk.make_folder(folder)
    with disk.locked_folder(folder, wait=wait, unless=path):
        if disk.is_file(path):
            return
        clear_index(home)
        disk.open_file(path + ".new", "wb").close()  # SQLite would let other users read a file that it made
        with closing(sqlite3.connect(path + ".new", isolation_level=None)) as db:
            numbers = f"PRAGMA user_version = {_LAYOUT}; PRAGMA application_id = {_READER};"
            db.executescript(f"PRAGMA auto_vacuum = INCREMENTAL; BEGIN; {_SCHEMA} {numbers} COMMIT;")
            db.execute("PRAGMA journal_mode = WAL")
        disk.replace(path + ".new", path)
