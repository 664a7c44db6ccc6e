"""An append-only file format and storage engine for agents' history."""

import lazy_loader

# Nearly every program opens a tape, so that code is loaded now. Each other name is loaded on first use.
from tapehead.engine.opening import open as open

__version__ = "1.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # the names are in __init__.pyi
