"""The store's search index: a cache of its tapes in SQLite. All the SQL is in this package."""

from tapehead.memory.index.catalog import GROUPS, Catalog, Entry, use_catalog
from tapehead.memory.index.database import UnusableError
from tapehead.memory.index.queries import Index, Span, Transcript
from tapehead.memory.index.reading import read, use
from tapehead.memory.index.relevance import is_bare, topic
from tapehead.memory.index.search import QUERY_SIZE_MAX, Within, query_terms

__all__ = [
    "GROUPS",
    "QUERY_SIZE_MAX",
    "Catalog",
    "Entry",
    "Index",
    "Span",
    "Transcript",
    "UnusableError",
    "Within",
    "is_bare",
    "query_terms",
    "read",
    "topic",
    "use",
    "use_catalog",
]
