"""The index's tables of sessions and tokens. Only `sessions` and `usage` fill them, so the hooks pay nothing."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple, TypeVar

import msgspec

import tapehead
from tapehead.engine import INDEX_WAIT, disk
from tapehead.memory.home import Progress
from tapehead.memory.index import database
from tapehead.memory.index.database import transaction
from tapehead.memory.listing import Listing

T = TypeVar("T")

_REVISION = 1  # raise it when a tape is read differently, and each is read again
_QUARTER_HOUR = 900  # every time zone's days begin on one
_SCHEMA = (
    """catalog (
    id INTEGER PRIMARY KEY, name BLOB UNIQUE NOT NULL, stamp TEXT, problem TEXT,
    listing BLOB, session TEXT, precedence TEXT,
    prices TEXT,   -- the version of the table that its responses' costs are from
    stale INTEGER  -- whether its rows in catalog_totals must be worked out again
    )""",
    """catalog_responses (
    tape INTEGER, key INTEGER, time REAL, model TEXT,
    input INTEGER, output INTEGER, cache_read INTEGER, cache_write INTEGER, cost REAL, PRIMARY KEY (tape, key)
    ) WITHOUT ROWID""",
    """catalog_totals (  -- of the responses that count for this tape, and not for another that has them too
    tape INTEGER, quarter INTEGER, model TEXT,
    input INTEGER, output INTEGER, cache_read INTEGER, cache_write INTEGER, cost REAL,
    PRIMARY KEY (tape, quarter, model)
    ) WITHOUT ROWID""",
)
_SUMS = "sum(input), sum(output), sum(cache_read), sum(cache_write), sum(cost)"
_TOTAL = f"""
INSERT INTO catalog_totals
SELECT tape, CAST(time / {_QUARTER_HOUR} AS INTEGER), model, {_SUMS}
FROM catalog AS own CROSS JOIN catalog_responses AS response ON tape = own.id
WHERE stale AND NOT EXISTS (
    SELECT 1 FROM catalog_responses AS copy CROSS JOIN catalog AS other ON other.id = copy.tape
    WHERE copy.key = response.key AND copy.tape != own.id
    AND (-copy.output, other.precedence, other.name) < (-response.output, own.precedence, own.name))
GROUP BY 1, 2, 3
"""
_MARK_STALE = """
UPDATE catalog SET stale = 1 WHERE id IN (
    SELECT tape FROM catalog_responses WHERE key IN (SELECT key FROM catalog_responses WHERE tape = ?))
