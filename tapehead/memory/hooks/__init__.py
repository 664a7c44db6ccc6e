"""The hooks that a harness runs: serving their events, measuring what they inject, and installing them."""

from tapehead.memory.hooks.access import SERVER
from tapehead.memory.hooks.budget import Budget, Cost, measure
from tapehead.memory.hooks.events import keep, keep_if_running, read_event, serve
from tapehead.memory.hooks.runs import last_runs, note_run
from tapehead.memory.hooks.settings import Scope, grants, install, installed, uninstall

__all__ = [
    "SERVER",
    "Budget",
    "Cost",
    "Scope",
    "grants",
    "install",
    "installed",
    "keep",
    "keep_if_running",
    "last_runs",
    "measure",
    "note_run",
    "read_event",
    "serve",
    "uninstall",
]
