"""Which memories are no longer worth recalling. No pairs are compared, so the time is linear.

Two texts are near-duplicates if, case, punctuation and filler words aside, they are the same words in the
same order, or one has a single word more. A word in place of another may be the whole point ("use Redis",
"use SQLite"), and so may an added number, sign or negation.
"""

import re
import unicodedata
from collections.abc import Iterator

from tapehead.memory.item import Item

_WORDS_MIN = 5  # that two texts must share, if one has a word more
_WORDS_MAX = 200  # longer texts must be the same
_TOKEN = re.compile(r"(?<!\w)[-+.]?\d+(?:[.,:/-]\d+)*|\w+|!=|[^\w\s.,;:!?'\"`()\[\]{}‘’“”«»。，、！？…–—-]")
_NOT = re.compile(r"\b(?:can['’]?t|cannot|won['’]t)\b|n['’]t\b")
_FILLER = frozenset("a an the we i is are be been will that this please just now also each every our".split())  # noqa: SIM905
_DECISIVE = frozenset(
    """not no non never none nor neither nobody nothing nowhere without avoid stop forbid forbidden ban banned
    except unless only hardly rarely seldom dont doesnt didnt isnt arent wasnt wont shouldnt mustnt un anti
    disable disabled off instead before after if zero one two three four five six seven eight nine ten eleven
    twelve twenty thirty forty fifty sixty hundred thousand million billion half once twice first second third last
    nicht kein keine keinen nie niemals ohne ne pas jamais sans nunca sin sem nao mai senza niet geen nooit
    inte ikke ei nem nu yok asla hic tidak bukan jangan""".split()  # noqa: SIM905
)
_MODULUS = (1 << 61) - 1
_BASE = 1_000_003


def candidates(memories: list[Item], restored: set[int], old: float) -> Iterator[Item]:
    """The memories to archive, each with its reason.

    `memories` come newest first. A note from before the time `old` counts as a one-off. Those whose frames are in
    `restored` are left alone.
    """
    keepers = _Keepers(memories)
    for item in memories:
        if item.superseded_by:
            reason = f"superseded by {item.superseded_by}"
        elif item.kind == "note" and item.time < old:
            reason = "one-off note"
        elif keeper := keepers.match_or_add(item):
            reason = f"near-duplicate of {keeper}"
        else:
            continue
        if item.source.frame not in restored:
            yield item._replace(reason=reason)


class _Keepers:
    """The texts that stay, under a hash of their words and of their words less any one."""

    def __init__(self, memories: list[Item]) -> None:
        self._all = {next(_keys(item)) for item in memories}  # no other hash will ever be looked up
        self._whole: dict[int, str] = {}
        self._less_one: dict[int, str] = {}

    def match_or_add(self, item: Item) -> str | None:
        whole, *shorter = filter(self._all.__contains__, _keys(item))
        keeper = self._whole.get(whole) or self._less_one.get(whole)
        keeper = keeper or next(filter(None, map(self._whole.get, shorter)), None)
        if keeper is None:
            self._whole[whole] = item.id
            for key in shorter:
                self._less_one.setdefault(key, item.id)
        return keeper


def _words(text: str) -> list[str]:
    plain = _NOT.sub(" not", unicodedata.normalize("NFKC", text).casefold())
    return [word for word in _TOKEN.findall(plain) if word not in _FILLER]


def _keys(item: Item) -> Iterator[int]:
    """A polynomial hash of the kind and the words, and then of the same without each word that may go."""
    words = [f"<{item.kind}>", *(_words(item.text) or [item.text])]
    values = list(map(hash, words))
    fronts = [0]
    for value in values:
        fronts.append((fronts[-1] * _BASE + value) % _MODULUS)
    yield fronts[-1]
    if not _WORDS_MIN < len(words) - 1 <= _WORDS_MAX:
        return
    back, scale = 0, 1
    for index in reversed(range(len(words))):
        word = words[index]
        # In another script, the word might be a negation that the list lacks.
        if len(word) > 1 and word.isascii() and word.isalpha() and word not in _DECISIVE:
            yield (fronts[index] * scale + back) % _MODULUS
        back = (back + values[index] * scale) % _MODULUS
        scale = scale * _BASE % _MODULUS
