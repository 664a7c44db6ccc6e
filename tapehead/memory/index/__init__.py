"""The store's search index: a cache of its tapes in SQLite. All the SQL is in this package."""

from tapehead.memory.index.catalog import GROUPS, Catalog, Entry, use_catalog
from tapehead.memory.index.database import UnusableError
from tapehead.memory.index.queries import Index, Transcript
from tapehead.memory.index.reading import read, use
from tapehead.memory.index.search import QUERY_SIZE_MAX, Within, query_terms
from tapehead.memory.index.terms import key_terms

__all__ = [
    "GROUPS",
    "QUERY_SIZE_MAX",
    "Catalog",
    "Entry",
    "Index",
    "Transcript",
    "UnusableError",
    "Within",
    "key_terms",
    "query_terms",
    "read",
    "use",
    "use_catalog",
]
