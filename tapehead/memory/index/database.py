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

T = TypeVar("T")

MEMORY_TAPE = 0  # its id in `tapes`

_SCHEMA = """
CREATE TABLE tapes (
    id INTEGER PRIMARY KEY, name BLOB UNIQUE NOT NULL,
    stamp TEXT,                                 -- of the file, when it was last read to its end
    bookmark BLOB, size INTEGER,                -- of the tape, when it was last read
    frames INTEGER,                             -- how far it is read
    damaged TEXT, torn INTEGER,                 -- the frames left out: ranges as JSON, and a count
    key TEXT, session TEXT, child INTEGER, last_time REAL, compacted INTEGER, problem TEXT
);
CREATE TABLE items (
    id INTEGER PRIMARY KEY, tape INTEGER, frame INTEGER, kind TEXT, time REAL, digest INTEGER, weight REAL,
    session TEXT, superseded_by INTEGER, archived TEXT, restored INTEGER  -- these four for memories alone
);
CREATE INDEX items_by_frame ON items (tape, frame);
CREATE INDEX items_by_digest ON items (digest);
CREATE INDEX items_by_time ON items (tape = 0, time);
CREATE INDEX memories_by_session ON items (session, time) WHERE tape = 0;
CREATE VIRTUAL TABLE search USING fts5 (terms, text UNINDEXED, tokenize = 'porter ascii');
CREATE TABLE secret_frames (tape INTEGER, frame INTEGER, PRIMARY KEY (tape, frame));  -- for a Masker
CREATE TABLE links (tape BLOB PRIMARY KEY, session TEXT);
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT);
CREATE TABLE vectors (digest INTEGER PRIMARY KEY, model TEXT, data BLOB);
CREATE VIEW transcripts AS
    SELECT id, name, key, coalesce(links.session, tapes.session) AS session, child, last_time, compacted
    FROM tapes LEFT JOIN links ON links.tape = name WHERE id != 0;
"""
_COLUMNS_SINCE_RELEASE_1 = {"bookmark": "BLOB", "size": "INTEGER", "damaged": "TEXT", "torn": "INTEGER"}
# Another release may cut terms or mask secrets differently.
_VERSION = xxhash.xxh32_intdigest(f"{_SCHEMA}{tapehead.__version__}{unicodedata.unidata_version}".encode()) >> 1
_NOT_THE_FILES_FAULT = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
)


class UnusableError(tapehead.TapeError):
    """The index is missing or busy, or cannot be written here."""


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
                if last or getattr(error, "sqlite_errorcode", 0) & 0xFF in _NOT_THE_FILES_FAULT:
                    raise
                if not isinstance(error, FileNotFoundError):
                    remove_index(home, wait)
    except (sqlite3.DatabaseError, UnicodeDecodeError, OSError) as error:
        raise UnusableError(f"the index cannot be used ({error}).", path) from error
    raise AssertionError("unreachable")


def use_temporary(work: Callable[[sqlite3.Connection], T]) -> T:
    """Run `work` on an empty index that ends with the call."""
    with closing(sqlite3.connect("", isolation_level=None)) as db:
        db.executescript(_SCHEMA)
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


def digest(data: bytes) -> int:
    return xxhash.xxh3_64_intdigest(data) >> 1  # SQLite's integers are signed


def _connect(path: str, wait: float) -> sqlite3.Connection:
    disk.status_of(path)  # raises for a missing file, where SQLite would make an empty one
    db = sqlite3.connect(path, timeout=wait, isolation_level=None)
    try:
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA secure_delete = ON")
        if not _is_this_version(db):
            _take_over(db)
    except BaseException:
        db.close()
        raise
    return db


def _is_this_version(db: sqlite3.Connection) -> bool:
    return bool(db.execute("PRAGMA user_version").fetchone()[0] == _VERSION)


def _take_over(db: sqlite3.Connection) -> None:
    """Have each tape of another version's index read again. Its items serve until then, and embeddings stay."""
    with transaction(db, write=True):
        if _is_this_version(db):  # another process was first
            return
        columns = {name for _, name, *_ in db.execute("PRAGMA table_info(tapes)")}
        for name, type in _COLUMNS_SINCE_RELEASE_1.items():
            if name not in columns:
                db.execute(f"ALTER TABLE tapes ADD COLUMN {name} {type}")
        if db.execute("PRAGMA table_info(telling)").fetchall():  # its name in release 1
            db.execute("ALTER TABLE telling RENAME TO secret_frames")
        # No file's stamp ends in a colon, so each tape now counts as changed.
        db.execute("UPDATE tapes SET stamp = rtrim(stamp, ':') || ':', bookmark = NULL")
        db.execute(f"PRAGMA user_version = {_VERSION}")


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
            db.executescript(f"BEGIN; {_SCHEMA} PRAGMA user_version = {_VERSION}; COMMIT;")
            db.execute("PRAGMA journal_mode = WAL")
        disk.replace(path + ".new", path)
