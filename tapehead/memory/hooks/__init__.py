"""The hooks that a harness runs: serving their events, measuring what they inject, and installing them."""

from tapehead.memory.hooks.budget import Budget, Cost, measure
from tapehead.memory.hooks.events import keep, read_event, serve

__all__ = ["Budget", "Cost", "keep", "measure", "read_event", "serve"]
