"""Text under its backslash escapes, which nest: a tool's arguments are JSON inside a JSON string."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import accumulate

from tapehead.format import jsontext

_DEPTH_MAX = 6
_ESCAPE = re.compile(
    rb"""(\\(?:["'\\/bfnrt]|u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}))"""
)


class Layer:
    """`text` is the outer layer's with its escapes decoded once."""

    def __init__(self, text: bytes, outer: "Layer | None" = None) -> None:
        self.text, self.outer = text, outer

    def outermost(self, start: int, end: int) -> tuple[int, int]:
        """Where a span of this layer lies in the payload."""
        return (start, end) if self.outer is None else self.outer.outermost(*self.outer._encoded(start, end))

    def widened(self, start: int, end: int) -> tuple[int, int]:
        """The span with the rest of any escape that it cuts."""
        here, _ = self._bounds
        first, last = bisect_right(here, start) - 1, bisect_left(here, end) - 1
        return here[first] if first % 2 else start, here[last + 1] if last % 2 else end

    def _encoded(self, start: int, end: int) -> tuple[int, int]:
        here, inner = self._bounds
        first, last = bisect_right(inner, start) - 1, bisect_left(inner, end) - 1
        return (
            here[first] if first % 2 else here[first] + start - inner[first],
            here[last + 1] if last % 2 else here[last] + end - inner[last],
        )

    @cached_property
    def _bounds(self) -> tuple[list[int], list[int]]:
        """Where each piece starts, here and one layer in. The odd pieces are escapes."""
        pieces = _ESCAPE.split(self.text)
        here = [0, *accumulate(map(len, pieces))]
        pieces[1::2] = map(_decoded, pieces[1::2])
        return here, [0, *accumulate(map(len, pieces))]


def layers(data: bytes) -> Iterator[Layer]:
    """From the bytes as they are, inwards."""
    layer = Layer(data)
    yield layer
    for _ in range(_DEPTH_MAX):
        if b"\\" not in layer.text or len(pieces := _ESCAPE.split(layer.text)) == 1:
            return
        pieces[1::2] = map(_decoded, pieces[1::2])
        layer = Layer(b"".join(pieces), layer)
        yield layer


@lru_cache(maxsize=8192)
def _decoded(escape: bytes) -> bytes:
    text: str = "'" if escape == b"\\'" else jsontext.loads(b'"%s"' % escape)
    return text.encode(errors="surrogatepass")
