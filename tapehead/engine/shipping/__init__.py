"""Moves bytes between local tapes and their copies in a mirror."""

from tapehead.engine.shipping.catching_up import Local, catch_up_to_read, remove_both, was_set_aside
from tapehead.engine.shipping.comparing import compare, refuse_longer_name
from tapehead.engine.shipping.link import Link
from tapehead.engine.shipping.transfer import (
    OnFailure,
    Paths,
    follow_push,
    named_tapes,
    pull_each,
    push_each,
    result_of,
)

__all__ = [
    "Link",
    "Local",
    "OnFailure",
    "Paths",
    "catch_up_to_read",
    "compare",
    "follow_push",
    "named_tapes",
    "pull_each",
    "push_each",
    "refuse_longer_name",
    "remove_both",
    "result_of",
    "was_set_aside",
]
