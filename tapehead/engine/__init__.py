"""Reading, writing, recovering and verifying tapes. `tapehead` itself offers the names that are public."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # the names are in __init__.pyi
