"""Parity, and working out which bytes of a tape can be restored. Only `Plan.restore` writes."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # the names are in __init__.pyi
