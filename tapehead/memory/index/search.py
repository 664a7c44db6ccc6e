"""BM25 over the index, at a cost that hardly grows with it.

Scoring is what takes time, so only the items that hold one of the query's rarer terms are scored, on all
its terms. Where that leaves too few, items that hold several common terms follow, and then recent ones.
"""

import heapq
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

# No tie is left to the row id, which depends on the order of indexing.
_RANK = """
SELECT bm25(search) * weight AS cost, -time, -frame, digest, name, tape, items.id
FROM search CROSS JOIN items ON items.id = search.rowid CROSS JOIN tapes ON tapes.id = tape
WHERE search MATCH ? AND archived IS NULL {} ORDER BY 1, 2, 3, 4, 5, kind
"""
_RECENT = f"""
SELECT id FROM items WHERE {SAID} AND (tape = 0) = {{0}} AND time >= coalesce(
    (SELECT time FROM items WHERE {SAID} AND (tape = 0) = {{0}} ORDER BY time DESC LIMIT 1 OFFSET {{1}}), -1e300)
"""


class Hit(NamedTuple):
    """Sorts best first."""

    cost: float
    age: float  # its time, negated
    back: int  # the frame's number, negated
    digest: int
    name: bytes
    tape: int
    row: int


def query_terms(query: str) -> list[str]:
    if len(query) > QUERY_SIZE_MAX:  # the question comes before or after what was pasted
        query = f"{query[: QUERY_SIZE_MAX // 2]} {query[-QUERY_SIZE_MAX // 2 :]}"
    found = key_terms(query) or list(dict.fromkeys(terms(query, query=True)))
    return found if len(found) <= _TERMS_MAX else found[: _TERMS_MAX // 2] + found[-_TERMS_MAX // 2 :]


def search(db: sqlite3.Connection, query: str, limit: int) -> list[Hit]:
    return list(islice(distinct(_ranked(db, list(dict.fromkeys(stems(db, query_terms(query)))))), limit))


def distinct(hits: Iterable[Hit]) -> Iterator[Hit]:
    """The best passage of each frame, and a transcript's text only once."""
    frames, texts = set(), set()
    for hit in hits:
        if (hit.tape, hit.back) not in frames and (hit.tape == MEMORY_TAPE or hit.digest not in texts):
            frames.add((hit.tape, hit.back))
            texts.add(hit.digest)
            yield hit


def _ranked(db: sqlite3.Connection, words: list[str]) -> Iterator[Hit]:
    # A term holds no ASCII but letters and digits, so in quotes it cannot be FTS syntax.
    counts = sorted((_count(db, f'"{word}"', _COUNTED_MAX), -len(word), f'"{word}"') for word in words)
    rare, common, total = list[str](), list[str](), 0
    for count, _, phrase in counts:
        total += count
        if count:
            (rare if total <= SCORED_MAX else common).append(phrase)
    del common[_COMMON_TERMS_MAX:]
    streams = [_score(db, " OR ".join(rare))] if rare else []
    if rare and common:
        streams.append(_score(db, f"({' OR '.join(rare)}) AND ({' OR '.join(common)})"))
    if len(common) > 1:
        streams.append(_score_bounded(db, " AND ".join(common)))
    yield from heapq.merge(*streams)
    if len(common) > 2:
        yield from _score_bounded(db, " AND ".join(common[:2]))
    if common:
        yield from _score_bounded(db, " OR ".join(common))
        yield from _score(db, " OR ".join(common))


def _count(db: sqlite3.Connection, match: str, most: int) -> int:
    sql = "SELECT count(*) FROM (SELECT 1 FROM search WHERE search MATCH ? LIMIT ?)"
    return int(db.execute(sql, (match, most)).fetchone()[0])


def _score(db: sqlite3.Connection, match: str, also: str = "") -> Iterator[Hit]:
    return map(Hit._make, db.execute(_RANK.format(also), (match,)))


def _score_bounded(db: sqlite3.Connection, match: str) -> Iterator[Hit]:
    """Every match if they are few, and else those among the newest memories and the newest messages."""
    if _count(db, match, SCORED_MAX + 1) <= SCORED_MAX:
        return _score(db, match)
    recent = " UNION ALL ".join(_RECENT.format(is_memory, SCORED_MAX // 2) for is_memory in (0, 1))
    return _score(db, match, f"AND search.rowid >= (SELECT min(id) FROM ({recent})) AND +search.rowid IN ({recent})")
