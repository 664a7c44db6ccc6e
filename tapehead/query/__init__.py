"""Questions about tapes, one or many. `arrow`, `sql` and `dask` are modules of their own, since each needs an extra."""

from tapehead.query.overview import Info, Listed, info, list_tapes
from tapehead.query.parallel import cores
from tapehead.query.searching import Hit, grep
from tapehead.query.throughput import Rate, measure
from tapehead.query.turns import is_conversation, item_text, item_title
from tapehead.query.verifying import verify_all

__all__ = [
    "Hit",
    "Info",
    "Listed",
    "Rate",
    "cores",
    "grep",
    "info",
    "is_conversation",
    "item_text",
    "item_title",
    "list_tapes",
    "measure",
    "verify_all",
]
