"""Work that outlasts a context window: memories, search and handovers, answered from tapes."""

from typing import TYPE_CHECKING, Any

from tapehead.engine import purge
from tapehead.memory.front import Memory
from tapehead.memory.handover import Handover
from tapehead.memory.item import Item, RefusedError, Source
from tapehead.memory.worker import job

if TYPE_CHECKING:
    from tapehead.memory.hooks.settings import install, uninstall

__all__ = ["Handover", "Item", "Memory", "RefusedError", "Source", "install", "job", "purge", "uninstall"]

_LATER = {"install": "hooks.settings", "uninstall": "hooks.settings"}  # kept off the prompt's path


def __getattr__(name: str) -> Any:
    if name not in _LATER:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"{__name__}.{_LATER[name]}"), name)
