"""Imports what only an optional extra installs."""

import importlib
from types import ModuleType


class MissingExtraError(ImportError):
    """A feature needs a package that the base install leaves out."""


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs {error.name or module}, which is not installed. "
            f'Run pip install ".[{extra}]" in a clone of tapehead.',
            name=error.name,
        ) from error
