"""Search by embeddings. A text's vectors are kept under its digest, one for each of its pieces."""

import sqlite3
from itertools import islice

from tapehead.memory.embedder import Embedder
from tapehead.memory.index.database import SAID
from tapehead.memory.index.search import FIELDS, QUERY_SIZE_MAX, Hit, Within
from tapehead.memory.text import split

_HITS = f"""
SELECT {FIELDS}, superseded_by IS NULL, items.size FROM items CROSS JOIN tapes ON tapes.id = tape
WHERE digest = :digest AND {SAID} AND
"""
_PIECE_SIZE = 300  # a few sentences, since one vector for more blurs them
_PIECES_MAX = 64  # of a long memory
_SIMILARITY_MIN = 0.2  # under it, texts have nothing in common
_FULL_SIZE = 200  # a shorter message counts for less: "let me check that" is near to every question


def pieces(text: str) -> list[str]:
    return [piece for _, piece in islice(split(text, _PIECE_SIZE), _PIECES_MAX)] or [text]


def nearest(db: sqlite3.Connection, embedder: Embedder, query: str, depth: int, within: Within) -> list[Hit]:
    """The items of the `depth` texts that are closest in meaning, sorted."""
    wanted = embedder.embed(query[:QUERY_SIZE_MAX])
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
    texts, sql, values = 0, f"{_HITS} {within.where()}", within._asdict()
    for digest in sorted(close, key=lambda digest: (-close[digest], digest)):
        found = db.execute(sql, values | {"digest": digest}).fetchall()
        for *fields, stands, size in found:
            share = min((size or _FULL_SIZE) / _FULL_SIZE, 1.0) ** 0.25 if stands else 0.5
            hits.append(Hit(-close[digest] * share, *fields))
        if (texts := texts + bool(found)) == depth:
            break
    return sorted(hits)
