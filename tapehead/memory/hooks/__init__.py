"""The hooks that a harness runs: serving their events, measuring what they inject, and installing them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # the names are in __init__.pyi
