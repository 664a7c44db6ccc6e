"""Text to search terms. FTS5 gets them ready-made, and adds only English stemming."""

import re
import unicodedata

_TERM_SIZE_MAX = 64
# All but ASCII's spaces and punctuation: other scripts' punctuation is gone by then, and \w lacks their vowels.
_WORD = re.compile(r"[^\x00-/:-@\[-^`{-\x7f]+")
_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, in which a space does not end each word.
_UNSPACED = (
    (0x0E00, 0x0EFF),
    (0x1000, 0x109F),
    (0x1780, 0x17FF),
    (0x3005, 0x30FF),
    (0x3400, 0x9FFF),
    (0xAC00, 0xD7A3),
    (0x20000, 0x323AF),
)
_JOIN = "\x01"  # set around each unspaced letter, so that two together join neighbours

STOP_WORDS = frozenset(
    """a about all also am an and any are as at be because been being but by can could d did didn do does doesn don
    for from had has have he her here him his how i if in into is isn it its just let ll m me my no not of ok okay
    on or our please re s she should so some t than thanks that the their them then there these they this those to
    us ve was wasn we were what when where which while who whom why will with would yes you your""".split()  # noqa: SIM905
)


class _Letters(dict[int, str]):
    """A table for str.translate, filled as characters turn up."""

    def __missing__(self, code: int) -> str:
        letter = chr(code)
        category = unicodedata.category(letter)
        if code < 0x80:
            plain = " " if letter == _JOIN else letter
        elif category == "Cf" or 0x300 <= code <= 0x36F or 0xFE00 <= code <= 0xFE0F:
            plain = ""
        elif category == "So" and not 0x2500 <= code <= 0x25FF:  # emoji, but no box drawing
            plain = f" {letter} "
        elif category[0] not in "LMN":
            plain = " "
        elif any(low <= code <= high for low, high in _UNSPACED):
            plain = f"{_JOIN}{letter}{_JOIN}"
        else:
            bare = (part for part in unicodedata.normalize("NFD", letter) if not "\u0300" <= part <= "\u036f")
            plain = "".join(bare).replace("ı", "i")
        self[code] = plain
        return plain


_LETTERS = _Letters()


def terms(text: str, *, query: bool = False) -> list[str]:
    """Each word without case or accents, then its parts. Unspaced scripts give pairs of letters.

    A stored text also gives those letters singly, so that a query of one letter finds it.
    """
    if text.isascii():
        return _spaced(text)
    found = []
    marked = unicodedata.normalize("NFKC", text).translate(_LETTERS).replace(_JOIN * 2, "")
    for index, run in enumerate(marked.split(_JOIN)):
        if index % 2 == 0:
            found += _spaced(run)
            continue
        found += [run[at : at + 2] for at in range(len(run) - 1)]
        if not query or len(run) == 1:
            found += run
    return found


def _spaced(text: str) -> list[str]:
    found = []
    for word in _WORD.findall(text):
        if word.isalpha() and (word.islower() or word.istitle()):
            found.append(word.casefold()[:_TERM_SIZE_MAX])
        elif whole := word.replace("_", "").casefold()[:_TERM_SIZE_MAX]:
            found.append(whole)
            if len(parts := _parts(word)) > 1:
                found += [part.casefold() for part in parts]
    return found


def _parts(word: str) -> list[str]:
    parts = []
    for piece in word.split("_"):
        if not piece or len(piece) > _TERM_SIZE_MAX:
            continue
        if not piece.isascii():
            shape = "".join("A" if c.isupper() else "0" if c.isdigit() else "a" for c in piece)
            parts += [piece[part.start() : part.end()] for part in _PART.finditer(shape)]
            continue
        split = _PART.findall(piece)
        # A hash or base64 falls into crumbs that would match anything.
        parts += [piece] if len(split) > 3 and len(piece) < 3 * len(split) else split
    return parts


def key_terms(query: str) -> list[str]:
    """The distinct terms of a query that say what it is about."""
    return [term for term in dict.fromkeys(terms(query, query=True)) if term not in STOP_WORDS]