"""
GROUPS = {"day": f"date(quarter * {_QUARTER_HOUR}, 'unixepoch', 'localtime')", "model": "model", "session": "session"}


class TapeSummary(NamedTuple):
    """What the catalog keeps of one tape."""

    problem: str | None = None
    listing: bytes | None = None  # a Listing, as MessagePack
    session: str | None = None
    precedence: str = ""  # of several tapes that hold a response, it counts for the one that sorts first by this
    prices: str = ""
    responses: Iterable[tuple[object, ...]] = ()  # rows of catalog_responses, without their first column


class Catalog:
    """Tapes go by their paths from `root`."""

    def __init__(self, db: sqlite3.Connection, root: str) -> None:
        self._db, self._root = db, root
        for table in _SCHEMA:
            db.execute(f"CREATE TABLE IF NOT EXISTS {table}")
        db.execute("CREATE INDEX IF NOT EXISTS catalog_copies ON catalog_responses (key)")

    def update(self, tapes: Iterable[tuple[str, disk.Status | None]], progress: Progress) -> None:
        """Read the tapes that have changed, and forget those that are not among these."""
        edition = f" {_REVISION} {tapehead.__version__}"
        known = {os.fsdecode(name): stamp for name, stamp in self._db.execute("SELECT name, stamp FROM catalog")}
        changed = [
            (name, status)
            for name, status in tapes
            if known.pop(name, None) != (disk.stamp(status) + edition if status else "")
        ]
        for name in known:
            with transaction(self._db, write=True):
                self._remove(name)
        with progress("Reading", len(changed)) as advance:
            for name, status in changed:
                # A file that changes twice within one tick of the clock keeps its stamp.
                stamp = disk.stamp(status) + edition if status and not disk.is_fresh(status) else None
                try:
                    summary = _read(os.path.join(self._root, name))
                except (tapehead.TapeError, OSError) as error:
                    summary, stamp = TapeSummary(database.problem_text(error)), None
                self.put(name, summary, stamp)
                advance(1)

    def put(self, name: str, summary: TapeSummary, stamp: str | None = None) -> None:
        with transaction(self._db, write=True):
            self._remove(name)
            row = (os.fsencode(name), stamp, *summary[:-1])
            tape = self._db.execute("INSERT INTO catalog VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, 1)", row).lastrowid
            rows = ((tape, *response) for response in summary.responses)
            self._db.executemany("INSERT INTO catalog_responses VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
            self._db.execute(_MARK_STALE, (tape,))

    def _remove(self, name: str) -> None:
        for (tape,) in self._db.execute("SELECT id FROM catalog WHERE name = ?", (os.fsencode(name),)).fetchall():
            self._db.execute(_MARK_STALE, (tape,))
            self._db.execute("DELETE FROM catalog_responses WHERE tape = ?", (tape,))
            self._db.execute("DELETE FROM catalog_totals WHERE tape = ?", (tape,))
            self._db.execute("DELETE FROM catalog WHERE id = ?", (tape,))

    def summaries(self) -> Iterator[tuple[str, TapeSummary]]:
        """Each tape's path and summary, to put into a catalog of several stores."""
        rows = self._db.execute("SELECT id, name, listing, session, precedence, prices FROM catalog").fetchall()
        for tape, name, listing, session, precedence, prices in rows:
            used = self._db.execute("SELECT * FROM catalog_responses WHERE tape = ?", (tape,))
            yield self._path(name), TapeSummary(None, listing, session, precedence, prices, [row[1:] for row in used])

    def listings(self) -> list[Listing]:
        found, decode = [], msgspec.msgpack.Decoder(Listing).decode
        for name, data in self._db.execute("SELECT name, listing FROM catalog WHERE listing IS NOT NULL"):
            try:
                found.append(listing := decode(data))
            except (msgspec.DecodeError, TypeError):
                raise sqlite3.DatabaseError("a listing has changed") from None
            listing.tape = self._path(name)
        return found

    def price(self, progress: Progress) -> None:
        """Work out the costs that are not from the installed table. It takes longer than reading the tapes does."""
        version = _prices_version()
        due = self._db.execute("SELECT id FROM catalog WHERE prices != ?", (version,)).fetchall()
        with progress("Pricing", len(due)) as advance:
            for (tape,) in due:
                with transaction(self._db, write=True):
                    used = self._db.execute("SELECT * FROM catalog_responses WHERE tape = ?", (tape,)).fetchall()
                    costs = [(_cost(*row[2:-1]) if version else None, *row[:2]) for row in used]
                    self._db.executemany("UPDATE catalog_responses SET cost = ? WHERE tape = ? AND key = ?", costs)
                    self._db.execute("UPDATE catalog SET prices = ?, stale = 1 WHERE id = ?", (version, tape))
                advance(1)

    def totals(self, by: str) -> list[tuple[str, int, int, int, int, float | None]]:
        """Each group's name, its four counts and its cost."""
        if self._db.execute("SELECT 1 FROM catalog WHERE stale").fetchone():
            with transaction(self._db, write=True):
                self._db.execute("DELETE FROM catalog_totals WHERE tape IN (SELECT id FROM catalog WHERE stale)")
                self._db.execute(_TOTAL)
                self._db.execute("UPDATE catalog SET stale = 0 WHERE stale")
        order = "min(quarter), 1" if by == "session" else "1"
        sql = f"SELECT {GROUPS[by]}, {_SUMS} FROM catalog_totals JOIN catalog ON id = tape GROUP BY 1 ORDER BY {order}"
        return self._db.execute(sql).fetchall()

    def unpriced(self) -> list[str]:
        """The models that the table of prices lacks; none without the table."""
        sql = "SELECT DISTINCT model FROM catalog_totals WHERE cost IS NULL ORDER BY 1"
        return [model for (model,) in self._db.execute(sql)] if _prices_version() else []

    def report(self, warn: Callable[[str], object]) -> None:
        for name, problem in self._db.execute("SELECT name, problem FROM catalog WHERE problem IS NOT NULL"):
            warn(f"{self._path(name)}: {problem}")

    def _path(self, name: bytes) -> str:
        return os.path.join(self._root, os.fsdecode(name))


def use_catalog(store: str | None, work: Callable[[Catalog], T]) -> T:
    """Run `work` on a store's catalog. With no store, or one that cannot be written, it gets an empty one."""
    if store is not None:
        with suppress(database.UnusableError):
            return database.use(store, lambda db: work(Catalog(db, store)), renew=True, wait=INDEX_WAIT)
    return database.use_temporary(lambda db: work(Catalog(db, store or "")))


def _read(path: str) -> TapeSummary:
    from tapehead.memory import overview, transcript  # these are slow to import, and most calls find nothing new
    from tapehead.session import precedence, responses

    damage: list[tapehead.DamagedTapeError] = []
    with tapehead.open(path) as tape:
        used = responses(tape, damage.append)
        listing = overview.listing_of(tape, used)
        rows = [(each.key, *each[2:], None) for each in used]
        return TapeSummary(
            database.problem_text(damage[0]) if damage else None,
            msgspec.msgpack.encode(listing) if listing else None,
            transcript.identify(tape).session,
            precedence(tape),
            responses=rows,
        )


def _cost(time: float, model: str, sent: int, made: int, read: int, written: int) -> float | None:
    """In US dollars, for one response, since a long one may cost more a token. None if the model is unknown."""
    from datetime import UTC, datetime

    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=sent + read + written, output_tokens=made, cache_read_tokens=read, cache_write_tokens=written
    )
    with suppress(LookupError, ValueError, OverflowError):
        return float(calc_price(usage, model, genai_request_timestamp=datetime.fromtimestamp(time, UTC)).total_price)
    return None


def _prices_version() -> str:
    """Empty without the extra. It is not imported here, which would take longer than all the rest."""
    from importlib import metadata, util

    return metadata.version("genai-prices") if util.find_spec("genai_prices") else ""
