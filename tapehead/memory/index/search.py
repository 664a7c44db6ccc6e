"""BM25 over the index, at a cost that hardly grows with it.

Scoring is what takes time, so only the items that hold one of the query's rarer terms are scored, on all
its terms. Where that leaves too few, items that hold several common terms follow, and then recent ones.
"""

import heapq
import math
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from tapehead.memory.index.database import MEMORY_TAPE, SAID
from tapehead.memory.index.terms import key_terms, terms
from tapehead.memory.index.words import stems

QUERY_SIZE_MAX = 8192  # characters; a prompt may hold a whole log
_TERMS_MAX = 32
_COMMON_TERMS_MAX = 4
SCORED_MAX = 3000
_COUNTED_MAX = 4 * SCORED_MAX

# All of a Hit but its cost. No tie is left to the row id, which depends on the order of indexing.
FIELDS = "-time, -frame, digest, name, tape, items.id, coalesce(turn, 0), weight"
_RANK = f"""
SELECT bm25(search) * weight / 10 AS cost, {FIELDS}
FROM search CROSS JOIN items ON items.id = search.rowid CROSS JOIN tapes ON tapes.id = tape
WHERE search MATCH :match AND {{}} {{}} ORDER BY 1, 2, 3, 4, 5, kind
"""
_RECENT = f"""
SELECT id FROM items WHERE {SAID} AND (tape = 0) = {{0}} AND time >= coalesce(
    (SELECT time FROM items WHERE {SAID} AND (tape = 0) = {{0}} ORDER BY time DESC LIMIT 1 OFFSET {{1}}), -1e300)
"""
_STANDS = "(turn IS NULL OR NOT EXISTS (SELECT 1 FROM taken_back WHERE name = tapes.name AND frame >= first))"
_OF_SESSION = "(items.session = :session OR tape IN (SELECT id FROM transcripts WHERE :session IN (session, key)))"


class Hit(NamedTuple):
    """An item that a search has found. Hits sort best first."""

    cost: float  # its score, negated, as FTS5 gives it
    age: float  # its time, negated
    back: int  # the frame's number, negated
    digest: int
    name: bytes
    tape: int
    row: int
    turn: int  # 0 for what is no message
    weight: int


class Within(NamedTuple):
    """The items that a search may find."""

    since: float | None = None
    until: float | None = None
    session: str | None = None
    only_said: bool = False  # leaves out thinking, and tools' input and output

    def where(self) -> str:
        """An SQL condition, whose parameters are the fields."""
        tests = {
            "archived IS NULL": True,
            _STANDS: True,
            "time >= :since": self.since is not None,
            "time < :until": self.until is not None,
            _OF_SESSION: self.session is not None,
            SAID: self.only_said,
        }
        return " AND ".join(test for test, applies in tests.items() if applies)


def query_terms(query: str) -> list[str]:
    if len(query) > QUERY_SIZE_MAX:  # the question comes before or after what was pasted
        query = f"{query[: QUERY_SIZE_MAX // 2]} {query[-QUERY_SIZE_MAX // 2 :]}"
    found = key_terms(query) or list(dict.fromkeys(terms(query, query=True)))
    return found if len(found) <= _TERMS_MAX else found[: _TERMS_MAX // 2] + found[-_TERMS_MAX // 2 :]


def distinct(hits: Iterable[Hit]) -> Iterator[Hit]:
    """The best passage of each frame, and a transcript's text only once."""
    frames, texts = set(), set()
    for hit in hits:
        if (hit.tape, hit.back) not in frames and (hit.tape == MEMORY_TAPE or hit.digest not in texts):
            frames.add((hit.tape, hit.back))
            texts.add(hit.digest)
            yield hit


class Search:
    """One search for some terms. `counts` has the number of items that hold each stem, and `total` that of all."""

    def __init__(self, db: sqlite3.Connection, words: list[str], within: Within) -> None:
        self._db, self._within = db, within
        self.counts = {stem: self._count(_phrase(stem), _COUNTED_MAX) for stem in dict.fromkeys(stems(db, words))}
        self.total: int = db.execute("SELECT count(*) FROM items").fetchone()[0]

    def hits(self, needed: int, wanted: int) -> list[Hit]:
        """The best matches: `needed` distinct ones if there are that many, and up to `wanted` if they cost no more."""
        found: dict[int, Hit] = {}

        def noted(stream: Iterator[Hit]) -> Iterator[Hit]:
            return (found.setdefault(hit.row, hit) for hit in stream)

        for stream in self._streams():
            for _ in islice(distinct(noted(stream)), wanted):
                pass
            if sum(1 for _ in distinct(found.values())) >= needed:
                break
        return sorted(found.values())

    def full_cost(self) -> float:
        """What BM25 gives an item of the usual length that has each term once."""
        ratios = ((self.total - count + 0.5) / (count + 0.5) for count in self.counts.values())
        return -sum(max(math.log(max(ratio, 1)), 1e-6) for ratio in ratios)

    def stems_of(self, rows: list[int]) -> dict[int, set[str]]:
        """Which of the search's stems each of these items holds."""
        held: dict[int, set[str]] = {row: set() for row in rows}
        for stem, count in self.counts.items():
            # Reading a short list through is quicker than seeking each row in it.
            test = f"{'+' * (count < SCORED_MAX)}rowid IN ({', '.join(map(str, rows))})"
            for (row,) in self._db.execute(f"SELECT rowid FROM search(?) WHERE {test}", (_phrase(stem),)):
                held[row].add(stem)
        return held

    def _streams(self) -> Iterator[Iterator[Hit]]:
        rare, common, total = list[str](), list[str](), 0
        for count, _, stem in sorted((count, -len(stem), stem) for stem, count in self.counts.items() if count):
            total += count
            (rare if total <= SCORED_MAX else common).append(_phrase(stem))
        del common[_COMMON_TERMS_MAX:]
        streams = [self._score(" OR ".join(rare))] if rare else []
        if rare and common:
            streams.append(self._score(f"({' OR '.join(rare)}) AND ({' OR '.join(common)})"))
        if len(common) > 1:
            streams.append(self._score_bounded(" AND ".join(common)))
        yield iter(heapq.merge(*streams))
        if len(common) > 2:
            yield self._score_bounded(" AND ".join(common[:2]))
        if common:
            yield self._score_bounded(" OR ".join(common))
            yield self._score(" OR ".join(common))

    def _count(self, match: str, most: int) -> int:
        sql = "SELECT count(*) FROM (SELECT 1 FROM search WHERE search MATCH ? LIMIT ?)"
        return int(self._db.execute(sql, (match, most)).fetchone()[0])

    def _score(self, match: str, also: str = "") -> Iterator[Hit]:
        sql = _RANK.format(self._within.where(), also)
        return map(Hit._make, self._db.execute(sql, self._within._asdict() | {"match": match}))

    def _score_bounded(self, match: str) -> Iterator[Hit]:
        """Every match if they are few, and else those among the newest memories and the newest messages."""
        if self._count(match, SCORED_MAX + 1) <= SCORED_MAX:
            return self._score(match)
        recent = " UNION ALL ".join(_RECENT.format(is_memory, SCORED_MAX // 2) for is_memory in (0, 1))
        return self._score(
            match, f"AND search.rowid >= (SELECT min(id) FROM ({recent})) AND +search.rowid IN ({recent})"
        )


def _phrase(stem: str) -> str:
    return f'"{stem}"'  # a term holds no ASCII but letters and digits, so in quotes it cannot be FTS syntax
