"""Show the library's warnings as plain lines."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import tapehead

_LINES_REMEMBERED = 1000


def once_each(tell: Callable[[str], None]) -> Callable[[str], None]:
    """Wrap `tell` so that it passes over a text that it was given lately."""
    return lru_cache(_LINES_REMEMBERED)(tell)


@contextmanager
def told_to(tell: Callable[[str], None]) -> Iterator[None]:
    """Give each TapeWarning's text to `tell`, whatever Python's filters say. Other warnings show as usual."""
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        if issubclass(category, tapehead.TapeWarning):
            tell(str(message))
        else:
            show_other(message, category, *where, **more)

    with warnings.catch_warnings(action="always", category=tapehead.TapeWarning):
        warnings.showwarning = show
        yield
