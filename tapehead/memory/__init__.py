"""Work that outlasts a context window: memories, search and handovers, answered from tapes."""

from tapehead.engine import purge
from tapehead.memory.archive import Total, is_store, sessions, usage
from tapehead.memory.checkup import Check, Checkup, doctor
from tapehead.memory.front import Memory, serve_hook
from tapehead.memory.handover import Handover
from tapehead.memory.hooks import Cost, Scope, grants, install, uninstall
from tapehead.memory.index import query_terms
from tapehead.memory.item import KINDS, Item, RefusedError, Source
from tapehead.memory.listing import Listing
from tapehead.memory.location import Risk, store_risk, stores
from tapehead.memory.memories import TEXT_SIZE_MAX
from tapehead.memory.restoring import restore
from tapehead.memory.server import serve_mcp
from tapehead.memory.text import excerpt
from tapehead.memory.worker import Round, job

__all__ = [
    "KINDS",
    "TEXT_SIZE_MAX",
    "Check",
    "Checkup",
    "Cost",
    "Handover",
    "Item",
    "Listing",
    "Memory",
    "RefusedError",
    "Risk",
    "Round",
    "Scope",
    "Source",
    "Total",
    "doctor",
    "excerpt",
    "grants",
    "install",
    "is_store",
    "job",
    "purge",
    "query_terms",
    "restore",
    "serve_hook",
    "serve_mcp",
    "sessions",
    "store_risk",
    "stores",
    "uninstall",
    "usage",
]
