"""The hooks that a harness runs: serving their events, measuring what they inject, and installing them."""

from tapehead.memory.hooks.budget import Budget, Cost, measure
from tapehead.memory.hooks.events import keep, read_event, serve
from tapehead.memory.hooks.settings import Scope, install, uninstall

__all__ = ["Budget", "Cost", "Scope", "install", "keep", "measure", "read_event", "serve", "uninstall"]
