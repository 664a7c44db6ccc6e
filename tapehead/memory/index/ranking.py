"""The order of recall's hits: each match in its context, by words and by meaning together."""

import sqlite3
from collections import defaultdict
from itertools import islice

from tapehead.memory.embedder import Embedder
from tapehead.memory.index import vectors
from tapehead.memory.index.database import MEMORY_TAPE
from tapehead.memory.index.search import FIELDS, Hit, Search, Within, distinct, query_terms

_DEPTH = 200  # matches that are taken from each side
# An answer usually lies beside the message that matches, in a session that is about the matter. So a message gains
# these shares of the scores of the one before it, the one after it, and its tape's best match.
_BEFORE, _AFTER, _SESSION = 0.5, 0.25, 0.5
# Matches by meaning have the weight 1. Matches by words have this weight, times the square of the share of the query
# that the best of them holds. So a name that is found exactly comes first, and a paraphrase's chance matches do not.
_WORDS_WEIGHT = 3.0
_SHARE_MIN = 0.3
_TURN = f"SELECT 0.0, {FIELDS} FROM items CROSS JOIN tapes ON tapes.id = tape WHERE tape = :tape AND turn = :turn AND "


def best(db: sqlite3.Connection, query: str, limit: int, within: Within, embedder: Embedder | None) -> list[Hit]:
    depth = max(limit, _DEPTH)
    search = Search(db, query_terms(query), within)
    matches = search.hits(limit, depth)
    # One word is a look-up, and gets only the items that match. More words are a question.
    # The message beside a weak match can rank only if meaning and words add up.
    reach = (depth if embedder else limit) if len(search.counts) > 1 else 0
    hits = _in_context(db, matches, reach, within)
    if embedder:
        share = min(max(matches[0].cost / search.full_cost(), _SHARE_MIN), 1.0) if matches else 0.0
        near = _in_context(db, vectors.nearest(db, embedder, query, depth, within), reach, within)
        hits = _fused((hits, _WORDS_WEIGHT * share**2), (near, 1.0))
    return list(islice(distinct(hits), limit))


def _in_context(db: sqlite3.Connection, matches: list[Hit], reach: int, within: Within) -> list[Hit]:
    """Sorted matches with their new costs, joined by the messages beside the best `reach` of them."""
    tapes: dict[int, float] = {}
    turns: dict[tuple[int, int], float] = {}
    for hit in matches:
        tapes.setdefault(hit.tape, hit.cost)
        if hit.turn:
            turns.setdefault((hit.tape, hit.turn), hit.cost)

    def placed(hit: Hit) -> Hit:
        if hit.tape == MEMORY_TAPE:  # a memory is its own context
            return hit._replace(cost=hit.cost * (1 + _SESSION))
        cost = hit.cost + _SESSION * tapes[hit.tape] * hit.weight / 10
        if hit.turn:
            cost += _BEFORE * turns.get((hit.tape, hit.turn - 1), 0) + _AFTER * turns.get((hit.tape, hit.turn + 1), 0)
        return hit._replace(cost=cost)

    hits = sorted(map(placed, matches))
    beside = {(hit.tape, hit.turn + step) for hit in hits[:reach] if hit.turn for step in (-1, 1)} - turns.keys()
    sql = f"{_TURN} {within.where()} ORDER BY start LIMIT 1"
    for tape, turn in beside:
        hits += (placed(Hit(*row)) for row in db.execute(sql, within._asdict() | {"tape": tape, "turn": turn}))
    return sorted(hits)


def _fused(*sides: tuple[list[Hit], float]) -> list[Hit]:
    """Each side's sorted hits are scaled so that its best has the side's weight, and the sides are added."""
    costs: defaultdict[Hit, float] = defaultdict(float)
    for hits, weight in sides:
        for hit in hits:
            costs[hit._replace(cost=0.0)] -= weight * hit.cost / (hits[0].cost or -1.0)
    return sorted(hit._replace(cost=cost) for hit, cost in costs.items())
