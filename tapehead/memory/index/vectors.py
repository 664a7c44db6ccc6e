"""Search by embeddings, fused with BM25. A vector is kept under the hash of its text."""

import sqlite3
from collections import defaultdict
from itertools import islice

from tapehead.memory.embedder import Embedder
from tapehead.memory.index import search
from tapehead.memory.index.database import SAID
from tapehead.memory.index.search import Hit

_HITS = f"""
SELECT -time, -frame, digest, name, tape, items.id, superseded_by IS NULL FROM items CROSS JOIN tapes ON tapes.id = tape
WHERE digest = ? AND {SAID} AND archived IS NULL
"""
_DEPTH = 100
_SIMILARITY_MIN = 0.25  # under it, texts have nothing in common
_SEMANTIC_SHARE = 0.5


def fused(db: sqlite3.Connection, embedder: Embedder, query: str, limit: int) -> list[Hit]:
    """Each side's scores are brought to the range 0 to 1, and added."""
    depth = max(limit, _DEPTH)
    sides = (
        (search.search(db, query, depth), 1 - _SEMANTIC_SHARE),
        (_nearest(db, embedder, query, depth), _SEMANTIC_SHARE),
    )
    costs: defaultdict[Hit, float] = defaultdict(float)
    for hits, share in sides:
        best = min((hit.cost for hit in hits), default=0.0) or -1.0
        for hit in hits:
            costs[hit._replace(cost=0.0)] -= share * hit.cost / best
    return list(islice(search.distinct(sorted(hit._replace(cost=cost) for hit, cost in costs.items())), limit))


def _nearest(db: sqlite3.Connection, embedder: Embedder, query: str, depth: int) -> list[Hit]:
    wanted = embedder.embed(query[: search.QUERY_SIZE_MAX])
    close: dict[int, float] = {}
    cursor = db.execute("SELECT digest, data FROM vectors WHERE model = ?", (embedder.fingerprint,))
    while batch := cursor.fetchmany(2048):
        if any(not isinstance(data, bytes) or len(data) % embedder.size for _, data in batch):
            raise sqlite3.DatabaseError("a vector has changed")
        owners = [digest for digest, data in batch for _ in range(len(data) // embedder.size)]
        scores = embedder.similarities(wanted, b"".join(data for _, data in batch))
        for index in (scores > _SIMILARITY_MIN).nonzero()[0]:
            close[owners[index]] = max(close.get(owners[index], 0.0), float(scores[index]) - _SIMILARITY_MIN)
    hits: list[Hit] = []
    texts = 0
    for digest in sorted(close, key=lambda digest: (-close[digest], digest)):
        found = db.execute(_HITS, (digest,)).fetchall()
        hits += (Hit(-close[digest] * (1.0 if stands else 0.5), *fields) for *fields, stands in found)
        if (texts := texts + bool(found)) == depth:
            break
    return hits
