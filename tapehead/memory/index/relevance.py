"""Which items bear on a prompt. Recall gives the best that there is; a hook must mostly give nothing.

An item bears on a prompt if it holds enough of what the prompt is about. A term counts for more the rarer it is.
"""

import math
import re
import sqlite3

from tapehead.memory.index.database import MEMORY_TAPE
from tapehead.memory.index.search import Hit, Search, Within, distinct, query_terms
from tapehead.memory.index.terms import STOP_WORDS, key_terms

# The words with which people steer any work at all: greeting, assent, doubt, and the commonest orders.
_STEERING = STOP_WORDS | frozenset(
    """hello hi hey morning evening bye thank thx cheers sorry hmm oh ah well very really actually maybe perhaps guess
    yeah yep yup sure alright right correct fine good great nice cool perfect awesome excellent lgtm agree agreed
    approve approved sounds looks look seems makes sense like nope never mind wrong bad better broken still again
    go going ahead continue proceed carry keep resume next now first last start begin finish done stop wait hold
    try retry redo undo revert fix make get give show tell explain say think know see help need want use using doing
    write run check test tests commit push ship merge apply implement add change changes update work works working
    plan option step way thing things something anything everything one ones both other another same more less much
    many some each up out off back over time should must best shall""".split()  # noqa: SIM905
)
_ASSENT = re.compile(r"\W*(?:yes|yeah|yep|ok|okay|sure|no|nope|great|perfect|thanks|go ahead|please go|do it)\b", re.I)
_BARE_WORDS_MAX = 12

_CANDIDATES = 24
_MESSAGE_SHARE = 0.6  # of a prompt's weight, that a message must hold
_MEMORY_SHARE = 0.4  # a memory is short, and someone chose to keep it
# No item holds most of a long prompt. There, this many terms are enough, if they are at least this share.
_ENOUGH = {False: (6, 0.4), True: (3, 0.1)}  # for a message, and for a memory
_CHANCE_MAX = 12  # the number of items that would hold the same terms by chance, above which they say nothing
_RUNNER_UP_SHARE = 0.8  # of the best message's weight


def topic(prompt: str) -> list[str]:
    """The terms that say what a prompt is about. "Yes, go ahead" has none."""
    return [term for term in query_terms(prompt) if term not in _STEERING and not (term.isdigit() and len(term) < 3)]


def is_bare(request: str) -> bool:
    """Whether a user's message is only an order or an assent, which meant something in its own session alone."""
    is_assent = bool(_ASSENT.match(request)) and len(request.split()) <= _BARE_WORDS_MAX
    words = key_terms(request)
    return is_assent or sum(term not in _STEERING for term in words) < min(2, len(words) or 1)


def bearing(db: sqlite3.Connection, words: list[str]) -> list[Hit]:
    """The memories and messages that bear on a prompt with this topic, best first."""
    search = Search(db, words, Within(only_said=True))
    weights = {stem: math.log(1 + search.total / max(count, 1)) for stem, count in search.counts.items()}
    whole = sum(weights.values())

    def is_enough(held: set[str], is_memory: bool) -> bool:
        share = sum(map(weights.__getitem__, held)) / whole
        count, long_share = _ENOUGH[is_memory]
        if is_memory:
            return share >= _MEMORY_SHARE or (len(held) >= count and share >= long_share)
        chance = search.total * math.prod(search.counts[stem] / search.total for stem in held)
        return chance <= _CHANCE_MAX and (share >= _MESSAGE_SHARE or (len(held) >= count and share >= long_share))

    if not search.total or not is_enough({stem for stem, count in search.counts.items() if count}, True):
        return []
    hits = list(distinct(search.hits(1, _CANDIDATES)))[:_CANDIDATES]
    held = search.stems_of([hit.row for hit in hits])
    hits = [hit for hit in hits if is_enough(held[hit.row], hit.tape == MEMORY_TAPE)]
    scores = {hit.row: sum(map(weights.__getitem__, held[hit.row])) for hit in hits if hit.tape != MEMORY_TAPE}
    least = _RUNNER_UP_SHARE * max(scores.values(), default=0)
    return [hit for hit in hits if scores.get(hit.row, least) >= least]
