"""The forms in which a user may name a session."""

import re
from collections.abc import Collection

from tapehead.memory.item import RefusedError

_HINT = '"tapehead sessions" lists them.'
_UUID_START = re.compile(r"[0-9a-f]{8}[-0-9a-f]{0,27}")
_RANDOM_SIZE_MIN = 32  # a shorter id is a name that someone chose


class UnknownSessionError(RefusedError):
    pass


def whole_id(given: str, ids: Collection[str], keys: Collection[str]) -> str:
    """The id that starts with `given`. A whole id, or one of the tapes' `keys`, is returned as it is."""
    if given in ids or given in keys:
        return given
    found = {id for id in ids if given and id.startswith(given) and not _cuts_a_number(id, len(given))}
    if not found:
        raise UnknownSessionError(f"no session has the id {given!r}.", hint=_HINT)
    if len(found) > 1:
        raise RefusedError(f"{len(found)} sessions' ids start with {given!r}.", hint=_HINT)
    return found.pop()


def is_shortened(given: str) -> bool:
    """Whether this looks like the start of a harness's id, and not like the name of a new session."""
    return bool(_UUID_START.fullmatch(given))


def _cuts_a_number(id: str, size: int) -> bool:
    """The session "run-1" is not "run-10", even before it has anything in the store."""
    return len(id) < _RANDOM_SIZE_MIN and id[size - 1 : size + 1].isdigit()
