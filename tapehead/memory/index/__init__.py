"""The store's search index: a cache of its tapes in SQLite. All the SQL is in this package."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # the names are in __init__.pyi
